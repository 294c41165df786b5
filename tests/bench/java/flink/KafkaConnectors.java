package flink;

import common.Event;
import common.Layout;
import java.nio.charset.StandardCharsets;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.serialization.AbstractDeserializationSchema;
import org.apache.flink.api.connector.sink2.Sink;
import org.apache.flink.connector.base.DeliveryGuarantee;
import org.apache.flink.connector.kafka.sink.KafkaRecordSerializationSchema;
import org.apache.flink.connector.kafka.sink.KafkaSink;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.connector.kafka.source.enumerator.initializer.OffsetsInitializer;
import org.apache.flink.streaming.api.datastream.DataStreamSource;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.kafka.clients.producer.ProducerRecord;

/** Reads the topics DATA.INPUT to their end and writes the topics OUT.OUTPUT. */
record KafkaConnectors(String servers, String data, String out) implements Connectors {
    @Override
    public DataStreamSource<Event> source(
            StreamExecutionEnvironment env, Layout layout, WatermarkStrategy<Event> watermarks) {
        var source =
                KafkaSource.<Event>builder()
                        .setBootstrapServers(servers)
                        .setTopics(data + "." + layout.input())
                        .setGroupId(out)
                        .setClientIdPrefix(out + "." + layout.input())
                        .setStartingOffsets(OffsetsInitializer.earliest())
                        .setBounded(OffsetsInitializer.latest())
                        .setValueOnlyDeserializer(new Parser(layout))
                        .setProperty("isolation.level", "read_committed")
                        .setProperty("max.poll.records", "5000")
                        .setProperty("fetch.max.wait.ms", "50")
                        .setProperty("receive.buffer.bytes", "-1")
                        .setProperty("register.consumer.metrics", "false")
                        .build();
        return env.fromSource(new AlignedByReader<>(source), watermarks, layout.input(), source.getProducedType());
    }

    @Override
    public Sink<Row> sink() {
        return KafkaSink.<Row>builder()
                .setBootstrapServers(servers)
                .setDeliveryGuarantee(DeliveryGuarantee.EXACTLY_ONCE)
                .setTransactionalIdPrefix(out)
                .setRecordSerializer(toTopics(out + "."))
                .setProperty("transaction.timeout.ms", "120000")
                .setProperty("linger.ms", "100")
                .setProperty("batch.size", "262144")
                .setProperty("register.producer.metrics", "false")
                .build();
    }

    private static KafkaRecordSerializationSchema<Row> toTopics(String prefix) {
        String main = prefix + "main";
        return (row, context, timestamp) ->
                new ProducerRecord<>(
                        row.output.equals("main") ? main : prefix + row.output,
                        row.key.getBytes(StandardCharsets.UTF_8),
                        row.json);
    }

    private static final class Parser extends AbstractDeserializationSchema<Event> {
        private static final long serialVersionUID = 1;

        private final Layout layout;

        Parser(Layout layout) {
            this.layout = layout;
        }

        @Override
        public Event deserialize(byte[] value) {
            StartLine.cross();
            return layout.parse(value);
        }
    }
}
