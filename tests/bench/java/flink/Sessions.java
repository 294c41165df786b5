package flink;

import common.JsonObject;
import java.time.Duration;
import org.apache.flink.api.common.functions.AggregateFunction;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.functions.windowing.ProcessWindowFunction;
import org.apache.flink.streaming.api.windowing.assigners.EventTimeSessionWindows;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;
import org.apache.flink.util.Collector;

/** Session windows over a stream of bare keys, counted incrementally: a session's state is one long. */
final class Sessions {
    private Sessions() {}

    static <K> DataStream<Row> of(DataStream<K> keys, Duration gap) {
        return keys.keyBy(key -> key, keys.getType())
                .window(EventTimeSessionWindows.withGap(gap))
                .aggregate(new Count<K>(), new Describe<K>(gap.toMillis()));
    }

    private static final class Count<K> implements AggregateFunction<K, Long, Long> {
        private static final long serialVersionUID = 1;

        @Override
        public Long createAccumulator() {
            return 0L;
        }

        @Override
        public Long add(K key, Long count) {
            return count + 1;
        }

        @Override
        public Long merge(Long first, Long second) {
            return first + second;
        }

        @Override
        public Long getResult(Long count) {
            return count;
        }
    }

    private static final class Describe<K> extends ProcessWindowFunction<Long, Row, K, TimeWindow> {
        private static final long serialVersionUID = 1;

        private final long gapMillis;

        Describe(long gapMillis) {
            this.gapMillis = gapMillis;
        }

        @Override
        public void process(K key, Context context, Iterable<Long> count, Collector<Row> out) {
            String name = key.toString();
            var session =
                    new JsonObject()
                            .put("key", name)
                            .put("start", context.window().getStart())
                            .put("end", context.window().getEnd() - gapMillis)
                            .put("count", count.iterator().next());
            out.collect(Row.main(name, session.toBytes()));
        }
    }
}
