package shortlist;

import java.io.File;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.lang.reflect.Modifier;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.TreeMap;
import jdk.jshell.Diag;
import jdk.jshell.ExpressionSnippet;
import jdk.jshell.JShell;
import jdk.jshell.Snippet;
import jdk.jshell.SnippetEvent;
import jdk.jshell.VarSnippet;
import jdk.jshell.execution.DirectExecutionControl;
import jdk.jshell.spi.ExecutionControl;
import jdk.jshell.spi.ExecutionControlProvider;
import jdk.jshell.spi.ExecutionEnv;

/**
 * Compiles the snippets once with JShell, and runs none of them. Each replay then only loads and
 * calls the classes.
 */
public final class Compiler extends DirectExecutionControl implements ExecutionControlProvider {
    private final Json.Table plan;
    private final ClassLoader project;
    private final Map<String, String> imports = new TreeMap<>();
    private List<String> calls = new ArrayList<>();

    private Compiler(Json.Table plan) {
        this.plan = plan;
        project = new ProjectLoader(plan);
    }

    public static void main(String[] arguments) throws IOException {
        new Compiler(Json.readFile(arguments[0])).compileSnippets();
        Runtime.getRuntime().halt(0);
    }

    private void compileSnippets() throws IOException {
        JShell shell = JShell.builder().executionEngine(this, Map.of()).build();
        if (!plan.getStrings("paths").isEmpty())
            shell.addToClasspath(String.join(File.pathSeparator, plan.getStrings("paths")));
        plan.getStrings("class_names").forEach(this::resolveClass);
        imports.values()
                .stream()
                .filter(name -> !name.matches("java\\.lang\\.\\w+"))
                .forEach(name -> shell.eval("import " + name + ";"));
        List<Object> snippets = new ArrayList<>();
        for (String code : plan.getStrings("snippets")) {
            snippets.add(code == null ? Map.of() : compileSnippet(shell, code));
            Files.writeString(plan.getPath("progress"), ".".repeat(snippets.size()));
        }
        Files.writeString(plan.getPath("results"),
                Json.serialize(Map.of("imports", imports, "snippets", snippets)));
    }

    private Map<String, Object> compileSnippet(JShell shell, String code) {
        calls = new ArrayList<>();
        Map<String, Object> outcome = new HashMap<>(Map.of("calls", calls));
        List<SnippetEvent> events;
        try {
            events = shell.eval(code);
        } catch (RuntimeException | InternalError | StackOverflowError failure) {
            return Map.of("error", "the compiler failed with " + failure);
        }
        for (SnippetEvent event : events) {
            if (event.causeSnippet() != null) continue;
            Snippet snippet = event.snippet();
            if (event.status() == Snippet.Status.REJECTED) {
                outcome.put("error",
                        shell.diagnostics(snippet)
                                .filter(Diag::isError)
                                .map(diagnostic -> diagnostic.getMessage(Locale.ROOT))
                                .findFirst()
                                .orElse("JShell rejects it"));
            } else if (snippet instanceof VarSnippet variable) {
                outcome.put("type", variable.typeName());
                if (!event.status().isDefined()) {
                    outcome.put("error",
                            "cannot find "
                                    + String.join(
                                            ", ", shell.unresolvedDependencies(variable).toList()));
                }
            } else if (snippet instanceof ExpressionSnippet expression) {
                outcome.put("type", expression.typeName());
            }
        }
        for (String simpleName : ((String) outcome.getOrDefault("type", "")).split("[^\\w.]+")) {
            if (!plan.getStrings("declared_classes").contains(simpleName)) resolveClass(simpleName);
        }
        return outcome;
    }

    private void resolveClass(String simpleName) {
        for (String packageName : plan.getStrings("packages")) {
            try {
                if (Modifier.isPublic(Class.forName(packageName + "." + simpleName, false, project)
                                              .getModifiers())) {
                    imports.put(simpleName, packageName + "." + simpleName);
                    return;
                }
            } catch (ClassNotFoundException | LinkageError error) {
                // It may be in the next package.
            }
        }
    }

    @Override
    public void load(ClassBytecodes[] classes) {
        try {
            for (ClassBytecodes compiled : classes) {
                Path file = plan.getPath("classes").resolve(
                        compiled.name().replace('.', '/') + ".class");
                Files.createDirectories(file.getParent());
                Files.write(file, compiled.bytecodes());
            }
        } catch (IOException failure) {
            throw new UncheckedIOException(failure);
        }
    }

    @Override
    public String invoke(String className, String methodName) {
        calls.add(className + "#" + methodName);
        return "";
    }

    @Override
    public String name() {
        return "compile-only";
    }

    @Override
    public ExecutionControl generate(ExecutionEnv environment, Map<String, String> parameters) {
        return this;
    }
}
