use apache_avro::types::Value as Avro;
use apache_avro::writer::datum::GenericDatumWriter;
use apache_avro::{Decimal, Schema};
use serde_json::{Value, json};

use super::*;

fn record(name: &str, fields: &[(&str, Value)]) -> Value {
    let fields: Vec<_> = fields.iter().map(|(name, kind)| json!({ "name": name, "type": kind })).collect();
    json!({ "type": "record", "name": name, "namespace": "shop", "fields": fields })
}

/// A decoder that knows these schemas, from id 1.
fn knowing(schemas: &[&Value], options: &str) -> Decoder {
    let folder = tempfile::tempdir().unwrap();
    let file = |(id, schema): (u32, &&Value)| {
        let path = folder.path().join(id.to_string());
        std::fs::write(&path, schema.to_string()).unwrap();
        format!("schemas.{id} = '{}'\n", path.display())
    };
    decoder(&format!("{}{options}", (1..).zip(schemas).map(file).collect::<String>()))
}

fn framed(id: u8, datum: &[u8]) -> Vec<u8> {
    [&[0, 0, 0, 0, id], datum].concat()
}

fn written(id: u8, schema: &Value, value: Avro) -> Vec<u8> {
    registered::avro::accept_any_name();
    let schema = Schema::parse_str(&schema.to_string()).unwrap();
    framed(id, &GenericDatumWriter::builder(&schema).build().unwrap().write_value_to_vec(value).unwrap())
}

fn fields<const N: usize>(values: [(&str, Avro); N]) -> Avro {
    Avro::Record(values.map(|(name, value)| (name.to_owned(), value)).into())
}

