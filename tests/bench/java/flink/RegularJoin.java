package flink;

import common.Pairing;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.state.ListState;
import org.apache.flink.api.common.state.ListStateDescriptor;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.streaming.api.functions.co.KeyedCoProcessFunction;
import org.apache.flink.util.Collector;

/** Nexmark q20's unbounded join. Both sides are lists, to which RocksDB appends without reading. */
final class RegularJoin
        extends KeyedCoProcessFunction<Long, Tuple2<Long, byte[]>, Tuple2<Long, byte[]>, Row> {
    private static final long serialVersionUID = 1;
    private static final Pairing PAIRING = Pairing.of("bid", "auction");

    private transient ListState<byte[]> bids;
    private transient ListState<byte[]> auctions;

    @Override
    public void open(OpenContext context) {
        bids = getRuntimeContext().getListState(new ListStateDescriptor<>("bids", byte[].class));
        auctions = getRuntimeContext().getListState(new ListStateDescriptor<>("auctions", byte[].class));
    }

    @Override
    public void processElement1(Tuple2<Long, byte[]> bid, Context call, Collector<Row> out)
            throws Exception {
        bids.add(bid.f1);
        for (byte[] auction : auctions.get()) {
            out.collect(Row.main(null, PAIRING.join(bid.f1, auction)));
        }
    }

    @Override
    public void processElement2(Tuple2<Long, byte[]> auction, Context call, Collector<Row> out)
            throws Exception {
        auctions.add(auction.f1);
        for (byte[] bid : bids.get()) {
            out.collect(Row.main(null, PAIRING.join(bid, auction.f1)));
        }
    }
}
