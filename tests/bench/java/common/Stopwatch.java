package common;

import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.util.Map;

/**
 * Wall and CPU time of this process from a run's first record, which leaves start-up out of both.
 * What the JIT compiler uses is warm-up, so it is counted apart.
 */
public final class Stopwatch {
    private volatile boolean started;
    private long startNanos;
    private long startCpuNanos;
    private long startJitNanos;

    /** Cheap enough to call for every record. Only the first call counts. */
    public void start() {
        if (!started) {
            startOnce();
        }
    }

    public synchronized Map<String, Double> read() {
        if (!started) {
            throw new IllegalStateException("the run read no record");
        }
        long jitNanos = jitNanos() - startJitNanos;
        return Map.of(
                "seconds", (System.nanoTime() - startNanos) / 1e9,
                "cpu_seconds", (cpuNanos() - startCpuNanos - jitNanos) / 1e9,
                "jit_seconds", jitNanos / 1e9);
    }

    private synchronized void startOnce() {
        if (!started) {
            startJitNanos = jitNanos();
            startCpuNanos = cpuNanos();
            startNanos = System.nanoTime();
            started = true;
        }
    }

    private static long jitNanos() {
        long nanos = 0;
        for (File thread : new File("/proc/self/task").listFiles()) {
            try {
                if (Files.readString(thread.toPath().resolve("comm")).contains("CompilerThre")) {
                    nanos += Long.parseLong(Files.readString(thread.toPath().resolve("schedstat")).split(" ")[0]);
                }
            } catch (IOException ended) {
                // The thread has gone, and compiler threads never do.
                continue;
            }
        }
        return nanos;
    }

    private static long cpuNanos() {
        return ProcessHandle.current().info().totalCpuDuration().orElseThrow().toNanos();
    }
}
