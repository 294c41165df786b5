package tools;

import common.Event;
import common.Layout;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.atomic.AtomicReference;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** The topics PREFIX.NAME of one data set or one run. */
record Topics(String servers, String prefix, int partitions) {
    private static final Duration POLL = Duration.ofMillis(100);
    private static final Duration PATIENCE = Duration.ofMinutes(10);
    private static final int MAX_BATCH_BYTES = 256 << 10;
    /** A quarter of the producer's buffer, which must hold a batch for each partition. */
    private static final int OPEN_BATCHES_BYTES = 8 << 20;

    String topic(String name) {
        return prefix + "." + name;
    }

    void create(List<String> names) throws InterruptedException, ExecutionException {
        var topics = names.stream().map(name -> new NewTopic(topic(name), Optional.of(partitions), Optional.empty()));
        try (var admin = admin()) {
            admin.createTopics(topics.toList()).all().get();
        }
    }

    /** Also deletes the changelogs that an engine made under the prefix. */
    void delete() throws InterruptedException, ExecutionException {
        try (var admin = admin()) {
            var names = admin.listTopics().names().get().stream().filter(name -> name.startsWith(prefix));
            admin.deleteTopics(names.toList()).all().get();
        }
    }

    /**
     * Copies each input's file to its topic, with the order's id and time as the record's own. With
     * {@code marksEnd}, the topic `end` gets the records by which Kafka Streams knows that it is done.
     */
    void load(Path folder, List<String> inputs, boolean marksEnd) throws Exception {
        create(inputs);
        if (marksEnd) {
            create(List.of("end"));
        }
        var failure = new AtomicReference<Exception>();
        long newest = 0;
        try (var producer = producer(Duration.ofMillis(50))) {
            for (String input : inputs) {
                var layout = Layout.of(input, "order_id", "ts");
                String topic = topic(input);
                try (var lines = Files.newBufferedReader(folder.resolve(input + ".jsonl"))) {
                    for (String line = lines.readLine(); line != null; line = lines.readLine()) {
                        Event event = layout.parse(line.getBytes(StandardCharsets.UTF_8));
                        newest = Math.max(newest, event.timestamp);
                        producer.send(
                                new ProducerRecord<>(topic, null, event.timestamp, event.key, event.json),
                                (stored, error) -> failure.compareAndSet(null, error));
                    }
                }
            }
            long afterEveryTimer = newest + Duration.ofHours(1).toMillis();
            for (int partition = 0; marksEnd && partition < partitions; partition++) {
                producer.send(new ProducerRecord<>(topic("end"), partition, afterEveryTimer, "", new byte[0])).get();
            }
        }
        if (failure.get() != null) {
            throw failure.get();
        }
    }

    /** Sends the records to the topic, in turn, until there are {@code count}. */
    void repeat(String name, List<String> records, int count) {
        var values = records.stream().map(record -> record.getBytes(StandardCharsets.UTF_8)).toList();
        try (var producer = producer(Duration.ofMillis(50))) {
            for (int i = 0; i < count; i++) {
                producer.send(new ProducerRecord<>(topic(name), "k" + i % 100, values.get(i % values.size())));
            }
        }
    }

    /** What a `read_committed` consumer gets from each output. */
    Map<String, String> digest(List<String> outputs) {
        var all = partitionsOf(outputs);
        Map<TopicPartition, Long> ends;
        // The committed end may still be behind a transaction whose marker is on its way.
        try (var consumer = consumer("read_uncommitted")) {
            ends = consumer.endOffsets(all);
        }
        var digests = new HashMap<String, Digest>();
        Instant deadline = Instant.now().plus(PATIENCE);
        try (var consumer = consumer("read_committed")) {
            consumer.assign(all);
            while (all.stream().anyMatch(partition -> consumer.position(partition) < ends.get(partition))) {
                if (Instant.now().isAfter(deadline)) {
                    throw new IllegalStateException("a transaction on " + prefix + " was left open");
                }
                for (var record : consumer.poll(POLL)) {
                    String output = record.topic().substring(prefix.length() + 1);
                    digests.computeIfAbsent(output, absent -> new Digest(null)).add(record.value());
                }
            }
        }
        return Digest.describe(digests);
    }

    List<TopicPartition> partitionsOf(List<String> names) {
        var all = new ArrayList<TopicPartition>();
        for (String name : names) {
            for (int partition = 0; partition < partitions; partition++) {
                all.add(new TopicPartition(topic(name), partition));
            }
        }
        return all;
    }

    KafkaProducer<String, byte[]> producer(Duration linger) {
        // One request at a time: a new partition may refuse the first batch and then accept the second.
        Map<String, Object> config =
                Map.of(
                        "bootstrap.servers", servers,
                        "linger.ms", linger.toMillis(),
                        "batch.size", Math.min(MAX_BATCH_BYTES, OPEN_BATCHES_BYTES / partitions),
                        "max.in.flight.requests.per.connection", 1);
        return new KafkaProducer<>(config, new StringSerializer(), new ByteArraySerializer());
    }

    KafkaConsumer<byte[], byte[]> consumer(String isolation) {
        Map<String, Object> config =
                Map.of(
                        "bootstrap.servers", servers,
                        "isolation.level", isolation,
                        "auto.offset.reset", "earliest",
                        "fetch.max.wait.ms", 10,
                        "max.poll.records", 10_000);
        return new KafkaConsumer<>(config, new ByteArrayDeserializer(), new ByteArrayDeserializer());
    }

    private Admin admin() {
        return Admin.create(Map.<String, Object>of("bootstrap.servers", servers));
    }
}
