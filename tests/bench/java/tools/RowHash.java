package tools;

import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;

/**
 * Hashes JSON values so that the order of an object's members does not matter. It reads the bytes
 * itself, eight at a time, because a parser takes longer over an output than an engine does.
 */
final class RowHash {
    private static final VarHandle WORDS = MethodHandles.byteArrayViewVarHandle(long[].class, ByteOrder.LITTLE_ENDIAN);
    private static final long EACH_BYTE = 0x0101010101010101L;
    private static final long ODD = 0x9e3779b97f4a7c15L;
    private static final long TIME_FIELD = ofName("ts");

    private final long keyField;
    private byte[] bytes;
    private int at;
    private long key;
    private long times;

    /** {@code keyField} may be null. */
    RowHash(String keyField) {
        this.keyField = keyField == null ? 0 : ofName(keyField);
    }

    /** Hashes the value that starts at {@code start}. */
    long of(byte[] json, int start) {
        bytes = json;
        at = start;
        times = 0;
        return value();
    }

    /** Where the last value ended. */
    int end() {
        return at;
    }

    /** The hash of the key field in the last value, at any depth. */
    long key() {
        return key;
    }

    /** The sum of the `ts` fields in the last value. */
    long times() {
        return times;
    }

    private static long ofName(String name) {
        return new RowHash(null).of(('"' + name + '"').getBytes(StandardCharsets.UTF_8), 0);
    }

    private long value() {
        return switch (peek()) {
            case '{' -> object();
            case '[' -> array();
            case '"' -> text();
            default -> literal();
        };
    }

    private long object() {
        long hash = '{';
        for (at++; peek() != '}'; skip(',')) {
            long field = value();
            skip(':');
            int start = at;
            long member = value();
            if (field == keyField) {
                key = member;
            } else if (field == TIME_FIELD) {
                times += number(start);
            }
            hash += mix(field * ODD ^ member);
        }
        at++;
        return mix(hash);
    }

    private long array() {
        long hash = '[';
        for (at++; peek() != ']'; skip(',')) {
            hash = mix(hash) ^ value();
        }
        at++;
        return mix(hash);
    }

    private long text() {
        long hash = '"';
        at++;
        while (true) {
            long word = word();
            int plain = Long.numberOfTrailingZeros(find(word, '"') | find(word, '\\')) / Byte.SIZE;
            at += plain;
            if (plain == Long.BYTES) {
                hash = Long.rotateLeft((hash ^ word) * ODD, 29);
                continue;
            }
            hash = mix(hash ^ (word & (1L << plain * Byte.SIZE) - 1));
            if (bytes[at++] == '"') {
                return hash;
            }
            hash = mix(hash ^ bytes[at++]);
        }
    }

    private long literal() {
        int start = at;
        long hash = 0;
        for (byte next = bytes[at]; next > ' ' && next != ',' && next != '}' && next != ']'; next = bytes[++at]) {
            hash = (hash ^ next) * 0x100000001b3L;
        }
        if (at == start) {
            throw new IllegalArgumentException("a row is not JSON");
        }
        return mix(hash);
    }

    private long number(int start) {
        long number = 0;
        for (int i = start; i < at; i++) {
            number = number * 10 + (bytes[i] & 0xf);
        }
        return number;
    }

    private long word() {
        if (at + Long.BYTES <= bytes.length) {
            return (long) WORDS.get(bytes, at);
        }
        return (long) WORDS.get(Arrays.copyOfRange(bytes, at, at + Long.BYTES), 0);
    }

    private byte peek() {
        while (bytes[at] == ' ') {
            at++;
        }
        return bytes[at];
    }

    private void skip(char separator) {
        if (peek() == separator) {
            at++;
        }
    }

    /** The lowest bit that is set lies in the first byte that equals {@code wanted}. */
    private static long find(long word, char wanted) {
        long difference = word ^ EACH_BYTE * wanted;
        return difference - EACH_BYTE & ~difference & EACH_BYTE << 7;
    }

    /** Spreads every bit over the word, so that changes to two rows do not cancel in a sum. */
    private static long mix(long value) {
        long mixed = (value ^ value >>> 32) * ODD;
        mixed = (mixed ^ mixed >>> 29) * ODD;
        return mixed ^ mixed >>> 32;
    }
}
