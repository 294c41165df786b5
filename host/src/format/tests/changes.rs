use serde_json::{Value, json};

use super::*;

fn change(op: &str, before: Value, after: Value) -> Value {
    json!({ "before": before, "after": after, "source": { "ts_ms": 7, "lsn": 99 }, "op": op, "ts_ms": 8 })
}

/// Each record as `+key/id` or `-key/id`, with `?` for no key.
fn brief(seen: Result<Vec<Seen>, String>) -> String {
    let one = |seen: &Seen| {
        format!("{}{}/{}", if seen.value.is_some() { '+' } else { '-' }, seen.key.as_deref().unwrap_or("?"), seen.id)
    };
    seen.unwrap().iter().map(one).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_row_that_moves_leaves_its_old_place() {
    let row = |id: u32, customer: Value| json!({ "id": id, "customer": customer });
    let (at_a, at_b, nowhere) = (row(1, "a".into()), row(1, "b".into()), row(1, Value::Null));
    for (op, before, after, with_id, without) in [
        ("c", &Value::Null, &at_a, "+a/1", Some("+a/")),
        ("u", &at_a, &at_a, "+a/1", Some("+a/")),
        ("u", &at_a, &at_b, "-a/1 +b/1", Some("-a/ +b/")),
        ("u", &at_a, &row(2, "a".into()), "-a/1 +a/2", Some("+a/")),
        ("u", &at_a, &nowhere, "-a/1 +?/1", Some("-a/")),
        ("u", &nowhere, &at_a, "+a/1", Some("+a/")),
        ("u", &Value::Null, &nowhere, "+?/1", None),
        ("d", &at_a, &Value::Null, "-a/1", Some("-a/")),
        ("d", &json!({ "id": 1 }), &Value::Null, "-?/1", None),
    ] {
        let bare = change(op, before.clone(), after.clone());
        for message in [json!({ "schema": { "type": "struct" }, "payload": bare }), bare] {
            assert_eq!(brief(decoder("format = 'debezium'\nkey = 'customer'\nid = 'id'").all(&message)), with_id);
            let seen = decoder("format = 'debezium'\nkey = 'customer'").all(&message);
            assert_eq!(seen.ok().map(|seen| brief(Ok(seen))).as_deref(), without, "{message}");
        }
    }
}

#[test]
fn an_update_carries_its_images_time_and_version() {
    let message = change("u", json!({ "id": 1, "n": 1 }), json!({ "id": 1, "n": 2 }));
    let seen = decoder("format = 'debezium'\nkey = 'id'\nversion = 'source.lsn'").one(&message);
    assert_eq!((seen.value.unwrap().as_str(), seen.at, seen.snapshot), (r#"{"id":1,"n":2}"#, 7, false));
    assert_eq!(text(&seen.extras.before.unwrap()), r#"{"id":1,"n":1}"#);
    assert_eq!(text(&seen.extras.original.unwrap()), message.to_string());
    assert!(seen.extras.version.is_some());
}

#[test]
fn snapshot_rows_raise_no_warning_and_deletes_need_no_fields() {
    let mut decoder = decoder("format = 'debezium'\nkey = 'id'\ntimestamp = 'ts'\nversion = 'v'");
    assert!(decoder.one(change("r", Value::Null, json!({ "id": 1, "ts": 1_700_000_000, "v": 1 }))).snapshot);
    assert_eq!(decoder.take_warning(), None);
    let delete = change("d", Value::Null, Value::Null).to_string();
    let seen = decoder.feed(Some(br#"{"schema":{},"payload":{"id":1}}"#), Some(delete.as_bytes())).unwrap().remove(0);
    assert_eq!((seen.key.as_deref(), seen.value, seen.at, seen.extras.version), (Some("1"), None, 7, None));
    let placeholders = decoder.one(change("d", json!({ "id": 1, "ts": 0, "v": 0 }), Value::Null));
    assert_eq!((placeholders.at, placeholders.extras.version), (7, None));
    decoder.refuses(change("c", Value::Null, json!({ "id": 1, "ts": 1 })), "no version");
}

#[test]
fn what_is_not_a_change_is_skipped_or_named() {
    let mut decoder = decoder("format = 'debezium'\nkey = 'id'");
    assert_eq!(brief(decoder.feed(Some(b"1"), None)), "");
    for notice in [
        json!({ "ts_ms": 5 }),
        json!({ "source": {}, "ddl": "ALTER TABLE t" }),
        json!({ "status": "BEGIN", "id": "7", "data_collections": null }),
        json!({ "schema": null, "payload": null }),
        json!({ "op": "m" }),
    ] {
        assert_eq!(brief(decoder.all(notice)), "");
    }
    assert!(decoder.one(json!({ "op": "t" })).extras.facts.truncation.is_some());
    super::decoder("format = 'debezium'\nkey = 'id'\ntable = 'orders_.*'")
        .refuses(json!({ "op": "t", "source": { "table": "orders_1" } }), "add the table's name to `id`");
    decoder.refuses(json!({ "id": 1, "ts_ms": 5 }), "upsert");
}

#[test]
fn a_tombstone_finds_its_row_by_the_kafka_key() {
    for (options, key, deleted) in [
        ("", "42", "-42/"),
        ("", r#"{"id":42}"#, "-42/"),
        ("key = 'id'", "42", "-42/"),
        ("key = ['a', 'b']", r#"{"b":2,"a":1}"#, r#"-["1","2"]/"#),
        ("key = 'customer'\nid = 'id'", "42", "-?/42"),
        ("key = 'customer'\nid = '@key'", r#""42""#, "-?/42"),
        ("key = 'order'\nid = 'line'", r#"{"order":1,"line":2}"#, "-1/2"),
    ] {
        assert_eq!(brief(decoder(&format!("format = 'upsert'\n{options}")).feed(Some(key.as_bytes()), None)), deleted);
    }
    let mut decoder = decoder("format = 'upsert'\nkey = 'customer'");
    assert_eq!(brief(decoder.feed(Some(b"a"), Some(br#"{"customer":"a"}"#))), "+a/");
    assert_eq!(decoder.take_warning(), None);
    assert_eq!(brief(decoder.feed(Some(b"42"), Some(br#"{"customer":"a"}"#))), "+a/");
    assert!(decoder.take_warning().unwrap().contains("set `id`"));
}

#[test]
fn a_regular_join_tells_rows_apart_by_the_kafka_key() {
    let other = "[[input]]\nname = 'b'\ntopic = 'b'\nkey = 'k'";
    let mut decoder = decoder(&format!("format = 'debezium'\nkey = 'customer'\n{other}\n[join]\nkind = 'regular'"));
    let created = change("c", Value::Null, json!({ "id": 1, "customer": "a" })).to_string();
    assert_eq!(brief(decoder.feed(Some(br#"{"id":1}"#), Some(created.as_bytes()))), "+a/1");
    assert_eq!(brief(decoder.all(created)), "+a/a");
}

#[test]
fn a_whole_row_can_be_its_own_id() {
    let mut decoder = decoder("format = 'debezium'\nkey = 'k'\nid = '@row'");
    let created = decoder.one(change("c", Value::Null, json!({ "k": 1, "n": 1, "note": null })));
    let updated = decoder.all(r#"{"op":"u","before":{"n": 1, "k": 1},"after":{"k":1,"n":2}}"#).unwrap();
    let is_first = |seen: &Seen| (seen.id == created.id, seen.value.is_some());
    assert_eq!(updated.iter().map(is_first).collect::<Vec<_>>(), [(true, false), (false, true)]);
    for (op, after) in [("u", json!({ "k": 1 })), ("d", Value::Null)] {
        decoder.refuses(change(op, Value::Null, after), "lacks the row as it was");
    }
}

#[test]
fn a_row_that_lacks_its_key_raises_a_warning() {
    let mut decoder = decoder("format = 'debezium'\nkey = 'custmer'\nid = 'id'");
    decoder.one(change("c", Value::Null, json!({ "id": 1, "customer": "a" })));
    assert!(decoder.take_warning().unwrap().contains("`custmer` is missing"));
}

#[test]
fn a_canal_message_is_read_whole_or_not_at_all() {
    let mut decoder = decoder("format = 'canal'\nkey = 'customer'\nid = 'id'");
    let data = json!([{ "id": "1", "customer": "b", "n": "5" }, { "id": "2", "customer": "c", "n": "6" }]);
    let message = |kind: &str, old: Value| json!({ "data": data, "old": old, "type": kind, "es": 7, "ts": 8 });
    assert_eq!(brief(decoder.all(message("INSERT", Value::Null))), "+b/1 +c/2");
    assert_eq!(brief(decoder.all(message("DELETE", Value::Null))), "-b/1 -c/2");
    let update = message("UPDATE", json!([{ "customer": "a" }, { "n": null }]));
    assert_eq!(brief(decoder.all(&update)), "-a/1 +b/1 +c/2");
    let last = decoder.all(update).unwrap().remove(2);
    assert_eq!((text(&last.extras.before.unwrap()).as_str(), last.at), (r#"{"id":"2","customer":"c","n":null}"#, 7));
    assert_eq!(brief(decoder.all(json!({ "type": "ALTER", "isDdl": true, "data": null }))), "");
    decoder.refuses(json!({ "type": "INSERT", "data": [data[0], { "customer": "c" }] }), "no id");
}

#[test]
fn a_row_without_its_computed_time_takes_its_whole_message_along() {
    let time = "types.ts = 'BIGINT'\ntimestamp-expression = 'TO_TIMESTAMP_LTZ(ts, 3)'";
    let insert = json!({ "type": "INSERT", "data": [{ "id": 1, "ts": 5 }, { "id": 2 }] });
    decoder(&format!("format = 'canal'\nkey = 'id'\n{time}")).refuses(insert, "no timestamp");
    let moved = change("u", json!({ "id": 1, "ts": 5 }), json!({ "id": 2 }));
    decoder(&format!("format = 'debezium'\nkey = 'id'\n{time}")).refuses(moved, "no timestamp");
}

#[test]
fn what_every_row_repeats_of_its_envelope_is_limited() {
    let message = json!({ "type": "INSERT", "table": "t".repeat(200_000), "data": vec![json!({ "id": 1 }); 400] });
    for option in ["id = 'table'", "metadata.from = 'envelope.table'"] {
        decoder(&format!("format = 'canal'\nkey = 'id'\n{option}")).refuses(&message, "send fewer at once");
    }
}

#[test]
fn a_kafka_key_is_read_alike_each_time_and_with_every_digit() {
    let mut decoder = decoder("format = 'upsert'\nmetadata.whole = 'key'");
    for _ in 0..2 {
        let key = br#"{"schema":{},"payload": 100000000000000000001}"#;
        let seen = decoder.feed(Some(key), Some(b"{}")).unwrap().remove(0);
        assert_eq!(seen.key.unwrap(), "100000000000000000001");
        assert_eq!(seen.value.unwrap(), r#"{"whole":100000000000000000001}"#);
    }
}

#[test]
fn byte_order_is_version_order() {
    let mut decoder = decoder("format = 'upsert'\nkey = 'k'\nversion = 'v'");
    let mut version = |json| decoder.one(format!(r#"{{"k":1,"v":{json}}}"#)).extras.version.unwrap();
    let ascending = r#"-100 -1.55 -1.5 -0.01 0 0.01 1.5 1.55 "9" 10 9007199254740992 9007199254740993 1e30
        "1969-01-01T00:00:00Z" "2024-05-01T20:00:00+08:00" "2024-05-01T12:00:00.000001Z" "a" "b""#;
    assert!(ascending.split_whitespace().map(&mut version).is_sorted_by(|a, b| a < b));
    assert_eq!([version("1e1"), version(r#""010.0""#)], [version("10"), version("10")]);
}
