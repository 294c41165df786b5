package common;

/** The parts of an input record that a {@link Layout} asks for. */
public final class Event {
    /** The key, if it is text. */
    public String key;

    /** The key, if it is a number. */
    public long id;

    public long timestamp;

    /** The layout's detail, if it is text. */
    public String text;

    /** The layout's detail, if it is a number. */
    public long number;

    /** The whole record, if the layout keeps it. */
    public byte[] json;
}
