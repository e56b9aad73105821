package shortlist;

import java.io.File;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.io.PrintStream;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Locale;
import javax.tools.Diagnostic;
import javax.tools.DiagnosticCollector;
import javax.tools.JavaFileObject;
import javax.tools.ToolProvider;
import org.junit.jupiter.api.ClassOrderer;
import org.junit.jupiter.api.ClassOrdererContext;
import org.junit.jupiter.api.MethodOrderer;
import org.junit.jupiter.api.MethodOrdererContext;
import org.junit.jupiter.engine.JupiterTestEngine;
import org.junit.platform.engine.DiscoverySelector;
import org.junit.platform.engine.TestExecutionResult;
import org.junit.platform.engine.discovery.DiscoverySelectors;
import org.junit.platform.engine.support.descriptor.MethodSource;
import org.junit.platform.launcher.Launcher;
import org.junit.platform.launcher.TestExecutionListener;
import org.junit.platform.launcher.TestIdentifier;
import org.junit.platform.launcher.core.LauncherConfig;
import org.junit.platform.launcher.core.LauncherDiscoveryRequestBuilder;
import org.junit.platform.launcher.core.LauncherFactory;

/**
 * Compiles a candidate class and runs it: each test alone, then all in order, then all in reverse.
 * A test's name is a path: its nested classes and its method, or for JExample its producers and its
 * method.
 */
public final class Verifier implements TestExecutionListener {
    public static final class ReverseOrderer implements MethodOrderer, ClassOrderer {
        @Override
        public void orderMethods(MethodOrdererContext context) {
            Collections.reverse(context.getMethodDescriptors());
        }

        @Override
        public void orderClasses(ClassOrdererContext context) {
            Collections.reverse(context.getClassDescriptors());
        }
    }

    private final Json.Table plan;
    private final OutputStream results;
    private final Launcher launcher =
            LauncherFactory.create(LauncherConfig.builder()
                                           .enableTestEngineAutoRegistration(false)
                                           .enableTestExecutionListenerAutoRegistration(false)
                                           .addTestEngines(new JupiterTestEngine())
                                           .build());

    private Verifier(Json.Table plan) throws IOException {
        this.plan = plan;
        results = new FileOutputStream(plan.getString("results"));
    }

    public static void main(String[] arguments) throws Exception {
        Json.Table plan = Json.readFile(arguments[0]);
        if (!compileSources(plan)) Runtime.getRuntime().halt(1);
        Verifier verifier = new Verifier(plan);
        Guard.install(plan.getPath("project"), plan.getStrings("allowed_effects"));
        System.setOut(new PrintStream(OutputStream.nullOutputStream()));
        List<String> tests = plan.getStrings("tests");
        for (String test : tests) verifier.runTests(List.of(test), false);
        if (tests.size() > 1) {
            verifier.runTests(tests, false);
            verifier.runTests(tests, true);
        }
        Runtime.getRuntime().halt(0);
    }

    private static boolean compileSources(Json.Table plan) throws IOException {
        var compiler = ToolProvider.getSystemJavaCompiler();
        var diagnostics = new DiagnosticCollector<JavaFileObject>();
        var sources = compiler.getStandardFileManager(null, null, StandardCharsets.UTF_8)
                              .getJavaFileObjectsFromStrings(plan.getStrings("sources"));
        String classPath = System.getProperty("java.class.path") + File.pathSeparator
                + String.join(File.pathSeparator, plan.getStrings("paths"));
        var options = List.of("-proc:none", "-nowarn", "-Xmaxerrs", "10000", "-d",
                plan.getString("classes"), "-cp", classPath);
        if (compiler.getTask(null, null, diagnostics, options, null, sources).call()) return true;
        Files.writeString(plan.getPath("errors"),
                Json.serialize(
                        diagnostics.getDiagnostics()
                                .stream()
                                .filter(diagnostic -> diagnostic.getKind() == Diagnostic.Kind.ERROR)
                                .map(diagnostic
                                        -> List.of(diagnostic.getLineNumber(),
                                                diagnostic.getMessage(Locale.ROOT)))
                                .toList()));
        return false;
    }

    private void runTests(List<String> tests, boolean isReversed) throws Exception {
        try (ProjectLoader loader = new ProjectLoader(plan)) {
            Thread.currentThread().setContextClassLoader(loader);
            Class<?> suite = loader.loadClass(plan.getString("class"));
            if (plan.getBoolean("is_jexample")) {
                List<String> ordered = new ArrayList<>(tests);
                if (isReversed) Collections.reverse(ordered);
                for (String test : ordered) recordResult(test, runChain(suite, test.split("/")));
                return;
            }
            DiscoverySelector selector = DiscoverySelectors.selectClass(suite);
            if (tests.size() == 1) {
                String path =
                        (suite.getName() + "/" + tests.get(0)).replaceFirst("/(\\w+)$", "#$1");
                selector = DiscoverySelectors.selectMethod(path.replace('/', '$'));
            }
            var request = LauncherDiscoveryRequestBuilder.request()
                                  .selectors(selector)
                                  .enableImplicitConfigurationParameters(false);
            for (String kind : isReversed ? List.of("method", "class") : List.<String>of()) {
                request.configurationParameter("junit.jupiter.test" + kind + ".order.default",
                        ReverseOrderer.class.getName());
            }
            launcher.execute(request.build(), this);
        }
    }

    /**
     * Runs {@code chain} as JExample's RERUN policy does: each producer reruns, and its consumer
     * gets the result.
     */
    private static Throwable runChain(Class<?> suite, String[] chain)
            throws ReflectiveOperationException {
        Object instance = suite.getConstructor().newInstance();
        Object fixture = null;
        for (String name : chain) {
            Method step = Arrays.stream(suite.getMethods())
                                  .filter(method -> method.getName().equals(name))
                                  .findFirst()
                                  .orElseThrow();
            try {
                fixture = step.getParameterCount() == 0
                        ? step.invoke(instance)
                        : step.invoke(instance, new Object[] {fixture});
            } catch (InvocationTargetException failure) {
                return failure.getCause();
            }
        }
        return null;
    }

    @Override
    public void executionFinished(TestIdentifier test, TestExecutionResult result) {
        if (test.getSource().orElse(null) instanceof MethodSource source) {
            String nested = source.getClassName()
                                    .substring(plan.getString("class").length())
                                    .replace('$', '/');
            recordResult((nested + "/" + source.getMethodName()).substring(1),
                    result.getThrowable().orElse(null));
        }
    }

    private void recordResult(String test, Throwable failure) {
        try {
            String row = Json.serialize(
                    Arrays.asList(test, failure == null ? null : failure.toString()));
            results.write((row + "\n").getBytes(StandardCharsets.UTF_8));
        } catch (IOException error) {
            throw new java.io.UncheckedIOException(error);
        }
    }
}
