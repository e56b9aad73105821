package shortlist;

import java.io.UncheckedIOException;
import java.net.MalformedURLException;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Path;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;

/**
 * Loads the transcript's classes and the code under test. A new loader starts with new static
 * state.
 */
final class ProjectLoader extends URLClassLoader {
    final List<Class<?>> loaded = new CopyOnWriteArrayList<>();

    ProjectLoader(Json.Table plan) {
        super(new URL[0], ClassLoader.getSystemClassLoader());
        addPath(plan.getString("classes"));
        plan.getStrings("paths").forEach(this::addPath);
    }

    private void addPath(String path) {
        try {
            addURL(Path.of(path).toUri().toURL());
        } catch (MalformedURLException failure) {
            throw new UncheckedIOException(failure);
        }
    }

    @Override
    protected Class<?> findClass(String name) throws ClassNotFoundException {
        Class<?> type = super.findClass(name);
        loaded.add(type);
        return type;
    }
}
