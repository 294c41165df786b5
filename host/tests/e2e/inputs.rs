//! Each kind of input, through a join with no plugin, which shows records as rules get them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::http::StatusCode;
use axum::response::IntoResponse;
use rdkafka::producer::BaseRecord;
use serde_json::{Value, json};

use crate::support::{Broker, HttpMock, Workspace, eventually, unique};

const RUN: &str = "run job.toml --out out --state state";

/// The right side is empty, so each readable record of the input comes out once, as `a`.
fn job(settings: &str, input: &str) -> Workspace {
    let workspace = Workspace::new();
    let b = "[[input]]\nname = 'b'\nfile = 'b.jsonl'\nkey = 'id'\ntimestamp = 'ts'";
    let join = "[join]\nkind = 'regular'\ntype = 'left'";
    workspace.write("job.toml", format!("{settings}\n{join}\n[[input]]\nname = 'a'\nkey = 'id'\n{input}\n{b}"));
    workspace.write("b.jsonl", "");
    workspace
}

fn records(workspace: &Workspace) -> Vec<Value> {
    workspace.rows("out/main.jsonl").iter().map(|row| row["a"].clone()).collect()
}

#[test]
fn a_spreadsheets_csv_is_read_and_its_bad_row_is_kept() {
    let workspace = job("", "file = 'a.csv'\ntimestamp = 'ts'");
    workspace.write("a.csv", "\u{feff}Orders\r\nID;TS;Note\r\n007;2024-05-01 12:00:00;\"a;\nb\"\r\n8;soon;\r\n");
    workspace.run(RUN).succeeds();
    assert_eq!(records(&workspace), [json!({ "id": "007", "ts": "2024-05-01 12:00:00", "note": "a;\nb" })]);
    let [letter] = workspace.rows("out/dead-letter.jsonl").try_into().unwrap();
    assert_eq!((&letter["offset"], &letter["original"]), (&json!(5), &json!("8;soon;")));
}

#[test]
fn a_grown_file_goes_on_and_a_replaced_one_is_refused() {
    let workspace = job("on-end = 'suspend'", "file = 'a.jsonl'\ntimestamp = 'ts'");
    let rows = [1_700_000_000, 1_700_000_060].map(|ts| json!({ "id": 1, "ts": ts }));
    workspace.write("a.jsonl", rows[0].to_string());
    assert!(workspace.run(RUN).succeeds().stderr.contains("timestamp-unit = \"s\""));
    workspace.write_lines("a.jsonl", &rows);
    workspace.run(RUN).succeeds();
    workspace.write_lines("a.jsonl", rows.iter().rev());
    workspace.run(RUN).fails_with(&["a.jsonl", "replaced", "mortise reset"]);
    assert_eq!(records(&workspace), rows);
}

#[test]
fn standard_input_is_committed_while_open_and_is_new_in_each_run() {
    let workspace = job("on-end = 'suspend'\ncommit-interval = '50ms'", "file = '-'\nformat = 'csv'\ntimestamp = 'ts'");
    for run in 1..=2 {
        let mut running = workspace.start(RUN);
        running.feed(format!("id,ts\n1,{run}"));
        eventually("the row", || (records(&workspace).len() == run).then_some(()));
        running.finish().succeeds();
    }
    assert_eq!(records(&workspace), [json!({ "id": "1", "ts": "1" }), json!({ "id": "1", "ts": "2" })]);
}

#[test]
fn check_reads_schema_files() {
    let workspace = job("name = 'job'\nkafka.'bootstrap.servers' = '127.0.0.1:1'", "topic = 't'\nschemas.1 = 'a.avsc'");
    workspace.write("a.avsc", r#"{"type":"record"}"#);
    workspace.run("check job.toml").fails_with(&["Avro schema", "a.avsc"]);
}

#[test]
fn avro_waits_for_its_registry_and_follows_references() {
    let down = Arc::new(AtomicBool::new(true));
    let is_down = down.clone();
    let registry = HttpMock::start(move |request| {
        let order = r#"{"type":"record","name":"Order","fields":[{"name":"id","type":"long"},{"name":"kind","type":"shop.Kind"}]}"#;
        let kind = r#"{"type":"enum","name":"Kind","namespace":"shop","symbols":["NEW","OLD"]}"#;
        let references = json!([{ "name": "shop.Kind", "subject": "shop/kind", "version": 2 }]);
        let (status, body) = match request.uri().path() {
            _ if is_down.load(Ordering::SeqCst) => (StatusCode::BAD_GATEWAY, Value::Null),
            _ if request.headers()["authorization"] != "Basic YW5uOmh1bnRlcjI=" => {
                (StatusCode::UNAUTHORIZED, Value::Null)
            }
            "/schemas/ids/1" => (StatusCode::OK, json!({ "schema": order, "references": references })),
            "/subjects/shop%2Fkind/versions/2" => (StatusCode::OK, json!({ "schema": kind })),
            _ => (StatusCode::NOT_FOUND, json!({ "error_code": 40403 })),
        };
        std::future::ready((status, body.to_string()).into_response())
    });
    let broker = Broker::shared();
    let (topic, sender) = (broker.topic("avro", 1), broker.sender());
    for schema in [9, 1] {
        sender.send(BaseRecord::to(&topic).payload(&[0, 0, 0, 0, schema, 84, 2][..]));
    }
    sender.flush();
    let workspace = job(
        &format!("name = '{}'\n{}", unique("avro"), broker.table()),
        &format!("topic = '{topic}'\nstop-at-end = true\nschema-registry = 'http://ann:hunter2@{}'", registry.address),
    );
    let mut running = workspace.start(RUN);
    running.says("the schema registry does not answer");
    down.store(false, Ordering::SeqCst);
    assert!(!running.finish().succeeds().stderr.contains("hunter2"));
    assert_eq!(records(&workspace), [json!({ "id": 42, "kind": "OLD" })]);
    let [letter] = workspace.rows("out/dead-letter.jsonl").try_into().unwrap();
    assert_eq!(letter["cause"], "the schema registry has no schema 9");
}
