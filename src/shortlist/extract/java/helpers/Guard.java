package shortlist;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;

/**
 * Stops replayed code from changing outside files, starting processes or using the network.
 * This prevents accidents. It is no sandbox: it does not intercept native code.
 */
public final class Guard {
    /**
     * The first effect that was blocked, and whether a file was changed. The replay resets both
     * for each step.
     */
    public static volatile String blockedEffect;
    public static volatile boolean hasChangedFiles;

    private static volatile List<String> allowedEffects;
    private static Path temporaryDirectory;

    private Guard() {}

    public static void install(Path project, List<String> effects)
            throws IOException, ReflectiveOperationException {
        // A JVM cannot change its working directory, so mirror the project there for relative
        // reads.
        try (var files = Files.newDirectoryStream(project)) {
            for (Path file : files) Files.createSymbolicLink(file.getFileName(), file);
        }
        temporaryDirectory = Files.createDirectories(Path.of(System.getProperty("java.io.tmpdir")));
        allowedEffects = effects;
        if (Runtime.version().feature() < 24) Class.forName("shortlist.GuardManager");
    }

    public static void checkEffect(String effect) {
        if (allowedEffects == null || allowedEffects.contains(effect)) return;
        if (blockedEffect == null) blockedEffect = effect;
        throw new SecurityException("shortlist blocked this: see --allow " + effect);
    }

    /** A relative path counts as outside, because the test will run in the project root. */
    public static void handleFileChange(String file) {
        if (allowedEffects == null || file.equals("/dev/null")) return;
        Path path = Path.of(file).toAbsolutePath();
        while (!Files.exists(path)) path = path.getParent();
        try {
            if (!path.toRealPath().startsWith(temporaryDirectory) || file.contains(".."))
                checkEffect("files");
        } catch (IOException error) {
            checkEffect("files");
        }
        hasChangedFiles = true;
    }
}
