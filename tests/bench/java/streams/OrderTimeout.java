package streams;

import common.Layout;
import common.OrderRule;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.processor.PunctuationType;
import org.apache.kafka.streams.processor.api.Processor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.Stores;

/**
 * {@link OrderRule} on the Processor API. Kafka Streams has no timers, so a second store orders the
 * deadlines, and a punctuator reads those that are due, from where it last stopped.
 */
final class OrderTimeout implements Processor<String, byte[], String, byte[]>, OrderRule.Order {
    private static final Layout TYPE_ONLY = Layout.of(null, null, null).withDetail("type");
    private static final Duration SWEEP_INTERVAL = Duration.ofSeconds(10);
    private static final byte[] PRESENT = {};

    private final Run run;
    private ProcessorContext<String, byte[]> context;
    private KeyValueStore<String, Long> orders;
    private KeyValueStore<Bytes, byte[]> deadlines;
    private long sweptTo;
    private String id;
    private long now;

    private OrderTimeout(Run run) {
        this.run = run;
    }

    static Topology topology(Run run) {
        var orders =
                Stores.keyValueStoreBuilder(Stores.persistentKeyValueStore("orders"), Serdes.String(), Serdes.Long());
        // The record cache would only slow the range scans: a deadline is written once.
        var deadlines =
                Stores.keyValueStoreBuilder(
                        Stores.persistentKeyValueStore("deadlines"), Serdes.Bytes(), Serdes.ByteArray());
        var topology =
                new Topology()
                        .addSource("in", run.input("orders"), run.input("payments"), run.endMarkers())
                        .addProcessor("rule", () -> new OrderTimeout(run), "in")
                        .addStateStore(orders.withCachingEnabled(), "rule")
                        .addStateStore(deadlines, "rule");
        for (String output : new String[] {"main", "timeout", "unmatched"}) {
            topology.addSink(output, run.output(output), "rule");
        }
        return topology;
    }

    @Override
    public void init(ProcessorContext<String, byte[]> context) {
        this.context = context;
        orders = context.getStateStore("orders");
        deadlines = context.getStateStore("deadlines");
        context.schedule(SWEEP_INTERVAL, PunctuationType.STREAM_TIME, this::sweep);
    }

    @Override
    public void process(Record<String, byte[]> record) {
        if (Run.isEndMarker(record.value())) {
            sweep(record.timestamp());
            run.unfinished().countDown();
            return;
        }
        run.stopwatch().start();
        id = record.key();
        now = record.timestamp();
        try {
            OrderRule.onRecord(this, OrderRule.kind(TYPE_ONLY.parse(record.value()).text), now);
        } catch (IOException failure) {
            throw new UncheckedIOException(failure);
        }
    }

    private void sweep(long streamTime) {
        long until = Math.max(sweptTo, streamTime - Run.GRACE.toMillis());
        try (var due = deadlines.range(deadline(sweptTo, ""), deadline(until, ""))) {
            while (due.hasNext()) {
                Bytes entry = due.next().key;
                byte[] bytes = entry.get();
                now = ByteBuffer.wrap(bytes).getLong();
                id = new String(bytes, Long.BYTES, bytes.length - Long.BYTES, StandardCharsets.UTF_8);
                OrderRule.onTimer(this);
                deadlines.put(entry, null);
            }
        } catch (IOException failure) {
            throw new UncheckedIOException(failure);
        }
        sweptTo = until;
    }

    private static Bytes deadline(long at, String order) {
        byte[] name = order.getBytes(StandardCharsets.UTF_8);
        return Bytes.wrap(ByteBuffer.allocate(Long.BYTES + name.length).putLong(at).put(name).array());
    }

    @Override
    public String id() {
        return id;
    }

    @Override
    public Long load() {
        return orders.get(id);
    }

    /** Putting null deletes without the read that `delete` makes. */
    @Override
    public void store(Long state) {
        orders.put(id, state);
    }

    @Override
    public void setTimer(long at) {
        deadlines.put(deadline(at, id), PRESENT);
    }

    @Override
    public void cancelTimer(long at) {
        deadlines.put(deadline(at, id), null);
    }

    @Override
    public void emit(String output, byte[] json) {
        context.forward(new Record<>(id, json, now), output);
    }
}
