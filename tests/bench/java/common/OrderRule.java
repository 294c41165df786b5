package common;

import java.io.IOException;
import java.time.Duration;

/** The order-timeout rule, for both peers. An order's state is one long: a time and a phase. */
public final class OrderRule {
    public static final long TIMEOUT_MILLIS = Duration.ofMinutes(30).toMillis();

    // A record's kind. As a phase, CREATE means open, and PAY or CANCEL that such a record is held.
    public static final byte CREATE = 0;
    public static final byte PAY = 1;
    public static final byte CANCEL = 2;
    private static final byte SETTLED = 3;
    private static final int PHASES = 4;

    private OrderRule() {}

    /** The current order, as an engine keeps it. */
    public interface Order {
        String id();

        Long load() throws IOException;

        /** Null forgets the order. */
        void store(Long state) throws IOException;

        void setTimer(long at);

        void cancelTimer(long at);

        void emit(String output, byte[] json);
    }

    public static byte kind(String type) {
        return switch (type) {
            case "CREATE" -> CREATE;
            case "PAY" -> PAY;
            case "CANCEL" -> CANCEL;
            default -> throw new IllegalArgumentException("unknown type " + type);
        };
    }

    public static void onRecord(Order order, byte kind, long at) throws IOException {
        Long state = order.load();
        if (state == null) {
            order.store(at * PHASES + kind);
            order.setTimer(at + TIMEOUT_MILLIS);
            return;
        }
        long since = Math.floorDiv(state, PHASES);
        int phase = Math.floorMod(state, PHASES);
        if (kind == CREATE) {
            if (phase == PAY || phase == CANCEL) {
                order.cancelTimer(since + TIMEOUT_MILLIS);
                order.setTimer(at + TIMEOUT_MILLIS);
                order.store(at * PHASES + close(order, at, phase, since));
            }
        } else if (phase == CREATE) {
            order.store(since * PHASES + close(order, since, kind, at));
        } else {
            unmatched(order, kind, at);
        }
    }

    public static void onTimer(Order order) throws IOException {
        long state = order.load();
        long since = Math.floorDiv(state, PHASES);
        int phase = Math.floorMod(state, PHASES);
        if (phase == CREATE) {
            order.emit("timeout", outcome(order, "TIMEOUT", since, since + TIMEOUT_MILLIS));
        } else if (phase != SETTLED) {
            unmatched(order, phase, since);
        }
        order.store(null);
    }

    /** Applies a PAY or CANCEL to an open order, and returns the order's new phase. */
    private static byte close(Order order, long createdAt, int kind, long at) {
        if (at > createdAt + TIMEOUT_MILLIS) {
            unmatched(order, kind, at);
            return CREATE;
        }
        order.emit("main", outcome(order, kind == PAY ? "PAID" : "CANCELLED", createdAt, at));
        return SETTLED;
    }

    private static byte[] outcome(Order order, String status, long createdAt, long at) {
        return about(order).put("status", status).put("created_at", createdAt).put("at", at).toBytes();
    }

    private static void unmatched(Order order, int kind, long at) {
        String type = kind == PAY ? "PAY" : "CANCEL";
        order.emit("unmatched", about(order).put("type", type).put("at", at).toBytes());
    }

    private static JsonObject about(Order order) {
        return new JsonObject().put("order_id", order.id());
    }
}
