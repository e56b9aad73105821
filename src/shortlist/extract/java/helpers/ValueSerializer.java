package shortlist;

import java.lang.reflect.Array;
import java.lang.reflect.Modifier;
import java.lang.reflect.RecordComponent;
import java.math.BigDecimal;
import java.math.BigInteger;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.TreeSet;
import java.util.function.Function;
import java.util.stream.Collectors;
import java.util.stream.IntStream;

/** Formats a value as REPLs do, and serializes it as code that evaluates to an equal value. */
final class ValueSerializer {
    private static final int MAX_DEPTH = 20;
    private static final int MAX_ELEMENTS = 500;

    /** The classes that the code names: those to import, and those that the transcript declares. */
    final Set<String> imports = new TreeSet<>();
    final Set<String> names = new TreeSet<>();
    boolean hasUnordered;

    static String formatAsJShell(Object value) {
        if (value instanceof String text) return quoteText(text, '"');
        if (value instanceof Character character) return quoteText(character.toString(), '\'');
        if (value == null || !value.getClass().isArray()) return String.valueOf(value);
        String typeName =
                value.getClass().getSimpleName().replaceFirst("\\[", "[" + Array.getLength(value));
        return typeName + " { " + joinItems(listElements(value), ValueSerializer::formatAsJShell)
                + " }";
    }

    static String formatAsScrapbook(Object value) {
        boolean isArray = value != null && value.getClass().isArray();
        return isArray
                ? "[" + joinItems(listElements(value), ValueSerializer::formatAsScrapbook) + "]"
                : String.valueOf(value);
    }

    private static List<Object> listElements(Object array) {
        return IntStream.range(0, Math.min(Array.getLength(array), Replay.MAX_CAPTURED_LENGTH))
                .mapToObj(index -> Array.get(array, index))
                .toList();
    }

    private static <T> String joinItems(Collection<T> items, Function<T, String> formatter) {
        return items.stream().map(formatter).collect(Collectors.joining(", "));
    }

    private static String quoteText(String text, char quote) {
        StringBuilder result = new StringBuilder().append(quote);
        for (char next : text.toCharArray()) {
            int escape = ("\b\t\n\f\r\\" + quote).indexOf(next);
            if (escape >= 0) result.append('\\').append(("btnfr\\" + quote).charAt(escape));
            else if (next < 256 && Character.isISOControl(next))
                result.append(String.format("\\%03o", (int) next));
            else result.append(next);
        }
        return result.append(quote).toString();
    }

    /** Returns the nearest superclass of {@code type} that a test can name, or null for Object. */
    String serializeType(Class<?> type) {
        while (!isNameable(type)) type = type.getSuperclass();
        return type == Object.class ? null : serializeName(type);
    }

    private static boolean isNameable(Class<?> type) {
        if (type.isArray()) return isNameable(type.getComponentType());
        if (type.getCanonicalName() == null) return false;
        boolean isPublic = Modifier.isPublic(type.getModifiers())
                && type.getModule().isExported(type.getPackageName());
        return Replay.isDeclared(type) || type.isPrimitive()
                || isPublic
                && (type.getEnclosingClass() == null || isNameable(type.getEnclosingClass()));
    }

    private String serializeName(Class<?> type) {
        if (!isNameable(type)) throw new UnsupportedOperationException();
        if (type.isArray()) return serializeName(type.getComponentType()) + "[]";
        Class<?> outer = type.getEnclosingClass();
        if (outer != null && !Replay.isSnippet(outer))
            return serializeName(outer) + "." + type.getSimpleName();
        if (outer != null) names.add(type.getSimpleName());
        else if (!type.getPackageName().equals("java.lang")) imports.add(type.getName());
        return type.getSimpleName();
    }

    /** Returns an expression that equals {@code value}, or null if none is known. */
    String trySerialize(Object value) {
        try {
            return serializeValue(value, 0, true);
        } catch (ReflectiveOperationException | RuntimeException error) {
            return null;
        }
    }

    /** Returns an expression for the list {@code value} with its elements sorted. */
    String trySerializeSorted(Object value) {
        if (!(value instanceof List<?> list) || trySerialize(value) == null) return null;
        return serializeName(List.class) + ".of("
                + String.join(", ", list.stream().map(this::trySerialize).sorted().toList()) + ")";
    }

