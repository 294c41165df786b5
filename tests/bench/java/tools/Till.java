package tools;

import common.JsonObject;
import common.Layout;
import common.LiveOrders;
import java.time.Duration;
import java.util.BitSet;
import java.util.List;
import java.util.concurrent.locks.LockSupport;
import org.apache.kafka.clients.producer.ProducerRecord;

/** Opens and pays {@link LiveOrders}. A payment gives a row only if its order's state is there. */
record Till(Topics topics) {
    private static final Duration PAYMENT_INTERVAL = Duration.ofMillis(10);
    private static final Layout ROW = Layout.of("main", "order_id", "at").withDetail("status");

    void open(int count) {
        try (var producer = topics.producer(Duration.ofMillis(50))) {
            for (int number = 0; number < count; number++) {
                producer.send(record("orders", "CREATE", number));
            }
        }
    }

    void pay(int first, int count) {
        try (var producer = topics.producer(Duration.ZERO)) {
            for (int number = first; number < first + count; number++) {
                producer.send(record("payments", "PAY", number));
                LockSupport.parkNanos(PAYMENT_INTERVAL.toNanos());
            }
        }
    }

    /** Returns once each of the first {@code count} orders has a committed row, and fails on any other row. */
    void awaitPaid(int count) {
        var seen = new BitSet(count);
        try (var consumer = topics.consumer("read_committed")) {
            consumer.assign(topics.partitionsOf(List.of("main")));
            while (seen.cardinality() < count) {
                for (var record : consumer.poll(PAYMENT_INTERVAL)) {
                    var row = ROW.parse(record.value());
                    int order = LiveOrders.number(row.key);
                    if (order >= count || seen.get(order) || !row.text.equals("PAID")) {
                        throw new IllegalStateException("a wrong or repeated row for " + row.key);
                    }
                    seen.set(order);
                }
            }
        }
    }

    private ProducerRecord<String, byte[]> record(String input, String type, int number) {
        String id = LiveOrders.id(number);
        var value = new JsonObject().put("type", type).put("order_id", id).put("ts", LiveOrders.time(id));
        return new ProducerRecord<>(topics.topic(input), id, value.toBytes());
    }
}
