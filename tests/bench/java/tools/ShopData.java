package tools;

import common.JsonObject;
import common.OrderRule;
import java.io.IOException;
import java.nio.file.Path;
import java.util.Base64;
import java.util.List;
import java.util.Map;
import java.util.SplittableRandom;

/** A web shop's events. Each method writes about {@code events} of them and returns how many. */
record ShopData(Path folder, long events, SplittableRandom random) {
    static final long START = 1_735_689_600_000L;

    /** Records arrive less than this late, so none is behind the jobs' watermark. */
    private static final int DISORDER_MILLIS = 5_000;

    private static final int MINUTE = 60_000;
    private static final int UPDATES_PER_KEY = 20;
    private static final int BULKY_WRITES_PER_KEY = 4;
    private static final int BULKY_NOTES_BYTES = 197;
    private static final long STRIDE = Integer.MAX_VALUE;
    private static final String[] CITIES = {"Lagos", "Lima", "Lyon", "Osaka", "Perth", "Pune", "Quito", "Tartu"};

    long ordersAndPayments(int millisPerOrder, Map<String, Digest> expected) throws IOException {
        try (var orders = new ArrivalFile(folder, "orders");
                var payments = new ArrivalFile(folder, "payments")) {
            return ordersAndPayments(millisPerOrder, orders, payments, expected);
        }
    }

    /** Orders and payments in one file. */
    long orderEvents(int millisPerOrder, Map<String, Digest> expected) throws IOException {
        try (var both = new ArrivalFile(folder, "events")) {
            return ordersAndPayments(millisPerOrder, both, both, expected);
        }
    }

    /** Nine orders in ten are paid, within 20 minutes. Adds each order's fate to {@code expected}. */
    private long ordersAndPayments(
            int millisPerOrder, ArrivalFile orders, ArrivalFile payments, Map<String, Digest> expected)
            throws IOException {
        var paid = expected.computeIfAbsent("main", absent -> new Digest(null));
        var timedOut = expected.computeIfAbsent("timeout", absent -> new Digest(null));
        long written = 0;
        for (long number = 0; written < events; number++) {
            long now = START + number * millisPerOrder;
            String id = name("ORD-", number);
            orders.add(now, arrival(now), order(id, now));
            written++;
            if (random.nextInt(10) > 0) {
                long at = now + random.nextInt(20 * MINUTE);
                payments.add(now, arrival(at), payment(id, at));
                written++;
                paid.add(outcome(id, "PAID", now, at));
            } else {
                timedOut.add(outcome(id, "TIMEOUT", now, now + OrderRule.TIMEOUT_MILLIS));
            }
        }
        return written;
    }

    /** An order ships in up to two parcels, of which a fifth leave too late to match. */
    long ordersAndShipments() throws IOException {
        try (var orders = new ArrivalFile(folder, "orders");
                var shipments = new ArrivalFile(folder, "shipments")) {
            for (long now = START; orders.lines() + shipments.lines() < events; now += 2) {
                String id = name("ORD-", orders.lines());
                orders.add(now, arrival(now), order(id, now));
                for (int parcels = random.nextInt(3); parcels > 0; parcels--) {
                    long at = now + random.nextInt(5 * MINUTE / 2);
                    var shipment = new JsonObject().put("order_id", id).put("ts", at);
                    shipment.put("parcel", token("PCL-")).put("depot", city());
                    shipments.add(now, arrival(at), shipment.put("grams", random.nextInt(50, 20_000)));
                }
            }
            return orders.lines() + shipments.lines();
        }
    }

    /** Visits of 1 to 15 clicks, up to a minute apart. A user's visits may overlap. */
    long clicks() throws IOException {
        try (var clicks = new ArrivalFile(folder, "clicks")) {
            for (long now = START; clicks.lines() < events; now += 8) {
                String user = name("USR-", random.nextInt(500_000));
                long at = now;
                for (int left = random.nextInt(1, 16); left > 0; left--) {
                    var click = new JsonObject().put("user", user).put("ts", at);
                    click.put("page", name("/product/", random.nextInt(1_000_000))).put("city", city());
                    clicks.add(now, arrival(at), click.put("request", token("")));
                    at += random.nextInt(MINUTE);
                }
            }
            return clicks.lines();
        }
    }

    /** Two tables of customers. Each gets 20 updates a key on average, in random order. */
    long customerUpdates() throws IOException {
        long customers = Math.max(1, events / 2 / UPDATES_PER_KEY);
        try (var profiles = new ArrivalFile(folder, "profiles");
                var balances = new ArrivalFile(folder, "balances")) {
            for (long now = START; profiles.lines() + balances.lines() < events; now += 2) {
                var profile = update(customers, now).put("email", token("") + "@example.com");
                profiles.add(now, arrival(now), profile.put("city", city()).put("tier", random.nextInt(5)));
                var balance = update(customers, now).put("cents", random.nextInt(10_000_000));
                balances.add(now, arrival(now), balance.put("currency", "EUR").put("entry", token("LED-")));
            }
            return profiles.lines() + balances.lines();
        }
    }

    /** The same two tables with records of 256 bytes. Each row is written once, and then thrice on average. */
    long bulkyUpdates() throws IOException {
        long customers = events / 2 / BULKY_WRITES_PER_KEY;
        try (var profiles = new ArrivalFile(folder, "profiles");
                var balances = new ArrivalFile(folder, "balances")) {
            for (long number = 0; number < events / 2; number++) {
                long now = START + 2 * number;
                for (var table : List.of(profiles, balances)) {
                    // A prime stride visits every customer once, and not in the order of their keys.
                    long customer = number < customers ? number * STRIDE % customers : random.nextLong(customers);
                    var row = new JsonObject().put("customer", name("CUS-", customer)).put("ts", now);
                    table.add(now, arrival(now), row.put("notes", noise(BULKY_NOTES_BYTES)));
                }
            }
            return profiles.lines() + balances.lines();
        }
    }

    JsonObject order(String id, long at) {
        return about("CREATE", id, at)
                .put("user_id", random.nextInt(10_000_000))
                .put("sku", name("SKU-", random.nextInt(1_000_000)))
                .put("channel", "app");
    }

    JsonObject payment(String id, long at) {
        return about("PAY", id, at).put("payment_id", token("PAY-")).put("method", "card");
    }

    static byte[] outcome(String id, String status, long createdAt, long at) {
        var row = new JsonObject().put("order_id", id).put("status", status);
        return row.put("created_at", createdAt).put("at", at).toBytes();
    }

    private JsonObject about(String type, String order, long at) {
        var record = new JsonObject().put("type", type).put("order_id", order).put("ts", at);
        return record.put("cents", random.nextInt(100, 100_000)).put("currency", "EUR");
    }

    private JsonObject update(long customers, long at) {
        return new JsonObject().put("customer", name("CUS-", random.nextLong(customers))).put("ts", at);
    }

    private long arrival(long timestamp) {
        return timestamp + random.nextInt(DISORDER_MILLIS);
    }

    private String city() {
        return CITIES[random.nextInt(CITIES.length)];
    }

    /** Text that a store cannot compress much. */
    private String noise(int length) {
        byte[] bytes = new byte[length];
        random.nextBytes(bytes);
        return Base64.getUrlEncoder().encodeToString(bytes).substring(0, length);
    }

    private String token(String prefix) {
        return prefix + Long.toHexString(random.nextLong());
    }

    /** The offset gives every number ten digits. */
    static String name(String prefix, long number) {
        return prefix + (1_000_000_000L + number);
    }
}
