package flink;

import common.Pairing;
import java.io.IOException;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.api.java.tuple.Tuple4;
import org.apache.flink.streaming.api.functions.co.KeyedCoProcessFunction;
import org.apache.flink.util.Collector;

/** The wide table. Each side's newest time and record share one value: a record costs one lookup. */
final class LatestJoin
        extends KeyedCoProcessFunction<String, Tuple2<String, byte[]>, Tuple2<String, byte[]>, Row> {
    private static final long serialVersionUID = 1;
    private static final Pairing PAIRING = Pairing.of("profiles", "balances");
    private static final byte[] ABSENT = {};
    private static final int LEFT = 0;
    private static final int RIGHT = 2;

    private transient ValueState<Tuple4<Long, byte[], Long, byte[]>> state;

    @Override
    public void open(OpenContext context) {
        var bytes = Types.PRIMITIVE_ARRAY(Types.BYTE);
        TypeInformation<Tuple4<Long, byte[], Long, byte[]>> type =
                Types.TUPLE(Types.LONG, bytes, Types.LONG, bytes);
        state = getRuntimeContext().getState(new ValueStateDescriptor<>("sides", type));
    }

    @Override
    public void processElement1(Tuple2<String, byte[]> record, Context call, Collector<Row> out)
            throws IOException {
        update(LEFT, record, call.timestamp(), out);
    }

    @Override
    public void processElement2(Tuple2<String, byte[]> record, Context call, Collector<Row> out)
            throws IOException {
        update(RIGHT, record, call.timestamp(), out);
    }

    private void update(int side, Tuple2<String, byte[]> record, Long at, Collector<Row> out)
            throws IOException {
        var sides = state.value();
        if (sides == null) {
            sides = Tuple4.of(Long.MIN_VALUE, ABSENT, Long.MIN_VALUE, ABSENT);
        }
        if (at < sides.<Long>getField(side)) {
            return;
        }
        sides.setField(at, side);
        sides.setField(record.f1, side + 1);
        state.update(sides);
        if (sides.f1.length > 0 && sides.f3.length > 0) {
            out.collect(Row.main(record.f0, PAIRING.join(sides.f1, sides.f3)));
        }
    }
}
