package tools;

import com.fasterxml.jackson.databind.JsonNode;
import common.Requests;
import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.SplittableRandom;

/** The driver's work that touches every record: making input, moving it and checking output. */
public final class Main {
    private static final long SEED = 1;

    private Main() {}

    public static void main(String[] arguments) {
        Requests.serve(Main::answer);
    }

    private static Object answer(JsonNode request) throws Exception {
        switch (request.get("do").asText()) {
            case "generate":
                return generate(request.get("shape").asText(), folder(request), request.get("events").asLong());
            case "digest-folder":
                return new OutputFolder(folder(request), request.get("upsert_key").textValue()).digest();
            case "digest-topics":
                return topics(request).digest(names(request));
            case "latency":
                return latency(request).measure();
            case "delays":
                return latency(request).timeline();
            case "open-orders":
                new Till(topics(request)).open(request.get("count").asInt());
                return null;
            case "pay":
                new Till(topics(request)).pay(request.get("first").asInt(), request.get("count").asInt());
                return null;
            case "await-paid":
                new Till(topics(request)).awaitPaid(request.get("count").asInt());
                return null;
            case "repeat":
                topics(request).repeat("in", texts(request.get("records")), request.get("count").asInt());
                return null;
            case "create":
                topics(request).create(names(request));
                return null;
            case "load":
                topics(request).load(folder(request), names(request), request.get("marks_end").asBoolean());
                return null;
            case "delete":
                topics(request).delete();
                return null;
            default:
                throw new IllegalArgumentException("unknown request " + request);
        }
    }

    private static Object generate(String shape, Path folder, long events) throws IOException {
        var shop = new ShopData(folder, events, new SplittableRandom(SEED));
        var expected = new HashMap<String, Digest>();
        long written = switch (shape) {
            case "payments" -> shop.ordersAndPayments(2, expected);
            case "sparse-payments" -> shop.ordersAndPayments(20, expected);
            case "order-events" -> shop.orderEvents(2, expected);
            case "shipments" -> shop.ordersAndShipments();
            case "clicks" -> shop.clicks();
            case "updates" -> shop.customerUpdates();
            case "bulky-updates" -> shop.bulkyUpdates();
            case "changes" -> new ChangeData(folder, shop.random())
                    .write(events, expected.computeIfAbsent("main", absent -> new Digest(null)));
            default -> throw new IllegalArgumentException("unknown shape " + shape);
        };
        return Map.of("events", written, "expected", Digest.describe(expected));
    }

    private static Path folder(JsonNode request) {
        return Path.of(request.get("folder").asText());
    }

    private static Latency latency(JsonNode request) {
        return new Latency(topics(request), request.get("rate").asDouble(), request.get("seconds").asDouble());
    }

    private static Topics topics(JsonNode request) {
        return new Topics(
                request.get("servers").asText(), request.get("prefix").asText(), request.get("partitions").asInt());
    }

    private static List<String> names(JsonNode request) {
        return texts(request.get("names"));
    }

    private static List<String> texts(JsonNode array) {
        var texts = new ArrayList<String>();
        array.forEach(text -> texts.add(text.asText()));
        return texts;
    }
}
