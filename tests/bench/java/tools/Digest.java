package tools;

import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;
import java.util.TreeMap;

/**
 * An output's row count and checksum. The order of rows, and of an object's members, does not matter.
 *
 * <p>The steps of an upsert stream depend on how its inputs interleave, so for one only the table
 * that it leaves counts. A key's row is the one whose `ts` fields are newest, or if rows have none,
 * the one written last, unless a retraction follows it.
 */
final class Digest {
    private static final byte[] RETRACTION = "{\"mortise-retract\":{\"key\":\"".getBytes(StandardCharsets.UTF_8);

    private record Version(long order, long hash, boolean isRetraction) {
        Version newer(Version other) {
            return other.order >= order ? other : this;
        }
    }

    private final boolean isTable;
    private final RowHash hasher;
    private final Map<Long, Version> table = new HashMap<>();
    private long rows;
    private long sum;

    /** {@code upsertKey} names the key's field, and is null for an output that only grows. */
    Digest(String upsertKey) {
        isTable = upsertKey != null;
        hasher = new RowHash(upsertKey);
    }

    /** Empty outputs are left out. */
    static Map<String, String> describe(Map<String, Digest> outputs) {
        var described = new TreeMap<String, String>();
        outputs.forEach((output, digest) -> digest.describe(output, described));
        return described;
    }

    void add(byte[] row) {
        add(row, 0, 0);
    }

    /** Adds the row at {@code start} and returns its end. {@code place} is its order in the output. */
    int add(byte[] lines, int start, long place) {
        long hash = hasher.of(lines, start);
        int end = hasher.end();
        if (!isTable) {
            rows++;
            sum += hash;
            return end;
        }
        int keyStart = Math.min(end, start + RETRACTION.length);
        boolean isRetraction = Arrays.equals(lines, start, keyStart, RETRACTION, 0, RETRACTION.length);
        if (isRetraction) {
            // The key is a JSON object within a string.
            String key = new String(lines, keyStart, end - keyStart, StandardCharsets.UTF_8);
            hasher.of(key.replace("\\\"", "\"").getBytes(StandardCharsets.UTF_8), 0);
        }
        long order = hasher.times() > 0 ? hasher.times() : place;
        table.merge(hasher.key(), new Version(order, hash, isRetraction), Version::newer);
        return end;
    }

    Digest merge(Digest other) {
        rows += other.rows;
        sum += other.sum;
        other.table.forEach((key, version) -> table.merge(key, version, Version::newer));
        return this;
    }

    private void describe(String output, Map<String, String> described) {
        long allRows = rows;
        long checksum = sum;
        for (Version version : table.values()) {
            if (!version.isRetraction) {
                allRows++;
                checksum += version.hash;
            }
        }
        if (allRows > 0) {
            described.put(output, "%d rows, checksum %016x".formatted(allRows, checksum));
        }
    }
}