#[test]
fn every_type_becomes_the_json_that_a_rule_expects() {
    let logical = |base: &str, name: &str| json!({ "type": base, "logicalType": name });
    let money = json!({ "type": "bytes", "logicalType": "decimal", "precision": 38, "scale": 2 });
    let decimal = |unscaled: i128| Avro::Decimal(Decimal::new(unscaled.to_be_bytes()).unwrap());
    let uuid = "67e55044-10b1-426f-9247-bb680e5fe0c8";
    for (kind, value, json) in [
        (json!("long"), Avro::Long(i64::MIN), "-9223372036854775808"),
        (json!("float"), Avro::Float(0.1), "0.1"),
        (json!("double"), Avro::Double(f64::NAN), r#""NaN""#),
        (json!("boolean"), Avro::Boolean(true), "true"),
        (json!("bytes"), Avro::Bytes(vec![0xff, 0]), r#""/wA=""#),
        (json!(["null", "string"]), Avro::Union(1, Box::new("q\"é".into())), r#""q\"é""#),
        (json!(["null", "string"]), Avro::Union(0, Avro::Null.into()), "null"),
        (json!({ "type": "enum", "name": "E", "symbols": ["A", "B"] }), Avro::Enum(1, "B".into()), r#""B""#),
        (json!({ "type": "array", "items": "int" }), Avro::Array(vec![1.into(), 2.into()]), "[1,2]"),
        (json!({ "type": "array", "items": "int" }), Avro::Array(vec![]), "[]"),
        (json!({ "type": "map", "values": "int" }), Avro::Map([("a".into(), 1.into())].into()), r#"{"a":1}"#),
        (money.clone(), decimal(1_234_567_890_123_456_789_012_310), "12345678901234567890123.10"),
        (money, decimal(-5), "-0.05"),
        (logical("bytes", "big-decimal"), Avro::BigDecimal("-1.50".parse().unwrap()), "-1.50"),
        (logical("string", "uuid"), Avro::Uuid(uuid.parse().unwrap()), &format!("\"{uuid}\"")),
        (logical("int", "date"), Avro::Date(19_844), r#""2024-05-01""#),
        (logical("int", "time-millis"), Avro::TimeMillis(3_600_500), r#""01:00:00.5""#),
        (logical("long", "timestamp-millis"), Avro::TimestampMillis(1_714_564_800_000), "1714564800000"),
        (logical("long", "timestamp-micros"), Avro::TimestampMicros(-1), r#""1969-12-31T23:59:59.999999Z""#),
        (logical("long", "local-timestamp-millis"), Avro::LocalTimestampMillis(0), r#""1970-01-01 00:00:00""#),
    ] {
        let schema = record("Row", &[("k", json!("int")), ("v", kind)]);
        let message = written(1, &schema, fields([("k", 7.into()), ("v", value)]));
        let seen = knowing(&[&schema], "key = 'k'").feed(None, Some(&message)).unwrap().remove(0);
        assert_eq!((seen.value.unwrap(), seen.extras.original), (format!(r#"{{"k":7,"v":{json}}}"#), Some(message)));
    }
}

#[test]
fn debezium_envelopes_and_their_keys_are_read() {
    let key = record("Key", &[("id", json!("int"))]);
    let row = record("Value", &[("id", json!("int"))]);
    let envelope = record(
        "Envelope",
        &[("before", json!(["null", row])), ("after", json!(["null", "Value"])), ("op", json!("string"))],
    );
    let mut decoder = knowing(&[&key, &envelope], "format = 'debezium'\nkey = '@key'");
    let (none, some) = (Avro::Union(0, Avro::Null.into()), Avro::Union(1, fields([("id", 42.into())]).into()));
    let created = written(2, &envelope, fields([("before", none), ("after", some), ("op", "c".into())]));
    for key in [written(1, &key, fields([("id", 42.into())])), b"42".to_vec()] {
        let seen = decoder.feed(Some(&key), Some(&created)).unwrap().remove(0);
        assert_eq!((seen.key.unwrap(), seen.value.unwrap()), ("42".into(), r#"{"id":42}"#.into()));
    }
}

#[test]
fn a_few_bytes_cannot_ask_for_much() {
    let huge = [0xfe, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x7f];
    for (kind, message, words) in [
        (json!({ "type": "array", "items": "null" }), framed(1, &huge), "limits.record-size"),
        (json!("string"), framed(1, &huge), "ends early"),
        (json!(["null", "Row"]), framed(1, &[2; 100_000]), "limits.json-depth"),
        (json!(["null", "int"]), framed(1, &[4]), "does not fit"),
        (json!("int"), framed(1, &[2, 2]), "left over"),
        (json!("int"), framed(9, &[2]), "schema 9"),
        (json!("int"), br#"{"k":1}"#.to_vec(), "Confluent"),
    ] {
        let cause = knowing(&[&record("Row", &[("k", kind)])], "key = 'k'").feed(None, Some(&message)).unwrap_err();
        assert!(cause.contains(words), "{cause}");
    }
}

#[test]
fn a_schema_that_only_javas_reader_takes_is_read_with_connects_types() {
    let micros = json!({ "type": "long", "connect.name": "io.debezium.time.MicroTime" });
    let schema = json!({ "type": "record", "name": "order-line", "namespace": "my-shop", "fields": [
        { "name": "größe", "type": "string", "default": null },
        { "name": "opens-at", "type": ["null", micros] },
    ]});
    let mut decoder = knowing(&[&schema], "format = 'avro'\nkey = 'größe'\ndecode = true");
    let seen = decoder.feed(None, Some(&framed(1, &[2, b'L', 2, 0x80, 0x89, 0x7a]))).unwrap();
    assert_eq!(seen[0].value.as_deref(), Some(r#"{"größe":"L","opens-at":"00:00:01"}"#));
}

#[test]
fn a_value_outside_its_type_is_refused_and_a_time_does_not_wrap_around() {
    let time = |base: &str, name: &str| json!({ "type": base, "logicalType": name });
    let read = |kind: Value, datum: &[u8]| {
        let mut decoder = knowing(&[&record("Row", &[("v", kind)])], "key = '@key'");
        decoder.feed(Some(b"k"), Some(&framed(1, datum))).map(|mut seen| seen.remove(0).value.unwrap())
    };
    let (past_int, past_long) = ([0x80, 0x80, 0x80, 0x80, 0x10], [&[0x80; 9][..], &[2]].concat());
    for (kind, datum) in [("boolean", &[2][..]), ("int", &past_int), ("long", &past_long)] {
        assert!(read(json!(kind), datum).unwrap_err().contains("does not fit"), "{kind}");
    }
    let money = json!({ "type": "bytes", "logicalType": "decimal", "precision": 9 });
    assert!(read(money, &[0]).unwrap_err().contains("does not fit"));
    for (kind, datum, json) in [
        (time("int", "time-millis"), &[0x80, 0xf0, 0xb2, 0x52][..], r#""24:00:00""#),
        (time("long", "time-micros"), &[13], r#""-00:00:00.000007""#),
        (time("bytes", "big-decimal"), &[6, 2, 0, 3], "0"),
    ] {
        assert_eq!(read(kind, datum), Ok(format!(r#"{{"v":{json}}}"#)));
    }
}
