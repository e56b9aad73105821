package shortlist;

import java.lang.reflect.Array;
import java.lang.reflect.Field;
import java.lang.reflect.Modifier;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.Deque;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Set;
import java.util.regex.Pattern;
import jdk.internal.misc.Unsafe;

/**
 * A digest of everything reachable from some fields, for detecting mutation. It calls no method of
 * those objects.
 * {@code isComplete} is false if the object graph is too large to traverse.
 */
record Fingerprint(long digest, boolean isComplete) {
    private static final int MAX_OBJECTS = 20_000;
    /**
     * Reflection would need the JDK's modules opened, which changes what the replayed code may do.
     */
    private static final Unsafe UNSAFE = Unsafe.getUnsafe();
    private static final Pattern IMMUTABLE_CLASS = Pattern.compile(
            "java\\.(lang\\.(String|Class|Module|Thread\\w*|(reflect|ref|invoke)\\..*)"
            + "|(math|time|net|nio\\.charset)\\..*"
            + "|util\\.(Locale|regex\\.Pattern)|io\\.(File|PrintStream))"
            + "|sun\\.(nio\\.(fs|cs)|util)\\..*");
    /** The JDK fills these in when a map is merely read. */
    private static final Set<String> CACHE_FIELDS =
            Set.of("keySet", "values", "entrySet", "navigableKeySet", "descendingMap");

    private static final ClassValue<List<Field>> STATE_FIELDS = new ClassValue<>() {
        @Override
        protected List<Field> computeValue(Class<?> type) {
            List<Field> fields = new ArrayList<>();
            if (IMMUTABLE_CLASS.matcher(type.getName()).matches()
                    || ClassLoader.class.isAssignableFrom(type))
                return fields;
            for (; type != null && type != Enum.class; type = type.getSuperclass()) {
                for (Field field : type.getDeclaredFields()) {
                    boolean isCache =
                            type.getClassLoader() == null && CACHE_FIELDS.contains(field.getName());
                    if (!Modifier.isStatic(field.getModifiers()) && !isCache) fields.add(field);
                }
            }
            return fields;
        }
    };

    /** Returns no fields until {@code type} is initialized, which reading them must not trigger. */
    static List<Field> listStaticFields(Class<?> type) {
        if (UNSAFE.shouldBeInitialized(type)) return List.of();
        return Arrays.stream(type.getDeclaredFields())
                .filter(field -> Modifier.isStatic(field.getModifiers()) && !field.isSynthetic())
                .toList();
    }

    static Fingerprint of(List<Field> staticFields) {
        Traversal traversal = new Traversal();
        staticFields.forEach(field
                -> traversal.readField(UNSAFE.staticFieldBase(field),
                        UNSAFE.staticFieldOffset(field), field.getType()));
        while (!traversal.pending.isEmpty() && traversal.visited.size() < MAX_OBJECTS)
            traversal.visitObject(traversal.pending.pop());
        return new Fingerprint(traversal.digest, traversal.pending.isEmpty());
    }

    private static final class Traversal {
        final Set<Object> visited = Collections.newSetFromMap(new IdentityHashMap<>());
        final Deque<Object> pending = new ArrayDeque<>();
        long digest;

        void updateDigest(long part) {
            digest = digest * 1_000_003 + part;
        }

        void addReference(Object item) {
            updateDigest(System.identityHashCode(item));
            if (item != null && visited.add(item)) pending.push(item);
        }

        void visitObject(Object item) {
            if (item instanceof Object[] elements) {
                for (Object element : elements) addReference(element);
            } else if (item.getClass().isArray()) {
                for (int index = 0, length = Array.getLength(item); index < length; index++)
                    updateDigest(Array.get(item, index).hashCode());
            } else {
                for (Field field : STATE_FIELDS.get(item.getClass()))
                    readField(item, UNSAFE.objectFieldOffset(field), field.getType());
            }
        }

        void readField(Object base, long offset, Class<?> type) {
            if (!type.isPrimitive()) addReference(UNSAFE.getReference(base, offset));
            else if (type == long.class || type == double.class)
                updateDigest(UNSAFE.getLong(base, offset));
            else if (type == int.class || type == float.class)
                updateDigest(UNSAFE.getInt(base, offset));
            else if (type == short.class || type == char.class)
                updateDigest(UNSAFE.getShort(base, offset));
            else updateDigest(UNSAFE.getByte(base, offset));
        }
    }
}
