package flink;

import common.Pairing;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.streaming.api.functions.co.ProcessJoinFunction;
import org.apache.flink.util.Collector;

/** Writes each match of the interval join. A record is a key and its JSON. */
final class IntervalPairs
        extends ProcessJoinFunction<Tuple2<String, byte[]>, Tuple2<String, byte[]>, Row> {
    private static final long serialVersionUID = 1;
    private static final Pairing PAIRING = Pairing.of("orders", "shipments");

    @Override
    public void processElement(
            Tuple2<String, byte[]> order, Tuple2<String, byte[]> shipment, Context call, Collector<Row> out) {
        out.collect(Row.main(order.f0, PAIRING.join(order.f1, shipment.f1)));
    }
}
