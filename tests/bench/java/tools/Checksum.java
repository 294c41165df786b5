package tools;

import java.io.IOException;
import java.util.zip.CRC32C;

/** A sink that keeps only the number of lines and a sum over them, which their order does not change. */
public final class Checksum {
    private final CRC32C line = new CRC32C();
    private long lines;
    private long sum;

    /** Prints the checksum of standard input. */
    public static void main(String[] arguments) throws IOException {
        var checksum = new Checksum();
        byte[] block = new byte[1 << 16];
        for (int read = System.in.read(block); read >= 0; read = System.in.read(block)) {
            int start = 0;
            for (int i = 0; i < read; i++) {
                if (block[i] == '\n') {
                    checksum.add(block, start, i);
                    checksum.endLine();
                    start = i + 1;
                }
            }
            checksum.add(block, start, read);
        }
        System.out.println(checksum);
    }

    void add(byte[] bytes, int from, int to) {
        line.update(bytes, from, to - from);
    }

    void endLine() {
        // Squared, because a CRC is linear: two lines could otherwise trade parts unnoticed.
        sum += line.getValue() * line.getValue();
        lines++;
        line.reset();
    }

    @Override
    public String toString() {
        return "%d rows, checksum %016x".formatted(lines, sum);
    }
}
