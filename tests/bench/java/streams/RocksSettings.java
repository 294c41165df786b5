package streams;

import java.util.Map;
import org.apache.kafka.streams.state.RocksDBConfigSetter;
import org.rocksdb.BlockBasedTableConfig;
import org.rocksdb.Cache;
import org.rocksdb.LRUCache;
import org.rocksdb.Options;

/** More memory than the defaults give, which already include bloom filters and no compression. */
public final class RocksSettings implements RocksDBConfigSetter {
    private static final Cache BLOCKS = new LRUCache(512L << 20);
    private static final long WRITE_BUFFER_BYTES = 64L << 20;

    @Override
    public void setConfig(String store, Options options, Map<String, Object> config) {
        var table = (BlockBasedTableConfig) options.tableFormatConfig();
        options.setTableFormatConfig(table.setBlockCache(BLOCKS)).setWriteBufferSize(WRITE_BUFFER_BYTES);
    }

    @Override
    public void close(String store, Options options) {
        // The cache is shared, and lasts as long as the process.
    }
}
