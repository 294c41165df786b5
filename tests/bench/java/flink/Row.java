package flink;

/** A result on its way to the sink, which is chained, so it is never serialized. */
public final class Row {
    public String output;
    public String key;
    public byte[] json;

    static Row of(String output, String key, byte[] json) {
        Row row = new Row();
        row.output = output;
        row.key = key;
        row.json = json;
        return row;
    }

    static Row main(String key, byte[] json) {
        return of("main", key, json);
    }
}
