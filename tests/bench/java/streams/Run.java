package streams;

import common.Stopwatch;
import java.time.Duration;
import java.util.concurrent.CountDownLatch;

/**
 * One pass over the topics DATA.INPUT. Kafka Streams has no bounded read, so each task also reads a
 * partition of DATA.end, whose one empty record is later than all others and so comes last.
 */
record Run(String data, String out, Stopwatch stopwatch, CountDownLatch unfinished) {
    /** Stream time is the newest of both inputs, each of which is up to 5 s out of order. */
    static final Duration GRACE = Duration.ofSeconds(10);

    static boolean isEndMarker(byte[] value) {
        return value.length == 0;
    }

    String input(String name) {
        return data + "." + name;
    }

    String endMarkers() {
        return input("end");
    }

    String output(String name) {
        return out + "." + name;
    }
}
