package flink;

import common.Event;
import common.Layout;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.connector.sink2.Sink;
import org.apache.flink.streaming.api.datastream.DataStreamSource;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/** Where a job reads and writes. Both ends are exactly-once. */
interface Connectors {
    DataStreamSource<Event> source(
            StreamExecutionEnvironment env, Layout layout, WatermarkStrategy<Event> watermarks);

    Sink<Row> sink();
}
