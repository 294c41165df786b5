package flink;

import com.fasterxml.jackson.databind.JsonNode;
import common.Requests;
import java.time.Duration;
import org.apache.flink.api.common.JobID;
import org.apache.flink.configuration.Configuration;

/** The Flink peer. Each argument is a Flink option, as NAME=VALUE. */
public final class Main {
    private Main() {}

    public static void main(String[] options) throws Exception {
        var config = new Configuration();
        for (String option : options) {
            int equals = option.indexOf('=');
            config.setString(option.substring(0, equals), option.substring(equals + 1));
        }
        var cluster = Cluster.start(config);
        Requests.serve(request -> request.has("keys") ? redeploy(cluster, request) : run(cluster, request));
    }

    private static Object run(Cluster cluster, JsonNode request) throws Exception {
        String data = request.get("data").asText();
        String out = request.get("out").asText();
        Connectors connectors =
                request.hasNonNull("servers")
                        ? new KafkaConnectors(request.get("servers").asText(), data, out)
                        : new FileConnectors(data, out);
        var env = cluster.newJob();
        var drift = Duration.ofSeconds(request.get("drift_seconds").asLong());
        String name = request.get("job").asText();
        boolean isSql = name.equals(WideTable.NAME);
        if (isSql) {
            WideTable.of(env, data).sinkTo(connectors.sink());
        } else {
            new Jobs(env, connectors, drift).define(name);
        }

        var startLine = StartLine.next();
        JobID job = cluster.launch(env.getStreamGraph().getJobGraph());
        startLine.open();
        if (isSql) {
            // Flink's own sources do not wait at the line, so what they have read by now is free.
            StartLine.cross();
        }
        cluster.awaitEnd(job);
        return startLine.stopwatch.read();
    }

    private static Object redeploy(Cluster cluster, JsonNode request) throws Exception {
        return new Redeployment(cluster, request.get("keys").asLong(), request.get("savepoints").asText())
                .measure(request.get("times").asInt());
    }
}
