use std::sync::Arc;

use serde_json::{Value, json};

use super::*;
use crate::format::registered::avro::WriterSchema;
use crate::model::Limits;

const ROW: &str = r#"{"id":7,"total":-26588.24,"round":1E+2,"due":"1969-12-31","opens":"12:00:00.000001",
    "placed":"2024-05-01 12:00:00.123456","tags":["a"],"address":{"floor":-3}}"#;

fn encoder(value: Serialization, key: Serialization) -> RowEncoder {
    let (money, number) = (Type::Decimal { precision: 12, scale: 2 }, |bits| Type::Integer { bits });
    let columns = [
        ("id", number(64)),
        ("total", money.clone()),
        ("round", money),
        ("due", Type::Date),
        ("opens", Type::Time),
        ("placed", Type::Timestamp { precision: 6, zoned: false }),
        ("tags", Type::Array(Arc::new(Type::Text))),
        ("address", Type::Row([("floor".to_owned(), number(32))].into())),
        ("note", Type::Text),
    ];
    let types = Some(OutputTypes::Columns(columns.map(|(name, ty)| (name.to_owned(), ty)).into()));
    let format = OutputFormat {
        value,
        key: Some(key),
        types,
        registry: None,
        has_event_time: false,
        key_prefix: Default::default(),
        omits_key: false,
    };
    RowEncoder::new(&format, &["id".to_owned()]).unwrap()
}

#[test]
fn connect_json_has_the_logical_types_of_its_schema() {
    let encoder = encoder(Serialization::ConnectJson, Serialization::ConnectJson);
    let row = serde_json::from_slice::<Value>(&encoder.value(ROW.as_bytes()).unwrap()).unwrap();
    let payload = json!({ "id": 7, "total": "1234", "round": "JxA=", "due": -1, "opens": 43_200_000_001_i64,
        "placed": 1_714_564_800_123_456_i64, "tags": ["a"], "address": { "floor": -3 }, "note": null });
    assert_eq!(row["payload"], payload);
    assert_eq!(row["schema"]["fields"][1]["parameters"]["scale"], "2");
    let key = serde_json::from_slice::<Value>(&encoder.key(br#"{"id":7}"#).unwrap()).unwrap();
    assert_eq!(key["schema"]["fields"], json!([{ "type": "int64", "optional": false, "field": "id" }]));
}

#[test]
fn avro_reads_back_as_the_row() {
    let encoder = encoder(Serialization::Avro, Serialization::Avro);
    let Codec::Avro(record, _) = &encoder.value else { panic!("not Avro") };
    let datum = encoder.value(ROW.as_bytes()).unwrap();
    let json = WriterSchema::parse(&record.text, &[]).unwrap().transcode(&datum[5..], &Limits::default()).unwrap();
    let row = serde_json::from_slice::<Value>(&json).unwrap();
    assert_eq!((&row["id"], &row["address"], &row["tags"]), (&json!(7), &json!({ "floor": -3 }), &json!(["a"])));
    assert_eq!((&row["total"], &row["note"]), (&json!(-26588.24), &Value::Null));
    assert_eq!(encoder.key(br#"{"id":-2}"#).unwrap(), [0, 0, 0, 0, 0, 2, 3]);
}

#[test]
fn protobuf_has_the_columns_in_their_order() {
    let encoder = encoder(Serialization::Protobuf, Serialization::Text);
    let row = encoder.value(br#"{"id":7,"round":1E+2,"tags":null}"#).unwrap();
    assert_eq!(row, b"\0\0\0\0\0\0\x08\x07\x1a\x03100");
    assert_eq!(encoder.key(br#"{"id":"a\"b"}"#).unwrap(), b"a\"b");
}

#[test]
fn a_row_that_does_not_fit_is_refused_with_its_column() {
    for format in [Serialization::ConnectJson, Serialization::Avro, Serialization::Protobuf] {
        let encoder = encoder(format, format);
        for (row, cause) in [
            (r#"{"id":1.5}"#, "`id`: 1.5 is no integer of 64 bits"),
            (r#"{"address":{"floor":2147483648}}"#, "`address`: `floor`: 2147483648 is no integer of 32 bits"),
            (r#"{"placed":"soon"}"#, "`placed`: \"soon\" is no timestamp"),
            (r#"{"other":1}"#, "the schema has no field `other`"),
            ("[1]", "it is not a JSON object"),
        ] {
            let refusal = encoder.value(row.as_bytes()).unwrap_err();
            assert!(refusal.contains(cause), "{format:?}: {refusal}");
        }
    }
    let rounded = encoder(Serialization::Avro, Serialization::Json).value(br#"{"total":1.005}"#);
    assert!(rounded.unwrap_err().contains("1.005 is no DECIMAL(12, 2)"));
}

#[test]
fn a_change_names_its_operation_and_both_images() {
    let change = |before, after| {
        let change = serde_json::from_slice::<Value>(&debezium_change(before, after, Some(Timestamp(5)))).unwrap();
        json!([change["op"], change["before"]["n"], change["after"]["n"], change["source"]["ts_ms"]])
    };
    let (old, new) = (Some(&br#"{"n":1}"#[..]), Some(&br#"{"n":2}"#[..]));
    assert_eq!(change(None, new), json!(["c", null, 2, 5]));
    assert_eq!(change(old, new), json!(["u", 1, 2, 5]));
    assert_eq!(change(old, None), json!(["d", 1, null, 5]));
}
