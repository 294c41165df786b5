package flink;

import common.LiveOrders;
import common.OrderRule;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import org.apache.flink.api.common.JobID;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.connector.datagen.source.DataGeneratorSource;
import org.apache.flink.connector.datagen.source.GeneratorFunction;
import org.apache.flink.core.execution.SavepointFormatType;
import org.apache.flink.runtime.jobgraph.JobGraph;
import org.apache.flink.runtime.jobgraph.SavepointRestoreSettings;
import org.apache.flink.streaming.api.functions.sink.v2.DiscardingSink;

/**
 * A rule change as Flink does it: stop with a savepoint, submit again, restore. The job opens
 * {@code keys} orders and then pays them one by one. A payment reaches `main` only if its order
 * was restored, so the pause lasts from the stop request to the next such row.
 */
record Redeployment(Cluster cluster, long keys, String folder) {
    private static final Duration PAYMENT_INTERVAL = Duration.ofMillis(5);
    private static final long PATIENCE_MINUTES = 30;

    private static volatile CompletableFuture<Long> nextPaidNanos;

    /** Each pause, in seconds. */
    List<Double> measure(int times) throws Exception {
        var pauses = new ArrayList<Double>();
        nextPaidNanos = new CompletableFuture<>();
        JobID job = cluster.launch(graph());
        nextPaidNanos.get(PATIENCE_MINUTES, TimeUnit.MINUTES);
        while (pauses.size() < times) {
            JobGraph successor = graph();
            long stopNanos = System.nanoTime();
            String savepoint =
                    cluster.flink().stopWithSavepoint(job, folder, false, SavepointFormatType.NATIVE).get();
            nextPaidNanos = new CompletableFuture<>();
            successor.setSavepointRestoreSettings(SavepointRestoreSettings.forPath(savepoint, false));
            job = cluster.launch(successor);
            pauses.add((nextPaidNanos.get(PATIENCE_MINUTES, TimeUnit.MINUTES) - stopNanos) / 1e9);
        }
        cluster.flink().cancelJob(job).get();
        cluster.flink().requestJobResult(job).get();
        return pauses;
    }

    private JobGraph graph() {
        var env = cluster.newJob();
        env.setBufferTimeout(PAYMENT_INTERVAL.toMillis());
        var source = new DataGeneratorSource<>(records(keys), Long.MAX_VALUE, OrderTimeout.RECORD);
        // Without watermarks no timer fires, so every key stays live.
        var time =
                WatermarkStrategy.<Tuple2<String, Byte>>noWatermarks()
                        .withTimestampAssigner((record, none) -> LiveOrders.time(record.f0));
        env.fromSource(source, time, "orders")
                .setParallelism(1)
                .uid("orders")
                .keyBy(record -> record.f0)
                .process(new OrderTimeout())
                .uid("rule")
                .filter(row -> row.output.equals("main") && nextPaidNanos.complete(System.nanoTime()))
                .sinkTo(new DiscardingSink<>());
        return env.getStreamGraph().getJobGraph();
    }

    private static GeneratorFunction<Long, Tuple2<String, Byte>> records(long keys) {
        return index -> {
            if (index < keys) {
                return Tuple2.of(LiveOrders.id(index), OrderRule.CREATE);
            }
            Thread.sleep(PAYMENT_INTERVAL.toMillis());
            return Tuple2.of(LiveOrders.id(index - keys), OrderRule.PAY);
        };
    }
}
