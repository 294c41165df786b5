package tools;

import common.Layout;
import java.time.Duration;
import java.time.Instant;
import java.util.Arrays;
import java.util.BitSet;
import java.util.List;
import java.util.Map;
import java.util.SplittableRandom;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.locks.LockSupport;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;

/**
 * Creates and pays orders at a steady rate, and times each until a `read_committed` consumer has its
 * row. A record carries the time at which it was due, so a producer that falls behind hides nothing.
 */
record Latency(Topics topics, double eventsPerSecond, double seconds) {
    private static final Duration LINGER = Duration.ofMillis(5);
    private static final Duration PATIENCE = Duration.ofMinutes(2);
    private static final Layout ROW = Layout.of("main", "order_id", "at").withDetail("status");
    private static final String PREFIX = "NEW-";
    private static final int WARM_UP_DIVISOR = 3;

    /** When the first order was due, and each order's delay in milliseconds. */
    record Timeline(long start, long[] delays) {}

    Map<String, Long> measure() {
        long[] all = timeline().delays();
        long[] warm = Arrays.copyOfRange(all, all.length / WARM_UP_DIVISOR, all.length);
        Arrays.sort(warm);
        return Map.of(
                "p50_ms", warm[warm.length / 2],
                "p99_ms", warm[(int) (warm.length * 0.99)],
                "max_ms", warm[warm.length - 1]);
    }

    Timeline timeline() {
        int orders = (int) (eventsPerSecond * seconds / 2);
        try (var producer = topics.producer(LINGER);
                var consumer = topics.consumer("read_committed")) {
            consumer.assign(topics.partitionsOf(List.of("main")));
            // The first row shows that the job is up.
            send(producer, 0, 1, System.currentTimeMillis());
            receive(consumer, 0, 1);

            long start = System.currentTimeMillis();
            var sending = CompletableFuture.runAsync(() -> send(producer, 1, orders, start));
            long[] delays = receive(consumer, 1, orders);
            sending.join();
            return new Timeline(start, delays);
        }
    }

    private void send(KafkaProducer<String, byte[]> producer, int first, int count, long start) {
        var shop = new ShopData(null, 0, new SplittableRandom(first));
        String orders = topics.topic("orders");
        String payments = topics.topic("payments");
        for (int i = 0; i < count; i++) {
            long due = start + (long) (i * 2_000.0 / eventsPerSecond);
            while (System.currentTimeMillis() < due) {
                LockSupport.parkNanos(500_000);
            }
            String id = PREFIX + (first + i);
            producer.send(new ProducerRecord<>(orders, id, shop.order(id, due).toBytes()));
            producer.send(new ProducerRecord<>(payments, id, shop.payment(id, due).toBytes()));
        }
    }

    /** Each order's delay in milliseconds. Fails unless every one is reported paid, once. */
    private long[] receive(KafkaConsumer<byte[], byte[]> consumer, int first, int count) {
        long[] delays = new long[count];
        var seen = new BitSet(count);
        Instant deadline = Instant.now().plusSeconds((long) seconds).plus(PATIENCE);
        for (int missing = count; missing > 0; ) {
            if (Instant.now().isAfter(deadline)) {
                throw new IllegalStateException(missing + " of " + count + " orders got no row");
            }
            var records = consumer.poll(LINGER);
            long now = System.currentTimeMillis();
            for (var record : records) {
                var row = ROW.parse(record.value());
                int order = Integer.parseInt(row.key.substring(PREFIX.length())) - first;
                if (seen.get(order) || !row.text.equals("PAID")) {
                    throw new IllegalStateException("a wrong or repeated row for " + row.key);
                }
                seen.set(order);
                delays[order] = now - row.timestamp;
                missing--;
            }
        }
        return delays;
    }
}
