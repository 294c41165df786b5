package streams;

import com.fasterxml.jackson.databind.JsonNode;
import common.Requests;
import common.Stopwatch;
import java.util.Properties;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.Topology;

/** The Kafka Streams peer. Each argument is a Streams option, as NAME=VALUE. */
public final class Main {
    private Main() {}

    public static void main(String[] options) {
        var config = new Properties();
        for (String option : options) {
            int equals = option.indexOf('=');
            config.put(option.substring(0, equals), option.substring(equals + 1));
        }
        config.put("default.key.serde", Serdes.StringSerde.class);
        config.put("default.value.serde", Serdes.ByteArraySerde.class);
        config.put("rocksdb.config.setter", RocksSettings.class);
        Requests.serve(request -> run(config, request));
    }

    private static Object run(Properties config, JsonNode request) throws InterruptedException {
        var tasks = new CountDownLatch(request.get("partitions").asInt());
        var run = new Run(request.get("data").asText(), request.get("out").asText(), new Stopwatch(), tasks);
        Topology topology =
                switch (request.get("job").asText()) {
                    case "order-timeout" -> OrderTimeout.topology(run);
                    case "interval-join" -> IntervalJoin.topology(run);
                    default -> throw new IllegalArgumentException("no job " + request.get("job"));
                };
        config.put("bootstrap.servers", request.get("servers").asText());
        config.put("application.id", run.out());

        var streams = new KafkaStreams(topology, config);
        streams.start();
        while (!tasks.await(1, TimeUnit.SECONDS)) {
            if (!streams.state().isRunningOrRebalancing()) {
                throw new IllegalStateException("Kafka Streams stopped: " + streams.state());
            }
        }
        // Closing makes the last commit.
        streams.close();
        var figures = run.stopwatch().read();
        streams.cleanUp();
        return figures;
    }
}
