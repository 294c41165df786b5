package tools;

import common.JsonObject;
import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.SplittableRandom;

/** The changes of a shop's four tables as Debezium writes them, with the before-images that Flink needs. */
final class ChangeData {
    private static final int EVENTS_PER_CUSTOMER = 40;
    private static final int EVENTS_PER_PRODUCT = 200;
    /** Orders and lines change only while they are among this many newest. */
    private static final int RECENT = 20_000;
    private static final String[] STATUSES = {"PAID", "PACKED", "SHIPPED"};

    private interface Row {
        JsonObject json();
    }

    private record Named(int id, String name) implements Row {
        @Override
        public JsonObject json() {
            return new JsonObject().put("id", id).put("name", name);
        }
    }

    private record Order(int id, int customer, String status) implements Row {
        @Override
        public JsonObject json() {
            return new JsonObject().put("id", id).put("customer_id", customer).put("status", status);
        }
    }

    private record Line(int id, int order, int product, int quantity) implements Row {
        @Override
        public JsonObject json() {
            var row = new JsonObject().put("id", id).put("order_id", order);
            return row.put("product_id", product).put("quantity", quantity);
        }
    }

    /** A row's id is its index, and a deleted row is null. */
    private final class Table<R extends Row> implements AutoCloseable {
        private final List<R> rows = new ArrayList<>();
        private final ArrivalFile file;

        Table(String name) throws IOException {
            file = new ArrivalFile(folder, name);
        }

        void insert(String operation, R row) throws IOException {
            rows.add(row);
            log(operation, null, row);
        }

        void replace(int id, R row) throws IOException {
            log(row == null ? "d" : "u", rows.set(id, row), row);
        }

        int any() {
            return random.nextInt(rows.size());
        }

        R recent() {
            return rows.get(random.nextInt(Math.max(0, rows.size() - RECENT), rows.size()));
        }

        @Override
        public void close() throws IOException {
            file.close();
        }

        private void log(String operation, R before, R after) throws IOException {
            long now = ShopData.START + written++;
            var change = new JsonObject().put("op", operation);
            change.put("before", before == null ? null : before.json());
            change.put("after", after == null ? null : after.json());
            file.add(now, now, change.put("source", new JsonObject().put("ts_ms", now)));
        }
    }

    private final Path folder;
    private final SplittableRandom random;
    private long written;

    ChangeData(Path folder, SplittableRandom random) {
        this.folder = folder;
        this.random = random;
    }

    /** Writes about {@code events} changes and returns how many. Adds the final wide table to {@code expected}. */
    long write(long events, Digest expected) throws IOException {
        try (var customers = new Table<Named>("customers");
                var products = new Table<Named>("products");
                var orders = new Table<Order>("orders");
                var lines = new Table<Line>("order_lines")) {
            snapshot(customers, events / EVENTS_PER_CUSTOMER);
            snapshot(products, events / EVENTS_PER_PRODUCT);
            while (written < events) {
                var order = new Order(orders.rows.size(), customers.any(), "NEW");
                orders.insert("c", order);
                for (int left = random.nextInt(1, 5); left > 0; left--) {
                    lines.insert("c", new Line(lines.rows.size(), order.id, products.any(), random.nextInt(1, 10)));
                }
                changeOrder(orders, customers);
                changeLine(lines, orders);
                rename(customers, 0.05);
                rename(products, 0.005);
            }
            for (Line line : lines.rows) {
                if (line != null) {
                    Order order = orders.rows.get(line.order);
                    var row = new JsonObject().put("line_id", line.id).put("quantity", line.quantity);
                    row.put("order_id", order.id).put("status", order.status);
                    row.put("customer", customers.rows.get(order.customer).name);
                    expected.add(row.put("product", products.rows.get(line.product).name).toBytes());
                }
            }
        }
        return written;
    }

    private void snapshot(Table<Named> table, long rows) throws IOException {
        for (int id = 0; id < rows; id++) {
            table.insert("r", named(id));
        }
    }

    /** One change in fifty also gives the order to another customer. */
    private void changeOrder(Table<Order> orders, Table<Named> customers) throws IOException {
        Order order = orders.recent();
        int customer = random.nextInt(50) == 0 ? customers.any() : order.customer;
        orders.replace(order.id, new Order(order.id, customer, STATUSES[random.nextInt(STATUSES.length)]));
    }

    /** Deletes a line, moves it to another order, changes its quantity, or more often does nothing. */
    private void changeLine(Table<Line> lines, Table<Order> orders) throws IOException {
        Line line = lines.recent();
        int percent = random.nextInt(100);
        if (line == null || percent >= 40) {
            return;
        }
        int order = percent < 10 ? orders.recent().id : line.order;
        lines.replace(line.id, percent < 5 ? null : new Line(line.id, order, line.product, line.quantity + 1));
    }

    private void rename(Table<Named> table, double chance) throws IOException {
        if (random.nextDouble() < chance) {
            int id = table.any();
            table.replace(id, named(id));
        }
    }

    private Named named(int id) {
        return new Named(id, Long.toHexString(random.nextLong()));
    }
}
