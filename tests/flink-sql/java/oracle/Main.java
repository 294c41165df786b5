package oracle;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.OutputStream;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.stream.Collectors;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.ObjectMapper;
import org.apache.flink.table.api.Table;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.table.catalog.Column;

/**
 * Runs queries in Flink. Each line of input asks for one job, and is answered by a line with null or the error.
 * The changes of query number N go to the folder OUT/N.
 */
public final class Main {
    private Main() {}

    public static void main(String[] arguments) throws Exception {
        // Flink prints the code that it has generated and cannot compile.
        PrintStream answers = System.out;
        System.setOut(new PrintStream(OutputStream.nullOutputStream()));
        var json = new ObjectMapper();
        var requests = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line = requests.readLine(); line != null; line = requests.readLine()) {
            String error = null;
            try {
                run(json.readTree(line));
            } catch (Exception | AssertionError failure) {
                error = rootCause(failure).toString();
            }
            answers.println(json.writeValueAsString(error));
        }
    }

    private static Throwable rootCause(Throwable failure) {
        return failure.getCause() == null ? failure : rootCause(failure.getCause());
    }

    private static void run(JsonNode request) throws Exception {
        var config = new Configuration();
        config.setString("parallelism.default", "1");
        config.setString("table.local-time-zone", request.get("zone").asText());
        var tables = TableEnvironment.create(config);
        request.get("setup").forEach(statement -> tables.executeSql(statement.asText()));
        var inserts = tables.createStatementSet();
        for (int number = 0; number < request.get("queries").size(); number++) {
            Table query = tables.sqlQuery(request.get("queries").get(number).asText());
            String columns =
                    query.getResolvedSchema().getColumns().stream().map(Main::declare).collect(Collectors.joining(","));
            String sink =
                    "CREATE TABLE sink%d (%s) WITH ('connector' = 'filesystem', 'path' = '%s/%d', 'format' = '%s')";
            tables.executeSql(sink.formatted(number, columns, request.get("out").asText(), number, "debezium-json"));
            inserts.add(query.insertInto("sink" + number));
        }
        inserts.execute().await();
    }

    /** Without a length, to which the sink would pad or trim, and without NOT NULL, which it would enforce. */
    private static String declare(Column column) {
        String type = column.getDataType().getLogicalType().asSerializableString();
        String plain = type.replaceAll("(VAR)?CHAR\\(\\d+\\)", "STRING").replace(" NOT NULL", "");
        return "`" + column.getName() + "` " + plain;
    }
}
