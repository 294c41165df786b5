package flink;

import com.fasterxml.jackson.core.JsonParser;
import common.Event;
import common.Layout;
import java.io.IOException;
import java.io.InputStream;
import java.util.Arrays;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.file.src.reader.SimpleStreamFormat;
import org.apache.flink.connector.file.src.reader.StreamFormat;
import org.apache.flink.core.fs.FSDataInputStream;

/** Reads JSON Lines with one parser per block of whole lines, and no string per line. */
final class JsonLinesFormat extends SimpleStreamFormat<Event> {
    private static final long serialVersionUID = 1;
    private static final int BLOCK_BYTES = 256 * 1024;

    private final Layout layout;

    JsonLinesFormat(Layout layout) {
        this.layout = layout;
    }

    @Override
    public StreamFormat.Reader<Event> createReader(Configuration config, FSDataInputStream in) {
        StartLine.cross();
        return new BlockReader(layout, in);
    }

    @Override
    public TypeInformation<Event> getProducedType() {
        return TypeInformation.of(Event.class);
    }

    private static final class BlockReader implements StreamFormat.Reader<Event> {
        private final Layout layout;
        private final InputStream in;
        private final byte[] block = new byte[BLOCK_BYTES];
        private int filled;
        private int endOfLines;
        private JsonParser parser;

        BlockReader(Layout layout, InputStream in) {
            this.layout = layout;
            this.in = in;
        }

        @Override
        public Event read() throws IOException {
            while (parser == null || parser.nextToken() == null) {
                if (!nextBlock()) {
                    return null;
                }
            }
            if (!layout.keepsJson()) {
                return layout.parseMembers(parser);
            }
            int openingBrace = offset() - 1;
            Event event = layout.parseMembers(parser);
            event.json = Arrays.copyOfRange(block, openingBrace, offset());
            return event;
        }

        @Override
        public void close() throws IOException {
            in.close();
        }

        private int offset() {
            return (int) parser.currentLocation().getByteOffset();
        }

        private boolean nextBlock() throws IOException {
            int rest = filled - endOfLines;
            System.arraycopy(block, endOfLines, block, 0, rest);
            filled = rest + in.readNBytes(block, rest, block.length - rest);
            endOfLines = filled;
            while (endOfLines > 0 && block[endOfLines - 1] != '\n') {
                endOfLines--;
            }
            parser = Layout.JSON.createParser(block, 0, endOfLines);
            return endOfLines > 0;
        }
    }
}
