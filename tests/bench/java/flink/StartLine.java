package flink;

import common.Stopwatch;
import java.util.concurrent.CompletableFuture;

/** Holds the sources back until every task is running, so that deployment is not timed. */
final class StartLine {
    /** Static, because functions reach their tasks as serialized copies. */
    private static volatile StartLine current;

    final Stopwatch stopwatch = new Stopwatch();
    private final CompletableFuture<Void> opened = new CompletableFuture<>();

    static StartLine next() {
        current = new StartLine();
        return current;
    }

    static void cross() {
        current.opened.join();
        current.stopwatch.start();
    }

    void open() {
        opened.complete(null);
    }
}
