//! The options and columns of Kafka tables that Flink's manual writes.

use axum::http::StatusCode;
use axum::response::IntoResponse;
use rdkafka::Message;
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::BaseRecord;
use serde_json::{Value, json};

use super::{bounded, options};
use crate::support::{Broker, HttpMock, Workspace, unique};

fn run(script: &str) -> Workspace {
    let workspace = Workspace::new();
    workspace.write("job.sql", format!("SET 'pipeline.name' = '{}';\n{script}", unique("sql")));
    let flags = if script.contains("INSERT") { "" } else { "--out out" };
    workspace.run(&format!("sql job.sql {flags}")).succeeds();
    workspace
}

fn rows(script: &str) -> Vec<Value> {
    let workspace = run(script);
    assert_eq!(workspace.rows("out/dead-letter.jsonl"), [Value::Null; 0]);
    workspace.rows("out/main.jsonl")
}

#[test]
fn a_source_starts_at_its_offsets_and_gives_its_key_and_metadata() {
    let (topic, sender) = (Broker::shared().topic("visits", 1), Broker::shared().sender());
    for user in 0..3 {
        let key = json!({"user_id": user}).to_string();
        let headers = OwnedHeaders::new().insert(Header { key: "trace", value: Some("t-1") });
        let record = BaseRecord::to(&topic).key(key.as_bytes()).payload(&br#"{"page":"home"}"#[..]);
        sender.send(record.headers(headers).timestamp(946_684_800_000 + user));
    }
    sender.flush();
    let found = rows(&format!(
        "CREATE TABLE visits (k_user_id INT, page STRING, `topic` STRING METADATA VIRTUAL, part INT METADATA FROM 'partition',
           `offset` BIGINT METADATA VIRTUAL, sent TIMESTAMP_LTZ(3) METADATA FROM 'timestamp', headers MAP<STRING, BYTES> METADATA)
         WITH ({}, 'format' = 'json', 'key.format' = 'json', 'key.fields' = 'k_user_id', 'key.fields-prefix' = 'k_',
           'value.fields-include' = 'EXCEPT_KEY', 'scan.startup.mode' = 'specific-offsets',
           'scan.startup.specific-offsets' = 'partition:0,offset:2');
         SELECT k_user_id, page, `topic`, part, `offset`, sent, CAST(headers['trace'] AS STRING) AS trace FROM visits",
        bounded("kafka", &topic)
    ));
    let expected = json!({"k_user_id": 2, "page": "home", "topic": topic, "part": 0, "offset": 2,
        "sent": "2000-01-01 00:00:00.002Z", "trace": "t-1"});
    assert_eq!(found, [expected]);
}

#[test]
fn a_change_gives_its_envelopes_metadata() {
    let topic = Broker::shared().topic("changes", 1);
    let source = json!({"ts_ms": 1000, "db": "shop", "table": "orders"});
    Broker::shared().produce(&topic, 0, [json!({"op": "c", "after": {"id": 1}, "source": source, "ts_ms": 2000})]);
    let found = rows(&format!(
        "CREATE TABLE orders (id INT PRIMARY KEY NOT ENFORCED, origin STRING METADATA FROM 'value.source.table' VIRTUAL,
           made TIMESTAMP_LTZ(3) METADATA FROM 'value.source.timestamp' VIRTUAL,
           seen TIMESTAMP_LTZ(3) METADATA FROM 'value.ingestion-timestamp' VIRTUAL)
         WITH ({}, 'value.format' = 'debezium-json', 'scan.startup.mode' = 'earliest-offset');
         SELECT * FROM orders",
        bounded("kafka", &topic)
    ));
    let expected = json!({"id": 1, "origin": "orders", "made": "1970-01-01 00:00:01Z", "seen": "1970-01-01 00:00:02Z"});
    assert_eq!(found, [expected]);
}

#[test]
fn a_statement_set_writes_each_sink_in_its_own_form() {
    let (broker, stems) = (Broker::shared(), ["first", "second", "copies", "counts"]);
    let [first, second, copies, counts] = stems.map(|stem| broker.topic(stem, 1));
    broker.produce(&first, 0, [json!({"id": 1, "note": null})]);
    broker.produce(&second, 0, [json!({"id": 1, "note": null})]);
    run(&format!(
        "CREATE TABLE visits (id INT, note STRING) WITH ({}, 'format' = 'json');
         CREATE TABLE copies (id INT, note STRING, twice INT) WITH ({}, 'format' = 'json', 'key.format' = 'json',
           'key.fields' = 'id', 'value.fields-include' = 'EXCEPT_KEY', 'json.encode.ignore-null-fields' = 'true',
           'sink.partitioner' = 'round-robin');
         CREATE TABLE counts (id INT PRIMARY KEY NOT ENFORCED, n BIGINT) WITH ({}, 'key.format' = 'json', 'value.format' = 'json');
         EXECUTE STATEMENT SET BEGIN
           INSERT INTO copies SELECT id, note, id * 2 FROM visits;
           INSERT INTO counts SELECT id, COUNT(*) FROM visits /*+ OPTIONS('a' = 'b') */ GROUP BY id;
         END",
        bounded("kafka", &format!("{first};{second}")),
        options("kafka", &copies),
        options("upsert-kafka", &counts),
    ));
    assert_eq!(broker.settled_rows(&copies), [json!({"twice": 2}), json!({"twice": 2})]);
    assert_eq!(broker.records(&copies)[0].key(), Some(&br#"{"id":1}"#[..]));
    broker.settled_ends(&counts);
    assert_eq!(broker.compacted(&counts), [(r#"{"id":1}"#.to_owned(), json!({"id": 1, "n": 2}))].into());
}

#[test]
fn a_registry_gets_its_credentials() {
    let registry = HttpMock::start(|request| {
        let schema = r#"{"type":"record","name":"Order","fields":[{"name":"id","type":"long"}]}"#;
        let is_known = request.headers()["authorization"] == "Basic YW5uOnBAc3M6Lw==";
        let status = if is_known { StatusCode::OK } else { StatusCode::UNAUTHORIZED };
        std::future::ready((status, json!({ "schema": schema }).to_string()).into_response())
    });
    let (topic, sender) = (Broker::shared().topic("avro", 1), Broker::shared().sender());
    sender.send(BaseRecord::to(&topic).payload(&[0, 0, 0, 0, 1, 84][..]));
    sender.flush();
    let found = rows(&format!(
        "CREATE TABLE orders (id BIGINT) WITH ({}, 'format' = 'avro-confluent', 'avro-confluent.url' = 'http://{}',
           'avro-confluent.basic-auth.credentials-source' = 'USER_INFO', 'avro-confluent.basic-auth.user-info' = 'ann:p@ss:/');
         SELECT id FROM orders",
        bounded("kafka", &topic),
        registry.address
    ));
    assert_eq!(found, [json!({"id": 42})]);
}
