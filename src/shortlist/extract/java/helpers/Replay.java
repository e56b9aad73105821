package shortlist;

import java.io.ByteArrayOutputStream;
import java.io.FileOutputStream;
import java.io.OutputStream;
import java.io.PrintStream;
import java.lang.reflect.Field;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Modifier;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** Replays the classes that Compiler generated. replay.py describes the plan and the results. */
public final class Replay {
    static final int MAX_CAPTURED_LENGTH = 20_000;

    private static final class BoundedBuffer extends ByteArrayOutputStream {
        @Override
        public synchronized void write(byte[] bytes, int start, int length) {
            if (count < MAX_CAPTURED_LENGTH) super.write(bytes, start, length);
        }
    }

    private final ProjectLoader loader;
    private final BoundedBuffer stdout = new BoundedBuffer();
    private final BoundedBuffer stderr = new BoundedBuffer();
    private final Map<String, Field> variables = new HashMap<>();
    private Map<String, Fingerprint> fingerprints = Map.of();

    private Replay(Json.Table compilerPlan) {
        loader = new ProjectLoader(compilerPlan);
        Thread.currentThread().setContextClassLoader(loader);
        System.setOut(new PrintStream(stdout, true, StandardCharsets.UTF_8));
        System.setErr(new PrintStream(stderr, true, StandardCharsets.UTF_8));
    }

    /** The arguments are the compiler's plan and the replay's. */
    public static void main(String[] arguments) throws Exception {
        Json.Table compilerPlan = Json.readFile(arguments[0]);
        Json.Table plan = Json.readFile(arguments[1]);
        List<Json.Table> snippets =
                Json.readFile(compilerPlan.getString("results")).get("snippets");
        // Every JVM generates the same sequence of identity hash codes, so consume a varying
        // number.
        for (long remaining = plan.<Long>get("clock_offset") % 997; remaining > 0; remaining--)
            new Object().hashCode();
        try (OutputStream results = new FileOutputStream(plan.getString("results"))) {
            Guard.install(plan.getPath("project"), plan.getStrings("allowed_effects"));
            Replay replay = new Replay(compilerPlan);
            for (Json.Table step : plan.<List<Json.Table>>get("steps")) {
                Map<String, Object> observation = new HashMap<>();
                if (step != null)
                    replay.observeStep(
                            step, snippets.get(step.<Long>get("index").intValue()), observation);
                if (step != null && plan.getBoolean("track_changes"))
                    observation.put("changed_names", replay.collectChanges(step));
                results.write(
                        (Json.serialize(observation) + "\n").getBytes(StandardCharsets.UTF_8));
            }
        }
        Runtime.getRuntime().halt(0);
    }

    static boolean isSnippet(Class<?> type) {
        return isDeclared(type) && type.getEnclosingClass() == null && !type.isHidden();
    }

    static boolean isDeclared(Class<?> type) {
        return type.getName().startsWith("REPL.");
    }

    private void observeStep(Json.Table step, Json.Table snippet, Map<String, Object> observation) {
        stdout.reset();
        stderr.reset();
        Guard.blockedEffect = null;
        Guard.hasChangedFiles = false;
        try {
            Object value = null;
            for (String call : snippet.getStrings("calls")) value = invokeSnippet(call.split("#"));
            observation.put("stdout", decodeOutput(stdout));
            if (snippet.getString("type") != null) describeValue(value, step, observation);
        } catch (Throwable failure) {
            observation.put("stdout", decodeOutput(stdout));
            describeError(
                    failure instanceof InvocationTargetException ? failure.getCause() : failure,
                    observation);
        }
        observation.put("stderr", decodeOutput(stderr));
        observation.put("blocked_effect", Guard.blockedEffect);
        observation.put("is_nondeterministic",
                step.getString("code").matches(
                        "(?s).*([Rr]andom|shuffle|(Set|Map)\\.(of|copyOf)|parallel).*"));
    }

    private Object invokeSnippet(String[] call) throws ReflectiveOperationException {
        Class<?> snippet = Class.forName(call[0], true, loader);
        for (Field field : snippet.getDeclaredFields()) {
            if (!field.getName().startsWith("$")) variables.put(field.getName(), field);
        }
        var method = snippet.getMethod(call[1]);
        method.setAccessible(true);
        return method.invoke(null);
    }

    private static String decodeOutput(BoundedBuffer output) {
        return truncateText(output.toString(StandardCharsets.UTF_8));
    }

    private static String truncateText(String text) {
        return text.substring(0, Math.min(text.length(), MAX_CAPTURED_LENGTH));
    }

