package tools;

import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonToken;
import common.Layout;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;
import java.util.TreeMap;

/**
 * An output's row count and checksum. The order of rows, and of an object's members, does not matter.
 *
 * <p>The steps of an upsert stream depend on how its inputs interleave, so for one only the table
 * that it leaves counts: of each key's rows, the one whose `ts` fields are newest.
 */
final class Digest {
    private record Version(long age, long hash) {}

    private final String upsertKey;
    private final Map<String, Version> table = new HashMap<>();
    private long rows;
    private long sum;
    private String rowKey;
    private long rowAge;

    /** {@code upsertKey} names the key's field, and is null for an output that only grows. */
    Digest(String upsertKey) {
        this.upsertKey = upsertKey;
    }

    /** Digests OUTPUT.jsonl and Flink's committed OUTPUT/part-* files. Empty outputs are left out. */
    static Map<String, String> ofFolder(Path folder, String upsertKey) throws IOException {
        var outputs = new TreeMap<String, Digest>();
        try (var paths = Files.walk(folder)) {
            for (Path file : paths.filter(Files::isRegularFile).toList()) {
                String name = file.getFileName().toString();
                if (name.endsWith(".jsonl") || name.startsWith("part-")) {
                    String output = folder.relativize(file).getName(0).toString().replace(".jsonl", "");
                    outputs.computeIfAbsent(output, absent -> new Digest(upsertKey))
                            .addAll(Layout.JSON.createParser(file.toFile()));
                }
            }
        }
        return describe(outputs);
    }

    static Map<String, String> describe(Map<String, Digest> outputs) {
        var described = new TreeMap<String, String>();
        outputs.forEach(
                (output, digest) -> {
                    if (digest.rows > 0) {
                        described.put(output, "%d rows, checksum %016x".formatted(digest.rows, digest.sum));
                    }
                });
        return described;
    }

    void add(byte[] row) throws IOException {
        addAll(Layout.JSON.createParser(row));
    }

    private void addAll(JsonParser values) throws IOException {
        try (values) {
            while (values.nextToken() != null) {
                rowAge = 0;
                long hash = hash(values);
                Version previous = upsertKey == null ? null : table.get(rowKey);
                if (previous == null) {
                    rows++;
                } else if (rowAge <= previous.age) {
                    sum -= previous.hash;
                } else {
                    continue;
                }
                sum += hash;
                if (upsertKey != null) {
                    table.put(rowKey, new Version(rowAge, hash));
                }
            }
        }
    }

    private long hash(JsonParser value) throws IOException {
        JsonToken token = value.currentToken();
        long hash = token.id();
        if (token == JsonToken.START_OBJECT) {
            for (String field = value.nextFieldName(); field != null; field = value.nextFieldName()) {
                value.nextToken();
                if (field.equals(upsertKey)) {
                    rowKey = value.getText();
                } else if (field.equals("ts")) {
                    rowAge -= value.getLongValue();
                }
                hash += mix(mix(field.hashCode()) ^ hash(value));
            }
        } else if (token == JsonToken.START_ARRAY) {
            while (value.nextToken() != JsonToken.END_ARRAY) {
                hash = mix(hash) ^ hash(value);
            }
        } else {
            char[] text = value.getTextCharacters();
            int end = value.getTextOffset() + value.getTextLength();
            for (int i = value.getTextOffset(); i < end; i++) {
                hash = (hash ^ text[i]) * 0x100000001b3L;
            }
        }
        return mix(hash);
    }

    /** Spreads every bit over the word, so that changes to two rows do not cancel in a sum. */
    private static long mix(long value) {
        long mixed = (value ^ value >>> 32) * 0x9e3779b97f4a7c15L;
        mixed = (mixed ^ mixed >>> 29) * 0x9e3779b97f4a7c15L;
        return mixed ^ mixed >>> 32;
    }
}
