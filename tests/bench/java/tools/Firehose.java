package tools;

import common.JsonObject;
import common.OrderRule;
import java.io.BufferedOutputStream;
import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.SplittableRandom;

/**
 * Writes more orders and payments than a disk would hold to standard output, in order of time. An
 * order's lane fixes how many orders later it is paid, so nothing has to be remembered.
 */
public final class Firehose {
    private static final int LANES = 1_000;
    private static final int UNPAID_EVERY = 10;
    private static final byte[] MAIN = "main\t".getBytes(StandardCharsets.UTF_8);
    private static final byte[] TIMEOUT = "timeout\t".getBytes(StandardCharsets.UTF_8);

    private final ShopData shop = new ShopData(null, 0, new SplittableRandom(1));
    private final Checksum expected = new Checksum();
    private final OutputStream out = new BufferedOutputStream(new FileOutputStream(FileDescriptor.out), 1 << 16);
    private final long timers;
    private final long[] delays;
    private long events;

    private Firehose(long timers) {
        this.timers = timers;
        long roundsToPay = Math.max(1, timers * 2 / 3 / LANES);
        delays = shop.random().longs(LANES, 0, roundsToPay).map(rounds -> rounds * LANES).toArray();
    }

    /** Arguments: the orders in one timeout, the orders after that, and a file for the summary. */
    public static void main(String[] arguments) throws IOException {
        long timers = Long.parseLong(arguments[0]);
        long orders = timers + Long.parseLong(arguments[1]);
        var firehose = new Firehose(timers);
        long lastTime = firehose.time(orders - 1);
        firehose.write(0, timers, lastTime);
        var summary = new JsonObject().put("firing_from_ms", System.currentTimeMillis());
        summary.put("events_before_firing", firehose.events);
        firehose.write(timers, orders, lastTime);
        summary.put("events", firehose.events).put("expected", firehose.expected.toString());
        Files.write(Path.of(arguments[2]), summary.toBytes());
        firehose.out.close();
    }

    private void write(long from, long to, long lastTime) throws IOException {
        for (long number = from; number < to; number++) {
            long now = time(number);
            String id = ShopData.name("ORD-", number);
            send(shop.order(id, now));
            long paid = number - delays[(int) (number % LANES)];
            if (number % UNPAID_EVERY == 0) {
                long deadline = now + OrderRule.TIMEOUT_MILLIS;
                if (deadline < lastTime) {
                    expect(TIMEOUT, ShopData.outcome(id, "TIMEOUT", now, deadline));
                }
            } else if (paid >= 0) {
                String paidId = ShopData.name("ORD-", paid);
                send(shop.payment(paidId, now));
                expect(MAIN, ShopData.outcome(paidId, "PAID", time(paid), now));
            }
        }
    }

    private long time(long number) {
        return ShopData.START + number * OrderRule.TIMEOUT_MILLIS / timers;
    }

    private void send(JsonObject record) throws IOException {
        out.write(record.toBytes());
        out.write('\n');
        events++;
    }

    private void expect(byte[] output, byte[] row) {
        expected.add(output, 0, output.length);
        expected.add(row, 0, row.length);
        expected.endLine();
    }
}
