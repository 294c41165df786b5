package streams;

import common.Pairing;
import java.time.Duration;
import java.util.List;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.kstream.JoinWindows;
import org.apache.kafka.streams.kstream.KStream;

/** The DSL's stream join. Key and time are the Kafka record's, so it neither parses nor repartitions. */
final class IntervalJoin {
    private IntervalJoin() {}

    static Topology topology(Run run) {
        var builder = new StreamsBuilder();
        KStream<String, byte[]> orders = builder.stream(List.of(run.input("orders"), run.endMarkers()));
        KStream<String, byte[]> shipments = builder.stream(run.input("shipments"));
        var pairing = Pairing.of("orders", "shipments");
        var window = JoinWindows.ofTimeDifferenceAndGrace(Duration.ofMinutes(2), Run.GRACE).before(Duration.ZERO);
        orders.filter((key, value) -> isOrder(run, value))
                .join(shipments, (order, shipment) -> pairing.join(order, shipment), window)
                .to(run.output("main"));
        return builder.build();
    }

    private static boolean isOrder(Run run, byte[] value) {
        if (Run.isEndMarker(value)) {
            run.unfinished().countDown();
            return false;
        }
        run.stopwatch().start();
        return true;
    }
}