    /** Arrays are compared by element only at the top level and inside other arrays. */
    private String serializeValue(Object value, int depth, boolean allowsArrays)
            throws ReflectiveOperationException {
        if (depth > MAX_DEPTH) throw new UnsupportedOperationException();
        String scalar = serializeScalar(value);
        if (scalar != null) return scalar;
        Class<?> type = value.getClass();
        if (type.isArray() && allowsArrays)
            return "new " + serializeName(type) + " {"
                    + String.join(", ", serializeAll(listElements(value), depth, true)) + "}";
        if (value instanceof Optional<?> optional) {
            return optional.isEmpty()
                    ? serializeName(type) + ".empty()"
                    : formatCall(type, "of", serializeAll(List.of(optional.get()), depth, false));
        }
        if (type.isRecord()) {
            List<Object> parts = new ArrayList<>();
            for (RecordComponent component : type.getRecordComponents()) {
                var field = type.getDeclaredField(component.getName());
                field.setAccessible(true);
                parts.add(field.get(value));
            }
            // A constructor of the project's would have the same bug in the expected value as in
            // the actual one.
            if (Replay.isDeclared(type))
                return "new " + serializeName(type) + "("
                        + String.join(", ", serializeAll(parts, depth, false)) + ")";
        }
        if (type.getClassLoader() != null) throw new UnsupportedOperationException();
        if (value instanceof List<?> list) {
            List<String> items = serializeAll(list, depth, false);
            if (items.size() == 1 && items.contains("null"))
                return formatCall(java.util.Collections.class, "singletonList", items);
            return items.contains("null") ? formatCall(java.util.Arrays.class, "asList", items)
                                          : formatCall(List.class, "of", items);
        }
        return serializeUnordered(value, depth);
    }

    /**
     * Where the order is part of the contract, equality would miss it, so the representation is
     * asserted.
     */
    private String serializeUnordered(Object value, int depth) throws ReflectiveOperationException {
        if (value.getClass().getName().matches(".*(Linked|Tree|SkipList|Sorted|Enum|Identity).*"))
            throw new UnsupportedOperationException();
        hasUnordered = true;
        if (value instanceof Set<?> set)
            return formatCall(Set.class, "of",
                    requireNoNull(serializeAll(set, depth, false)).stream().sorted().toList());
        List<String> pairs = new ArrayList<>();
        Map<?, ?> map = (Map<?, ?>) value;
        List<String> keys = requireNoNull(serializeAll(map.keySet(), depth, false));
        List<String> items = requireNoNull(serializeAll(map.values(), depth, false));
        for (int index = 0; index < keys.size(); index++)
            pairs.add(keys.get(index) + ", " + items.get(index));
        pairs.sort(null);
        if (pairs.size() <= 10) return formatCall(Map.class, "of", pairs);
        return formatCall(Map.class, "ofEntries",
                pairs.stream().map(pair -> "Map.entry(" + pair + ")").toList());
    }

    private static List<String> requireNoNull(List<String> codes) {
        if (codes.contains("null")) throw new UnsupportedOperationException();
        return codes;
    }

    private List<String> serializeAll(Collection<?> items, int depth, boolean allowsArrays)
            throws ReflectiveOperationException {
        if (items.size() > MAX_ELEMENTS) throw new UnsupportedOperationException();
        List<String> codes = new ArrayList<>();
        for (Object item : items) codes.add(serializeValue(item, depth + 1, allowsArrays));
        return codes;
    }

    private String formatCall(Class<?> owner, String method, List<String> arguments) {
        return serializeName(owner) + "." + method + "(" + String.join(", ", arguments) + ")";
    }

    private String serializeScalar(Object value) {
        if (value == null || value instanceof Boolean || value instanceof Integer
                || value instanceof String || value instanceof Character) {
            return formatAsJShell(value);
        }
        Class<?> type = value.getClass();
        if (value instanceof Long) return value + "L";
        if (value instanceof Short || value instanceof Byte)
            return "(" + type.getSimpleName().toLowerCase(java.util.Locale.ROOT) + ") " + value;
        if (value instanceof Double || value instanceof Float) {
            double number = ((Number) value).doubleValue();
            if (Double.isFinite(number)) return value + (value instanceof Float ? "f" : "");
            if (Double.isNaN(number)) return type.getSimpleName() + ".NaN";
            return type.getSimpleName()
                    + (number > 0 ? ".POSITIVE_INFINITY" : ".NEGATIVE_INFINITY");
        }
        if (value instanceof Enum<?> constant)
            return serializeName(constant.getDeclaringClass()) + "." + constant.name();
        if (value instanceof Class<?> literal) return serializeName(literal) + ".class";
        if (type == BigInteger.class || type == BigDecimal.class)
            return "new " + serializeName(type) + "(\"" + value + "\")";
        boolean isParsable = type.getName().matches(
                "java\\.time\\.(Local\\w+|Offset\\w+|ZonedDateTime|Instant"
                + "|Duration|Period|YearMonth)");
        return isParsable ? serializeName(type) + ".parse(\"" + value + "\")" : null;
    }
}
