package common;

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonToken;
import java.io.IOException;
import java.io.Serializable;
import java.io.UncheckedIOException;

/** Which fields a job needs of an input. They are read from the bytes, with no tree. */
public record Layout(String input, String key, String timestamp, String detail, boolean keepsJson)
        implements Serializable {
    public static final JsonFactory JSON = new JsonFactory();

    public static Layout of(String input, String key, String timestamp) {
        return new Layout(input, key, timestamp, null, false);
    }

    public Layout withDetail(String field) {
        return new Layout(input, key, timestamp, field, keepsJson);
    }

    public Layout keepingJson() {
        return new Layout(input, key, timestamp, detail, true);
    }

    public Event parse(byte[] json) {
        try (JsonParser parser = JSON.createParser(json)) {
            parser.nextToken();
            Event event = parseMembers(parser);
            event.json = json;
            return event;
        } catch (IOException failure) {
            throw new UncheckedIOException(failure);
        }
    }

    /** Reads from just after an object's opening brace to its closing one. */
    public Event parseMembers(JsonParser parser) throws IOException {
        Event event = new Event();
        for (String field = parser.nextFieldName(); field != null; field = parser.nextFieldName()) {
            boolean isText = parser.nextToken() == JsonToken.VALUE_STRING;
            if (field.equals(timestamp)) {
                event.timestamp = parser.getLongValue();
            } else if (field.equals(key)) {
                if (isText) {
                    event.key = parser.getText();
                } else {
                    event.id = parser.getLongValue();
                }
            } else if (field.equals(detail)) {
                if (isText) {
                    event.text = parser.getText();
                } else {
                    event.number = parser.getLongValue();
                }
            } else {
                parser.skipChildren();
            }
        }
        return event;
    }
}
