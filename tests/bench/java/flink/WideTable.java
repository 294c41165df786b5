package flink;

import common.JsonObject;
import java.util.Map;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.table.api.Schema;
import org.apache.flink.table.api.bridge.java.StreamTableEnvironment;
import org.apache.flink.table.connector.ChangelogMode;
import org.apache.flink.types.RowKind;

/** jobs/wide-table.toml in Flink SQL: four change streams in, and upserts by `line_id` out. */
final class WideTable {
    static final String NAME = "wide-table";

    private static final Map<String, String> COLUMNS =
            Map.of(
                    "order_lines", "order_id BIGINT, product_id BIGINT, quantity INT",
                    "orders", "customer_id BIGINT, status STRING",
                    "customers", "name STRING",
                    "products", "name STRING");
    private static final String SOURCE =
            """
            CREATE TABLE %1$s (id BIGINT, %2$s, PRIMARY KEY (id) NOT ENFORCED)
            WITH ('connector' = 'filesystem', 'path' = '%3$s/%1$s.jsonl', 'format' = 'debezium-json')
            """;
    private static final String QUERY =
            """
            SELECT l.id AS line_id, l.quantity, o.id AS order_id, o.status, c.name AS customer, p.name AS product
            FROM order_lines l
            JOIN orders o ON l.order_id = o.id
            LEFT JOIN customers c ON o.customer_id = c.id
            LEFT JOIN products p ON l.product_id = p.id
            """;

    private WideTable() {}

    static DataStream<Row> of(StreamExecutionEnvironment env, String folder) {
        var tables = StreamTableEnvironment.create(env);
        COLUMNS.forEach((table, columns) -> tables.executeSql(SOURCE.formatted(table, columns, folder)));
        var keyed = Schema.newBuilder().primaryKey("line_id").build();
        return tables.toChangelogStream(tables.sqlQuery(QUERY), keyed, ChangelogMode.upsert())
                .map(change -> Row.main(null, line(change).toBytes()), TypeInformation.of(Row.class));
    }

    /** As Mortise writes a keyed output to a file. */
    private static JsonObject line(org.apache.flink.types.Row change) {
        var row = new JsonObject().put("line_id", change.<Long>getFieldAs(0));
        if (change.getKind() == RowKind.DELETE) {
            return new JsonObject().put("mortise-retract", new JsonObject().put("key", row.toString()));
        }
        return row.put("quantity", change.<Integer>getFieldAs(1))
                .put("order_id", change.<Long>getFieldAs(2))
                .put("status", change.<String>getFieldAs(3))
                .put("customer", change.<String>getFieldAs(4))
                .put("product", change.<String>getFieldAs(5));
    }
}
