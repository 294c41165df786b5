use serde_json::{Value, json};

use super::*;

const DECODING: &str = "format = 'debezium'\nkey = 'id'\ndecode = true";

/// An insert whose column `v` has this Connect schema.
fn wrapped(mut column: Value, value: &str) -> String {
    column["field"] = "v".into();
    let row = json!({ "type": "struct", "field": "after", "fields": [{ "type": "int32", "field": "id" }, column] });
    format!(r#"{{"schema":{},"payload":{}}}"#, json!({ "type": "struct", "fields": [row] }), bare(value))
}

fn bare(value: &str) -> String {
    format!(r#"{{"op":"c","source":{{"ts_ms":7}},"after":{{"id":1,"v":{value}}}}}"#)
}

fn row(value: &str) -> Option<String> {
    Some(format!(r#"{{"id":1,"v":{value}}}"#))
}

fn decimal(scale: &str) -> Value {
    json!({ "type": "bytes", "name": "org.apache.kafka.connect.data.Decimal", "parameters": { "scale": scale } })
}

fn named(name: &str) -> Value {
    json!({ "type": "int64", "name": name })
}

#[test]
fn a_schema_or_a_declared_encoding_gives_each_logical_type_its_value() {
    let debezium = |name: &str| named(&format!("io.debezium.{name}"));
    let connect = |name: &str| named(&format!("org.apache.kafka.connect.data.{name}"));
    for (schema, encoding, written, meant) in [
        (decimal("2"), "decimal(2)", r#""1234""#, "-26588.24"),
        (decimal("0"), "decimal(0)", r#""AQAAAAAAAAAA""#, "18446744073709551616"),
        (decimal("2"), "decimal(2)", "19.90", "19.90"),
        (decimal("-2"), "decimal(-2)", r#""AA==""#, "0"),
        (decimal("2"), "decimal(2)", "null", "null"),
        (debezium("data.VariableScaleDecimal"), "decimal", r#"{"scale":3,"value":"MDk="}"#, "12.345"),
        (debezium("time.Date"), "date", "19844", r#""2024-05-01""#),
        (connect("Date"), "date", "-1", r#""1969-12-31""#),
        (connect("Time"), "time-ms", "43200500", r#""12:00:00.5""#),
        (debezium("time.MicroTime"), "time-us", "43200000000", r#""12:00:00""#),
        (debezium("time.MicroTime"), "time-us", "-90000000000", r#""-25:00:00""#),
        (debezium("time.NanoTime"), "time-ns", "1", r#""00:00:00.000000001""#),
        (connect("Timestamp"), "timestamp-ms", "1714564800000", r#""2024-05-01 12:00:00""#),
        (debezium("time.MicroTimestamp"), "timestamp-us", "-1", r#""1969-12-31 23:59:59.999999""#),
        (debezium("time.MicroTimestamp"), "timestamp-us", "9223372036825200000", r#""infinity""#),
        (debezium("time.NanoTimestamp"), "timestamp-ns", "1714564800000000007", r#""2024-05-01 12:00:00.000000007""#),
        (debezium("time.IsoTimestamp"), "timestamp-ms", r#""2024-05-01T12:00:00Z""#, r#""2024-05-01 12:00:00""#),
        (json!({ "type": "array", "items": decimal("1") }), "decimal(1)", r#"["Dw==",null]"#, "[1.5,null]"),
    ] {
        assert_eq!(decoder(DECODING).one(wrapped(schema, written)).value, row(meant));
        let mut declared = decoder(&format!("format = 'debezium'\nkey = 'id'\nencodings.v = '{encoding}'"));
        assert_eq!(declared.one(bare(written)).value, row(meant), "{encoding}");
    }
}

#[test]
fn a_value_that_is_not_as_declared_names_the_connectors_setting() {
    for (encoding, written, words) in [
        ("decimal(2)", r#""19.90""#, "decimal.handling.mode"),
        ("time-us", "1.5", "time.precision.mode"),
        ("boolean", "2", "neither 0 nor 1"),
    ] {
        decoder(&format!("{DECODING}\nencodings.v = '{encoding}'")).refuses(bare(written), words);
    }
}

#[test]
fn a_rule_gets_the_bytes_as_they_came_and_one_warning_unless_the_job_says() {
    let message = wrapped(decimal("2"), r#""1234""#);
    for (option, warnings) in [("", 1), ("decode = false", 0)] {
        let mut decoder = decoder(&format!("format = 'debezium'\nkey = 'v'\n{option}"));
        for _ in 0..2 {
            let seen = decoder.one(&message);
            assert_eq!((seen.key.as_deref(), seen.value), (Some("-26588.24"), row(r#""1234""#)));
        }
        let given = Vec::from_iter(std::iter::from_fn(|| decoder.take_warning()));
        assert!(given.len() == warnings && given.iter().all(|warning| warning.contains("decode = true")), "{given:?}");
    }
}

#[test]
fn each_message_is_read_by_its_own_schema() {
    let mut decoder = decoder(DECODING);
    for (scale, meant) in [("2", "0.15"), ("1", "1.5"), ("2", "0.15")] {
        assert_eq!(decoder.one(wrapped(decimal(scale), r#""Dw==""#)).value, row(meant));
    }
    assert_eq!(decoder.one(bare(r#""Dw==""#)).value, row(r#""Dw==""#));
}

#[test]
fn a_datetime_counted_as_utc_is_a_local_time() {
    let options = "format = 'debezium'\nkey = 'id'\ntimestamp = 'v'\ntimezone = 'Asia/Shanghai'";
    let at_noon_in_shanghai = WRITTEN.0 - 8 * 3_600_000;
    let micros = wrapped(named("io.debezium.time.MicroTimestamp"), "1714564800000000");
    for message in [micros, bare("1714564800000")] {
        assert_eq!(decoder(options).one(message).at, at_noon_in_shanghai);
    }
    assert_eq!(decoder(options).one(bare(r#""2024-05-01T12:00:00Z""#)).at, WRITTEN.0);
}

#[test]
fn a_pattern_reads_another_spelling_of_a_time() {
    let mut decoder = decoder("key = 'k'\ntimestamp = 't'\ntimestamp-format = '%Y/%m/%d %H:%M:%S'");
    assert_eq!(decoder.one(json!({ "k": 1, "t": "2024/05/01 12:00:00" })).at, WRITTEN.0);
    decoder.refuses(json!({ "k": 1, "t": "01/05/2024" }), "%Y/%m/%d");
}

#[test]
fn decoding_is_limited_in_depth_and_in_size() {
    let mut decoder = decoder("key = 'id'\nencodings.v = 'decimal(1000)'");
    let nested = |depth: usize| format!("{}1{}", "[".repeat(depth), "]".repeat(depth));
    assert_eq!(decoder.one(row(&nested(6)).unwrap()).value, row(&nested(6)));
    decoder.refuses(row(&nested(100_000)).unwrap(), "dimensions");
    decoder.refuses(row(&format!("[{}1]", r#""AQ==","#.repeat(9000))).unwrap(), "the row is larger");
}