    private void describeValue(Object value, Json.Table step, Map<String, Object> observation)
            throws NoSuchMethodException {
        String displayed = truncateText(ValueSerializer.formatAsJShell(value));
        observation.put("alternate_values",
                List.of(displayed, truncateText(ValueSerializer.formatAsScrapbook(value))));
        if (!step.getBoolean("is_expression") && step.getString("result_name") == null) return;
        if (value != null && isImplementationClass(value.getClass())) return;
        observation.put("value", displayed);
        if (value instanceof String text) observation.put("string_value", truncateText(text));
        ValueSerializer serializer = new ValueSerializer();
        boolean isPrimitive = value instanceof Boolean || value instanceof Character
                || value instanceof Number && value.getClass().getPackageName().equals("java.lang");
        if (value != null && !isPrimitive)
            observation.put("type_code", serializer.serializeType(value.getClass()));
        if (displayed.length() < MAX_CAPTURED_LENGTH) {
            observation.put("value_code", serializer.trySerialize(value));
            observation.put("sorted_code", serializer.trySerializeSorted(value));
        }
        observation.putAll(Map.of("imports", serializer.imports, "required_names", serializer.names,
                "is_unordered", serializer.hasUnordered));
    }

    /**
     * Returns true for a lambda, stream or iterator, which displays only a class name that the JDK
     * may change.
     */
    private static boolean isImplementationClass(Class<?> type) throws NoSuchMethodException {
        boolean isInternal =
                type.getClassLoader() == null && !Modifier.isPublic(type.getModifiers())
                || type == PrintStream.class;
        return !type.isArray()
                && (type.isHidden() || type.isAnonymousClass()
                        || type.getName().contains("$JShell$anonymous") || isInternal)
                && type.getMethod("toString").getDeclaringClass() == Object.class;
    }

    private void describeError(Throwable error, Map<String, Object> observation) {
        ValueSerializer serializer = new ValueSerializer();
        observation.put("error", error.getClass().getName());
        observation.put("type_code", serializer.serializeType(error.getClass()));
        observation.put(
                "message", truncateText(error.getMessage() == null ? "" : error.getMessage()));
        observation.putAll(
                Map.of("imports", serializer.imports, "required_names", serializer.names));
        observation.put("is_typo",
                error instanceof NoClassDefFoundError
                        || error.getClass().getName().endsWith("SPIResolutionException"));
        // The messages of the JDK and of the JVM change between versions.
        boolean isFromJvm = error.getClass().getName().matches(
                "java\\.lang\\.(NullPointer|Arithmetic|ClassCast|Array|Negative).*");
        observation.put("is_user_message",
                !isFromJvm
                        && Arrays.stream(error.getStackTrace())
                                   .limit(1)
                                   .anyMatch(frame -> frame.getModuleName() == null));
    }

    /** Returns the variables whose objects changed, and the classes whose static fields did. */
    private List<String> collectChanges(Json.Table step) {
        Map<String, Fingerprint> before = fingerprints;
        List<String> changed =
                new ArrayList<>(Guard.hasChangedFiles ? List.of("<files>") : List.of());
        fingerprints = new HashMap<>();
        variables.forEach((name, field) -> takeFingerprint(name, List.of(field)));
        for (Class<?> type : loader.loaded) {
            if (isSnippet(type) || type.isEnum()
                    || !step.getStrings("used_names").contains(type.getSimpleName())
                            && !before.containsKey(type.getSimpleName()))
                continue;
            List<Field> staticFields = takeFingerprint(type.getSimpleName(), type);
            boolean mayHaveChanged = staticFields.stream().anyMatch(
                    field -> !Modifier.isFinal(field.getModifiers()));
            if (mayHaveChanged && !before.containsKey(type.getSimpleName()))
                changed.add(type.getSimpleName());
        }
        before.forEach((name, previous) -> {
            if (!previous.equals(fingerprints.get(name))
                    || !previous.isComplete() && step.getStrings("used_names").contains(name))
                changed.add(name);
        });
        return changed;
    }

    private List<Field> takeFingerprint(String name, Class<?> type) {
        try {
            List<Field> staticFields = Fingerprint.listStaticFields(type);
            if (!staticFields.isEmpty()) takeFingerprint(name, staticFields);
            return staticFields;
        } catch (LinkageError error) {
            return List.of();
        }
    }

    private void takeFingerprint(String name, List<Field> fields) {
        try {
            fingerprints.put(name, Fingerprint.of(fields));
        } catch (LinkageError error) { // A field's type is not on the class path.
            fingerprints.put(name, new Fingerprint(0, false));
        }
    }
}
