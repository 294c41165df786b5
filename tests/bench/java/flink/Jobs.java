package flink;

import common.Event;
import common.Layout;
import common.OrderRule;
import java.time.Duration;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.MapFunction;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.api.java.tuple.Tuple3;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.datastream.KeyedStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.windowing.assigners.TumblingEventTimeWindows;

/**
 * The files of tests/bench/jobs as DataStream jobs. Records are cut down to tuples before the
 * shuffle. One input may lead another by {@code drift} of event time.
 */
record Jobs(StreamExecutionEnvironment env, Connectors connectors, Duration drift) {
    private static final Duration OUT_OF_ORDER = Duration.ofSeconds(5);
    private static final Duration ALIGNMENT_INTERVAL = Duration.ofMillis(50);
    private static final Duration NEXMARK_WINDOW = Duration.ofSeconds(10);
    private static final long NEXMARK_CATEGORY = 10;
    private static final TypeInformation<?> BYTES = Types.PRIMITIVE_ARRAY(Types.BYTE);

    void define(String name) {
        DataStream<Row> rows =
                switch (name) {
                    case "order-timeout" -> orderTimeout();
                    case "sessionize" -> sessionize();
                    case "interval-join" -> intervalJoin();
                    case "latest" -> latest();
                    case "nexmark-q8" -> nexmarkQ8();
                    case "nexmark-q11" -> nexmarkQ11();
                    case "nexmark-q20" -> nexmarkQ20();
                    default -> throw new IllegalArgumentException("no job " + name);
                };
        rows.sinkTo(connectors.sink());
    }

    private DataStream<Row> orderTimeout() {
        return orderRecords("orders")
                .union(orderRecords("payments"))
                .keyBy(record -> record.f0, Types.STRING)
                .process(new OrderTimeout());
    }

    private DataStream<Tuple2<String, Byte>> orderRecords(String input) {
        var events = aligned(Layout.of(input, "order_id", "ts").withDetail("type"));
        return project(events, event -> Tuple2.of(event.key, OrderRule.kind(event.text)), OrderTimeout.RECORD);
    }

    private DataStream<Row> sessionize() {
        var clicks = timed(Layout.of("clicks", "user", "ts"));
        return Sessions.of(project(clicks, click -> click.key, Types.STRING), Duration.ofMinutes(2));
    }

    private DataStream<Row> intervalJoin() {
        return whole("orders", "order_id")
                .intervalJoin(whole("shipments", "order_id"))
                .between(Duration.ZERO, Duration.ofMinutes(2))
                .process(new IntervalPairs());
    }

    private DataStream<Row> latest() {
        return whole("profiles", "customer").connect(whole("balances", "customer")).process(new LatestJoin());
    }

    private KeyedStream<Tuple2<String, byte[]>, String> whole(String input, String key) {
        var events = aligned(Layout.of(input, key, "ts").keepingJson());
        return project(events, event -> Tuple2.of(event.key, event.json), Types.TUPLE(Types.STRING, BYTES))
                .keyBy(record -> record.f0, Types.STRING);
    }

    private DataStream<Row> nexmarkQ8() {
        var persons = aligned(Layout.of("person", "id", "dateTime").withDetail("name"));
        var auctions = aligned(Layout.of("auction", "seller", "dateTime").withDetail("reserve"));
        MapFunction<Event, Tuple3<Long, String, Long>> cut = event -> Tuple3.of(event.id, event.text, event.number);
        return project(persons, cut, NewSellers.RECORD)
                .union(project(auctions, cut, NewSellers.RECORD))
                .keyBy(record -> record.f0, Types.LONG)
                .window(TumblingEventTimeWindows.of(NEXMARK_WINDOW))
                .process(new NewSellers());
    }

    private DataStream<Row> nexmarkQ11() {
        var bids = timed(Layout.of("bid", "bidder", "dateTime"));
        return Sessions.of(project(bids, bid -> bid.id, Types.LONG), NEXMARK_WINDOW);
    }

    private DataStream<Row> nexmarkQ20() {
        var bids = untimed(Layout.of("bid", "auction", "dateTime").keepingJson());
        var auctions = untimed(Layout.of("auction", "id", "dateTime").withDetail("category").keepingJson());
        // Below the join, where Flink's SQL planner puts it.
        var wanted = auctions.filter(auction -> auction.number == NEXMARK_CATEGORY);
        return byId(bids).connect(byId(wanted.setParallelism(auctions.getParallelism()))).process(new RegularJoin());
    }

    private static KeyedStream<Tuple2<Long, byte[]>, Long> byId(DataStream<Event> events) {
        return project(events, event -> Tuple2.of(event.id, event.json), Types.TUPLE(Types.LONG, BYTES))
                .keyBy(record -> record.f0, Types.LONG);
    }

    private DataStream<Event> untimed(Layout layout) {
        return connectors.source(env, layout, WatermarkStrategy.noWatermarks());
    }

    private DataStream<Event> timed(Layout layout) {
        return connectors.source(env, layout, watermarks());
    }

    private DataStream<Event> aligned(Layout layout) {
        return connectors.source(env, layout, watermarks().withWatermarkAlignment("all", drift, ALIGNMENT_INTERVAL));
    }

    private static WatermarkStrategy<Event> watermarks() {
        return WatermarkStrategy.<Event>forBoundedOutOfOrderness(OUT_OF_ORDER)
                .withTimestampAssigner((event, recordTimestamp) -> event.timestamp);
    }

    /** The source's own parallelism keeps the map chained to it. */
    private static <T> DataStream<T> project(
            DataStream<Event> events, MapFunction<Event, T> cut, TypeInformation<T> type) {
        return events.map(cut, type).setParallelism(events.getParallelism());
    }
}
