package tools;

import common.JsonObject;
import java.io.BufferedOutputStream;
import java.io.Closeable;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.PriorityQueue;

/** A JSON Lines file in order of arrival. Records may be added ahead of their time. */
final class ArrivalFile implements Closeable {
    private record Line(long arrival, long number, byte[] json) implements Comparable<Line> {
        @Override
        public int compareTo(Line other) {
            int byArrival = Long.compare(arrival, other.arrival);
            return byArrival != 0 ? byArrival : Long.compare(number, other.number);
        }
    }

    private final PriorityQueue<Line> waiting = new PriorityQueue<>();
    private final OutputStream out;
    private long lines;

    ArrivalFile(Path folder, String input) throws IOException {
        out = new BufferedOutputStream(Files.newOutputStream(folder.resolve(input + ".jsonl")), 1 << 20);
    }

    long lines() {
        return lines;
    }

    /** No record added from now on may arrive before {@code now}. */
    void add(long now, long arrival, JsonObject record) throws IOException {
        waiting.add(new Line(arrival, lines++, record.toBytes()));
        writeThrough(now);
    }

    @Override
    public void close() throws IOException {
        writeThrough(Long.MAX_VALUE);
        out.close();
    }

    private void writeThrough(long time) throws IOException {
        while (!waiting.isEmpty() && waiting.peek().arrival <= time) {
            out.write(waiting.remove().json);
            out.write('\n');
        }
    }
}
