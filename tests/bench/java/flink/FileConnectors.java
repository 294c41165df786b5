package flink;

import common.Event;
import common.Layout;
import java.io.BufferedOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.serialization.BulkWriter;
import org.apache.flink.api.connector.sink2.Sink;
import org.apache.flink.connector.file.sink.FileSink;
import org.apache.flink.connector.file.src.FileSource;
import org.apache.flink.core.fs.Path;
import org.apache.flink.streaming.api.datastream.DataStreamSource;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.sink.filesystem.bucketassigners.BasePathBucketAssigner;

/** Reads DATA/INPUT.jsonl and writes part files under OUT/OUTPUT. */
record FileConnectors(String data, String out) implements Connectors {
    private static final int WRITE_BUFFER_BYTES = 64 * 1024;

    @Override
    public DataStreamSource<Event> source(
            StreamExecutionEnvironment env, Layout layout, WatermarkStrategy<Event> watermarks) {
        var file = new Path(data, layout.input() + ".jsonl");
        var source = FileSource.forRecordStreamFormat(new JsonLinesFormat(layout), file).build();
        // A file is one ordered partition, so it cannot be split between readers.
        return env.fromSource(source, watermarks, layout.input()).setParallelism(1);
    }

    @Override
    public Sink<Row> sink() {
        BulkWriter.Factory<Row> lines =
                file -> new LineWriter(new BufferedOutputStream(file, WRITE_BUFFER_BYTES));
        return FileSink.forBulkFormat(new Path(out), lines).withBucketAssigner(new ByOutput()).build();
    }

    private static final class ByOutput extends BasePathBucketAssigner<Row> {
        private static final long serialVersionUID = 1;

        @Override
        public String getBucketId(Row row, Context context) {
            return row.output;
        }
    }

    private record LineWriter(OutputStream out) implements BulkWriter<Row> {
        @Override
        public void addElement(Row row) throws IOException {
            out.write(row.json);
            out.write('\n');
        }

        @Override
        public void flush() throws IOException {
            out.flush();
        }

        @Override
        public void finish() throws IOException {
            out.flush();
        }
    }
}
