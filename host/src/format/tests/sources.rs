//! What other programs write: shared topics, Maxwell, MongoDB, flattened rows, binary keys and Protobuf.

use serde_json::{Value, json};

use super::*;

fn canal(database: &str, table: &str) -> Value {
    json!({ "type": "INSERT", "database": database, "table": table, "es": 7, "data": [{ "id": "1" }] })
}

#[test]
fn tables_are_picked_by_their_whole_names() {
    let mut picking = decoder("format = 'canal'\nkey = 'id'\ndatabase = 'shop'\ntable = 'orders_[0-9]+'");
    for (database, table, records) in
        [("shop", "orders_1", 1), ("shop", "orders_1_old", 0), ("shop2", "orders_1", 0), ("shop", "orders_2", 1)]
    {
        assert_eq!(picking.all(canal(database, table)).unwrap().len(), records, "{database}.{table}");
    }
    assert_eq!(picking.take_warning(), None);
}

#[test]
fn a_second_table_is_warned_of_unless_the_id_tells_them_apart() {
    let mut mixing = decoder("format = 'canal'\nkey = 'id'");
    let mut telling = decoder("format = 'canal'\nkey = 'id'\nid = ['table', 'id']");
    for table in ["orders", "users"] {
        mixing.one(canal("shop", table));
        assert_eq!(telling.one(canal("shop", table)).id, json!([table, "1"]).to_string());
    }
    assert!(mixing.take_warning().unwrap().contains(r#""shop.orders" and "shop.users""#));
    assert_eq!(telling.take_warning(), None);
}

#[test]
fn maxwell_counts_seconds_and_lists_only_the_columns_that_changed() {
    let mut decoder = decoder("format = 'maxwell'\nkey = 'id'");
    let update = decoder.one(r#"{"type":"update","ts":1714564800,"data":{"id":1,"n":2},"old":{"n":1}}"#);
    assert_eq!((update.at, text(&update.extras.before.unwrap())), (WRITTEN.0, r#"{"id":1,"n":1}"#.into()));
    assert!(decoder.one(r#"{"type":"bootstrap-insert","ts":1,"data":{"id":1}}"#).snapshot);
    assert_eq!(decoder.one(r#"{"type":"delete","ts":1714564800,"data":{"id":1}}"#).value, None);
    assert!(decoder.all(r#"{"type":"bootstrap-start","ts":1,"data":{}}"#).unwrap().is_empty());
}

#[test]
fn a_mongodb_delete_finds_its_document_by_the_kafka_key() {
    let mut decoder = decoder("format = 'debezium'\nkey = '_id'");
    let change = |op, after| json!({ "op": op, "after": after, "source": { "connector": "mongodb", "ts_ms": 7 } });
    let document = r#"{"_id": {"$numberLong": "5"}, "at": {"$date": 9}, "by": {"$oid": "ab"}}"#;
    let insert = decoder.one(change("c", json!(document)));
    assert_eq!(insert.value.as_deref(), Some(r#"{"_id":5,"at":9,"by":{"$oid":"ab"}}"#));

    let (key, delete) = (json!({ "id": r#"{"$numberLong": "5"}"# }).to_string(), change("d", Value::Null).to_string());
    let delete = decoder.feed(Some(key.as_bytes()), Some(delete.as_bytes())).unwrap().remove(0);
    assert_eq!((delete.key, delete.value), (insert.key, None));
    decoder.refuses(change("u", Value::Null), "capture.mode");
}

#[test]
fn a_flattened_row_is_a_delete_if_it_says_so() {
    for options in ["format = 'debezium'", "format = 'upsert'\ndecode = true"] {
        let mut decoder = decoder(&format!("key = 'id'\n{options}"));
        for (deleted, is_row) in [(json!("false"), true), (json!("true"), false), (json!(true), false)] {
            assert_eq!(decoder.one(json!({ "id": 1, "__deleted": deleted })).value.is_some(), is_row, "{options}");
        }
    }
}

#[test]
fn plain_json_leaves_connects_wrapper_unless_the_job_reads_through_it() {
    let message = r#"{"schema":{"type":"struct","fields":[]},"payload":{"id":1}}"#;
    assert_eq!(decoder("key = 'id'").one(message).value.as_deref(), Some(r#"{"id":1}"#));
    assert_eq!(decoder("key = 'payload.id'").one(message).value.as_deref(), Some(message));
}

#[test]
fn a_tombstones_key_is_read_in_the_keys_format() {
    for (format, key, meant) in [
        ("integer", &42_i32.to_be_bytes()[..], "42"),
        ("integer", &(-2_i64).to_be_bytes(), "-2"),
        ("json", br#""a""#, "a"),
        ("json", br#"{"id":7}"#, "7"),
        ("text", br#"{"id":7}"#, r#"{"id":7}"#),
    ] {
        let seen = decoder(&format!("format = 'upsert'\nkey-format = '{format}'")).feed(Some(key), None).unwrap();
        assert_eq!(seen[0].key.as_deref(), Some(meant), "{format}");
    }
    let cause = decoder("format = 'upsert'\nkey-format = 'integer'").feed(Some(b"abc"), None).unwrap_err();
    assert!(cause.contains("key-format"), "{cause}");
}

#[test]
fn versions_follow_each_databases_log() {
    let postgres = |sequence: &str| json!({ "ts_ms": 7, "sequence": sequence });
    let mysql = |file: &str, pos: u32, row: u32| json!({ "ts_ms": 7, "file": file, "pos": pos, "row": row });
    let sequences = [r#"[null,"99"]"#, r#"["99","900"]"#, r#"["99","1000"]"#, r#"["100","200"]"#];
    let positions = [("b.000009", 90, 0), ("b.000009", 90, 1), ("b.999999", 100, 0), ("b.1000000", 4, 0)];
    for (version, sources) in [
        ("'source.sequence'", sequences.map(postgres)),
        ("['source.file', 'source.pos', 'source.row']", positions.map(|(file, pos, row)| mysql(file, pos, row))),
    ] {
        let mut decoder = decoder(&format!("format = 'debezium'\nkey = 'id'\nversion = {version}"));
        let mut read = |op, source| decoder.one(json!({ "op": op, "after": { "id": 1 }, "source": source })).extras;
        let versions = sources.map(|source| read("u", source).version.unwrap());
        assert!(versions.is_sorted_by(|one, next| one < next), "{version}");
        assert_eq!(read("r", json!({ "ts_ms": 7, "snapshot": "incremental" })).version, None);
    }
}

#[test]
fn protobuf_is_read_by_its_file_with_or_without_confluents_frame() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("shop.proto");
    let source = "syntax = 'proto3'; message Other {} message Order { int64 order_id = 1; string note = 2; }";
    std::fs::write(&path, source).unwrap();
    let (datum, frame) = ([0x08, 0x96, 0x01], [0, 0, 0, 0, 9, 2, 2]);
    for (schema, payload) in [
        (format!("proto = '{}'\nmessage = 'Order'", path.display()), datum.to_vec()),
        (format!("schemas.9 = '{}'", path.display()), [&frame[..], &datum].concat()),
    ] {
        let seen = decoder(&format!("format = 'protobuf'\nkey = 'order_id'\n{schema}")).feed(None, Some(&payload));
        assert_eq!(seen.unwrap()[0].value.as_deref(), Some(r#"{"order_id":150,"note":""}"#));
    }
}
