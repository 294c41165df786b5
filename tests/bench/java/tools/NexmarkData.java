package tools;

import common.JsonObject;
import java.io.IOException;
import java.nio.file.Path;
import java.util.Set;
import java.util.SplittableRandom;

/**
 * An auction site after Nexmark's model: 10,000 events a second, in order, of which 2% are persons,
 * 6% auctions and 92% bids, with hot sellers, auctions and bidders.
 */
record NexmarkData(Path folder, long events, SplittableRandom random) {
    private static final int EVENTS_PER_MILLI = 10;
    private static final int ROUND = 50;
    private static final int AUCTIONS_PER_ROUND = 3;
    private static final int ACTIVE_PERSONS = 1_000;
    private static final int OPEN_AUCTIONS = 100;

    /** The hot id moves on after this many. */
    private static final int HOT_STRIDE = 100;

    /** A record may name an id that is this far from existing yet. */
    private static final int LEAD = 10;

    /** Writes only the inputs that a query reads, and counts only those. */
    long write(Set<String> inputs) throws IOException {
        try (var persons = new ArrivalFile(folder, "person");
                var auctions = new ArrivalFile(folder, "auction");
                var bids = new ArrivalFile(folder, "bid")) {
            long written = 0;
            for (long event = 0; written < events; event++) {
                long now = ShopData.START + event / EVENTS_PER_MILLI;
                long place = event % ROUND;
                long person = event / ROUND;
                long auction = person * AUCTIONS_PER_ROUND + Math.min(place, AUCTIONS_PER_ROUND);
                String input = place == 0 ? "person" : place <= AUCTIONS_PER_ROUND ? "auction" : "bid";
                if (inputs.contains(input)) {
                    switch (input) {
                        case "person" -> persons.add(now, now, person(person, now));
                        case "auction" -> auctions.add(now, now, auction(auction, person, now));
                        default -> bids.add(now, now, bid(auction, person, now));
                    }
                    written++;
                }
            }
            return written;
        }
    }

    private JsonObject person(long id, long now) {
        return new JsonObject()
                .put("id", id)
                .put("name", letters(6) + " " + letters(7))
                .put("emailAddress", letters(7) + "@example.com")
                .put("creditCard", letters(19))
                .put("city", letters(9))
                .put("state", letters(2))
                .put("dateTime", now)
                .put("extra", letters(120));
    }

    private JsonObject auction(long id, long newestPerson, long now) {
        long initialBid = price();
        return new JsonObject()
                .put("id", id)
                .put("itemName", letters(12))
                .put("description", letters(50))
                .put("initialBid", initialBid)
                .put("reserve", initialBid + price())
                .put("dateTime", now)
                .put("expires", now + random.nextInt(1, 350))
                .put("seller", pick(newestPerson, ACTIVE_PERSONS, 0.75))
                .put("category", random.nextInt(10, 15))
                .put("extra", letters(390));
    }

    private JsonObject bid(long newestAuction, long newestPerson, long now) {
        return new JsonObject()
                .put("auction", pick(newestAuction, OPEN_AUCTIONS, 0.5))
                .put("bidder", pick(newestPerson, ACTIVE_PERSONS, 0.75))
                .put("price", price())
                .put("channel", letters(7))
                .put("url", "https://example.com/" + letters(30))
                .put("dateTime", now)
                .put("extra", letters(60));
    }

    private long pick(long newest, int recent, double hotShare) {
        if (random.nextDouble() < hotShare) {
            return newest - newest % HOT_STRIDE;
        }
        return random.nextLong(Math.max(0, newest - recent), newest + LEAD);
    }

    private long price() {
        return Math.round(StrictMath.pow(10, random.nextDouble(2, 8)));
    }

    private String letters(int count) {
        char[] text = new char[count];
        for (int i = 0; i < count; i++) {
            text[i] = (char) random.nextInt('a', 'z' + 1);
        }
        return new String(text);
    }
}
