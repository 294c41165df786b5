package common;

import com.fasterxml.jackson.core.io.JsonStringEncoder;
import java.nio.charset.StandardCharsets;

/** Writes a JSON object with no reflection and no generator to set up. */
public final class JsonObject {
    private final StringBuilder text = new StringBuilder(160);

    public JsonObject put(String name, long value) {
        member(name).append(value);
        return this;
    }

    public JsonObject put(String name, String value) {
        if (value == null) {
            member(name).append("null");
            return this;
        }
        JsonStringEncoder.getInstance().quoteAsString(value, member(name).append('"'));
        text.append('"');
        return this;
    }

    public JsonObject put(String name, JsonObject value) {
        member(name).append(value);
        return this;
    }

    @Override
    public String toString() {
        return text + "}";
    }

    public byte[] toBytes() {
        return text.append('}').toString().getBytes(StandardCharsets.UTF_8);
    }

    private StringBuilder member(String name) {
        return text.append(text.isEmpty() ? "{\"" : ",\"").append(name).append("\":");
    }
}
