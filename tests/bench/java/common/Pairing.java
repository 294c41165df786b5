package common;

import java.io.Serializable;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;

/** Splices two records into {"LEFT": record, "RIGHT": record} without parsing them again. */
public record Pairing(byte[] opening, byte[] middle) implements Serializable {
    public static Pairing of(String left, String right) {
        return new Pairing(
                ("{\"" + left + "\":").getBytes(StandardCharsets.UTF_8),
                (",\"" + right + "\":").getBytes(StandardCharsets.UTF_8));
    }

    public byte[] join(byte[] left, byte[] right) {
        return ByteBuffer.allocate(opening.length + left.length + middle.length + right.length + 1)
                .put(opening)
                .put(left)
                .put(middle)
                .put(right)
                .put((byte) '}')
                .array();
    }
}
