package common;

import com.fasterxml.jackson.core.io.JsonStringEncoder;
import java.nio.charset.StandardCharsets;

/** Writes a flat JSON object with no reflection and no generator to set up. */
public final class JsonObject {
    private final StringBuilder text = new StringBuilder(160);

    public JsonObject put(String name, long value) {
        member(name).append(value);
        return this;
    }

    public JsonObject put(String name, String value) {
        JsonStringEncoder.getInstance().quoteAsString(value, member(name).append('"'));
        text.append('"');
        return this;
    }

    public byte[] toBytes() {
        return text.append('}').toString().getBytes(StandardCharsets.UTF_8);
    }

    private StringBuilder member(String name) {
        return text.append(text.isEmpty() ? "{\"" : ",\"").append(name).append("\":");
    }
}
