package common;

/** The orders that are live at a swap or a restart. Millions of them fit within one timeout. */
public final class LiveOrders {
    private static final String PREFIX = "ORD-";
    private static final long START = 1_735_689_600_000L;
    private static final int PER_MILLI = 10;

    private LiveOrders() {}

    public static String id(long number) {
        return PREFIX + number;
    }

    public static int number(String id) {
        return Integer.parseInt(id, PREFIX.length(), id.length(), 10);
    }

    /** When the order is created, and paid. */
    public static long time(String id) {
        return START + number(id) / PER_MILLI;
    }
}
