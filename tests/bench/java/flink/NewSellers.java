package flink;

import common.JsonObject;
import java.util.ArrayList;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple3;
import org.apache.flink.streaming.api.functions.windowing.ProcessWindowFunction;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;
import org.apache.flink.util.Collector;

/** Nexmark q8. A person is (id, name, 0) and an auction is (seller, null, reserve). */
final class NewSellers extends ProcessWindowFunction<Tuple3<Long, String, Long>, Row, Long, TimeWindow> {
    static final TypeInformation<Tuple3<Long, String, Long>> RECORD =
            Types.TUPLE(Types.LONG, Types.STRING, Types.LONG);

    private static final long serialVersionUID = 1;

    @Override
    public void process(
            Long id, Context context, Iterable<Tuple3<Long, String, Long>> records, Collector<Row> out) {
        var names = new ArrayList<String>();
        var reserves = new ArrayList<Long>();
        for (var record : records) {
            if (record.f1 == null) {
                reserves.add(record.f2);
            } else {
                names.add(record.f1);
            }
        }
        for (String name : names) {
            for (long reserve : reserves) {
                var row = new JsonObject().put("id", id).put("name", name).put("reserve", reserve);
                out.collect(Row.main(null, row.put("starttime", context.window().getStart()).toBytes()));
            }
        }
    }
}
