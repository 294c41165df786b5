package flink;

import java.time.Duration;
import org.apache.flink.api.common.JobID;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.configuration.CoreOptions;
import org.apache.flink.runtime.execution.ExecutionState;
import org.apache.flink.runtime.executiongraph.AccessExecutionGraph;
import org.apache.flink.runtime.jobgraph.JobGraph;
import org.apache.flink.runtime.minicluster.MiniCluster;
import org.apache.flink.runtime.minicluster.MiniClusterConfiguration;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/** A session cluster in this JVM, with one task manager. It outlives the jobs. */
record Cluster(MiniCluster flink, Configuration config) {
    private static final Duration POLL_INTERVAL = Duration.ofMillis(20);

    static Cluster start(Configuration config) throws Exception {
        var flink =
                new MiniCluster(
                        new MiniClusterConfiguration.Builder()
                                .setConfiguration(config)
                                .setCommonBindAddress("127.0.0.1")
                                .setNumSlotsPerTaskManager(config.get(CoreOptions.DEFAULT_PARALLELISM))
                                .build());
        flink.start();
        return new Cluster(flink, config);
    }

    StreamExecutionEnvironment newJob() {
        return new StreamExecutionEnvironment(new Configuration(config));
    }

    /** Returns once every task is running, with its state restored, or has finished. */
    JobID launch(JobGraph graph) throws Exception {
        JobID job = flink.submitJob(graph).get().getJobID();
        while (!isRunning(flink.getArchivedExecutionGraph(job).get())) {
            if (flink.getJobStatus(job).get().isGloballyTerminalState()) {
                awaitEnd(job);
                throw new IllegalStateException("the job ended before it was running");
            }
            Thread.sleep(POLL_INTERVAL.toMillis());
        }
        return job;
    }

    /** Throws if the job failed. */
    void awaitEnd(JobID job) throws Exception {
        flink.requestJobResult(job).get().toJobExecutionResult(Cluster.class.getClassLoader());
    }

    private static boolean isRunning(AccessExecutionGraph graph) {
        int tasks = 0;
        for (var task : graph.getAllExecutionVertices()) {
            ExecutionState state = task.getExecutionState();
            if (state != ExecutionState.RUNNING && state != ExecutionState.FINISHED) {
                return false;
            }
            tasks++;
        }
        return tasks > 0;
    }
}
