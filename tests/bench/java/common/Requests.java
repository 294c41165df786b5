package common;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;

/** The driver's protocol: a line of JSON in, a line out. One JVM serves many runs, and stays warm. */
public final class Requests {
    private Requests() {}

    public interface Handler {
        Object answer(JsonNode request) throws Exception;
    }

    /** Serves until standard input ends or a request fails, then ends the process. */
    public static void serve(Handler handler) {
        var json = new ObjectMapper();
        var in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        try {
            for (String line = in.readLine(); line != null; line = in.readLine()) {
                System.out.println(json.writeValueAsString(handler.answer(json.readTree(line))));
            }
        } catch (Exception failure) {
            failure.printStackTrace();
            System.exit(1);
        }
        System.exit(0);
    }
}
