package shortlist;

import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.io.PrintStream;
import java.io.UncheckedIOException;
import java.lang.reflect.Field;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import jdk.jshell.EvalException;
import jdk.jshell.ExpressionSnippet;
import jdk.jshell.JShell;
import jdk.jshell.Snippet;
import jdk.jshell.SnippetEvent;
import jdk.jshell.VarSnippet;
import jdk.jshell.spi.ExecutionControl;
import jdk.jshell.spi.ExecutionControlProvider;
import jdk.jshell.spi.ExecutionEnv;
import jdk.jshell.tool.JavaShellToolBuilder;

/**
 * The JDK's own jshell, with an execution engine that appends each snippet and its outcome to the
 * transcript.
 */
public final class Capture implements ExecutionControlProvider {
    private static final String DEFAULT_ENGINE =
            "failover:0(jdi:hostname(127.0.0.1)),1(jdi:launch(true)),2(jdi)";

    private final ByteArrayOutputStream printed = new ByteArrayOutputStream();

    public static void main(String[] arguments) throws Exception {
        System.exit(JavaShellToolBuilder.builder().start(arguments));
    }

    @Override
    public String name() {
        return "shortlist";
    }

    @Override
    public ExecutionControl generate(ExecutionEnv outer, Map<String, String> parameters)
            throws Throwable {
        findShell(outer).onSnippetEvent(this::recordEvent);
        PrintStream tee = new PrintStream(new OutputStream() {
            @Override
            public void write(int next) {
                if (printed.size() < Replay.MAX_CAPTURED_LENGTH) printed.write(next);
                outer.userOut().write(next);
            }

            @Override
            public void flush() {
                outer.userOut().flush();
            }
        }, true);
        return ExecutionControl.generate(new Environment(outer.userIn(), tee, outer.userErr(),
                                                 outer.extraRemoteVMOptions(), outer),
                DEFAULT_ENGINE);
    }

    private record Environment(InputStream userIn, PrintStream userOut, PrintStream userErr,
            List<String> extraRemoteVMOptions, ExecutionEnv outer) implements ExecutionEnv {
        @Override
        public void closeDown() {
            outer.closeDown();
        }
    }

    /**
     * Returns the tool's JShell, which no public API exposes. It is the outer instance of {@code
     * environment}.
     */
    private static JShell findShell(ExecutionEnv environment) throws IllegalAccessException {
        for (Field field : environment.getClass().getDeclaredFields()) {
            if (field.getType() == JShell.class) {
                field.setAccessible(true);
                return (JShell) field.get(environment);
            }
        }
        throw new IllegalStateException(
                "shortlist can't record the jshell of this JDK: "
                + "paste the session into shortlist extract");
    }

    private void recordEvent(SnippetEvent event) {
        Snippet snippet = event.snippet();
        if (event.causeSnippet() != null || event.previousStatus() != Snippet.Status.NONEXISTENT)
            return;
        boolean isStartup = snippet.id().startsWith("s");
        Map<String, Object> entry = new HashMap<>(Map.of(
                "source", snippet.source().strip(), "printed", printed.toString(), "cell", true));
        printed.reset();
        if (isStartup
                && snippet.source().strip().matches(
                        "import (java\\.[\\w.]+\\*|module java\\.base);"))
            return;
        entry.put(isStartup ? "given" : "time",
                isStartup ? (Object) true : System.currentTimeMillis() / 1000.0);
        String name = null;
        if (snippet instanceof VarSnippet variable) name = variable.name();
        else if (snippet instanceof ExpressionSnippet expression) name = expression.name();
        entry.put("label", name);
        if (event.exception() instanceof EvalException thrown) {
            entry.putAll(Map.of("error", thrown.getExceptionClassName(), "message",
                    thrown.getMessage() == null ? "" : thrown.getMessage()));
        } else if (event.status() == Snippet.Status.REJECTED || event.exception() != null) {
            entry.put("error", "CompileError");
        } else if (name != null) {
            entry.put("value", event.value());
        }
        try {
            Files.writeString(Path.of(System.getProperty("shortlist.transcript")),
                    Json.serialize(entry) + "\n", StandardOpenOption.APPEND);
        } catch (IOException failure) {
            throw new UncheckedIOException(failure);
        }
    }
}
