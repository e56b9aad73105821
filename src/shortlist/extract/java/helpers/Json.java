package shortlist;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;

/** Reads the plans that shortlist writes, and writes results. The JDK has no JSON of its own. */
final class Json {
    /** An object of a plan. */
    record Table(Map<String, Object> members) {
        @SuppressWarnings("unchecked")
        <T> T get(String key) {
            return (T) members.get(key);
        }

        boolean getBoolean(String key) {
            return Boolean.TRUE.equals(members.get(key));
        }

        String getString(String key) {
            return get(key);
        }

        List<String> getStrings(String key) {
            return get(key);
        }

        Path getPath(String key) {
            return Path.of(getString(key));
        }
    }

    private final String text;
    private int position;

    private Json(String text) {
        this.text = text;
    }

    static Table readFile(String file) throws IOException {
        return (Table) new Json(Files.readString(Path.of(file))).parseValue();
    }

    private Object parseValue() {
        char first = peekToken();
        int start = position++;
        if (first == '"') return parseString();
        if (first == '[') {
            List<Object> items = new ArrayList<>();
            while (peekToken() != ']') items.add(parseValue());
            position++;
            return items;
        }
        if (first == '{') {
            Map<String, Object> members = new HashMap<>();
            while (peekToken() != '}') members.put((String) parseValue(), parseValue());
            position++;
            return new Table(members);
        }
        while (",]}".indexOf(text.charAt(position)) < 0) position++;
        String literal = text.substring(start, position);
        if (first == 'n') return null;
        if (first == 't' || first == 'f') return Boolean.valueOf(literal);
        return Long.valueOf(literal);
    }

    private char peekToken() {
        while (" ,:".indexOf(text.charAt(position)) >= 0) position++;
        return text.charAt(position);
    }

    private String parseString() {
        StringBuilder result = new StringBuilder();
        for (char next; (next = text.charAt(position++)) != '"'; result.append(next)) {
            if (next != '\\') continue;
            next = text.charAt(position++);
            if (next == 'u') next = (char) Integer.parseInt(text, position, position += 4, 16);
            else next = "\b\f\n\r\t\"\\".charAt("bfnrt\"\\".indexOf(next));
        }
        return result.toString();
    }

    static String serialize(Object value) {
        if (value instanceof Collection<?> items) {
            return items.stream().map(Json::serialize).collect(Collectors.joining(",", "[", "]"));
        }
        if (value instanceof Map<?, ?> members) {
            return members.entrySet()
                    .stream()
                    .map(member -> serialize(member.getKey()) + ":" + serialize(member.getValue()))
                    .collect(Collectors.joining(",", "{", "}"));
        }
        if (!(value instanceof String string)) return String.valueOf(value);
        StringBuilder result = new StringBuilder("\"");
        for (char next : string.toCharArray()) {
            if (next >= ' ' && next <= '~' && next != '"' && next != '\\') result.append(next);
            else result.append("\\u").append(Integer.toHexString(0x10000 | next), 1, 5);
        }
        return result.append('"').toString();
    }
}
