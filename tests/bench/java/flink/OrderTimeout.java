package flink;

import common.OrderRule;
import java.io.IOException;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.util.Collector;

/** {@link OrderRule} on Flink's keyed state and timers. A record is an order's id and a kind. */
final class OrderTimeout extends KeyedProcessFunction<String, Tuple2<String, Byte>, Row>
        implements OrderRule.Order {
    static final TypeInformation<Tuple2<String, Byte>> RECORD = Types.TUPLE(Types.STRING, Types.BYTE);

    private static final long serialVersionUID = 1;

    private transient ValueState<Long> state;
    private transient Context call;
    private transient Collector<Row> out;

    @Override
    public void open(OpenContext context) {
        state = getRuntimeContext().getState(new ValueStateDescriptor<>("order", Types.LONG));
    }

    @Override
    public void processElement(Tuple2<String, Byte> record, Context call, Collector<Row> out)
            throws IOException {
        this.call = call;
        this.out = out;
        OrderRule.onRecord(this, record.f1, call.timestamp());
    }

    @Override
    public void onTimer(long at, OnTimerContext call, Collector<Row> out) throws IOException {
        this.call = call;
        this.out = out;
        OrderRule.onTimer(this);
    }

    @Override
    public String id() {
        return call.getCurrentKey();
    }

    @Override
    public Long load() throws IOException {
        return state.value();
    }

    @Override
    public void store(Long value) throws IOException {
        if (value == null) {
            state.clear();
        } else {
            state.update(value);
        }
    }

    @Override
    public void setTimer(long at) {
        call.timerService().registerEventTimeTimer(at);
    }

    @Override
    public void cancelTimer(long at) {
        call.timerService().deleteEventTimeTimer(at);
    }

    @Override
    public void emit(String output, byte[] json) {
        out.collect(Row.of(output, id(), json));
    }
}
