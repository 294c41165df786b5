package tools;

import common.JsonObject;
import java.io.BufferedOutputStream;
import java.io.Closeable;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** A JSON Lines file in order of arrival. Records may be added ahead of their time. */
final class ArrivalFile implements Closeable {
    /** Sorting a slot of time at once is much faster than one heap of all that waits. */
    private static final int SLOT_MILLIS = 1_024;

    private record Line(long arrival, byte[] json) {}

    private final Map<Long, List<Line>> waiting = new HashMap<>();
    private final OutputStream out;
    private long nextSlot = ShopData.START / SLOT_MILLIS;
    private long lines;

    ArrivalFile(Path folder, String input) throws IOException {
        out = new BufferedOutputStream(Files.newOutputStream(folder.resolve(input + ".jsonl")), 1 << 20);
    }

    long lines() {
        return lines;
    }

    /** No record added from now on may arrive before {@code now}. */
    void add(long now, long arrival, JsonObject record) throws IOException {
        var slot = waiting.computeIfAbsent(arrival / SLOT_MILLIS, absent -> new ArrayList<>());
        slot.add(new Line(arrival, record.toBytes()));
        lines++;
        while (nextSlot < now / SLOT_MILLIS) {
            writeNextSlot();
        }
    }

    @Override
    public void close() throws IOException {
        while (!waiting.isEmpty()) {
            writeNextSlot();
        }
        out.close();
    }

    private void writeNextSlot() throws IOException {
        List<Line> slot = waiting.remove(nextSlot++);
        if (slot == null) {
            return;
        }
        long[] order = new long[slot.size()];
        Arrays.setAll(order, index -> slot.get(index).arrival % SLOT_MILLIS << Integer.SIZE | index);
        Arrays.sort(order);
        for (long arrivalAndIndex : order) {
            out.write(slot.get((int) arrivalAndIndex).json);
            out.write('\n');
        }
    }
}
