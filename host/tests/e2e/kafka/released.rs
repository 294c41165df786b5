//! The internal topics that a release has written must open in every later one. See tests/fixtures/README.md.

use std::fs;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use rdkafka::Message;
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::BaseRecord;
use serde_json::Value;

use crate::support::{Broker, Workspace, checkout};

/// Writes a job's dumps back to its topics. Only the changelog's id is replaced, since Kafka gives each topic a new one.
fn replay(broker: &Broker, version: &str, max_message_bytes: &str) {
    let [changelog, control] = ["changelog-1", "control"].map(|stem| format!("released-{version}.mortise-{stem}"));
    let (sender, folder) = (broker.sender(), checkout("tests/fixtures").join(version).join("topics"));
    for (topic, partitions, dump) in [(&changelog, 2, "changelog.jsonl"), (&control, 1, "control.jsonl")] {
        broker.create_topic(
            topic,
            partitions,
            &[("cleanup.policy", "compact"), ("max.message.bytes", max_message_bytes)],
        );
        let text = fs::read(folder.join(dump)).unwrap_or_else(|_| {
            Command::new("gzip").arg("-dc").arg(folder.join(format!("{dump}.gz"))).output().unwrap().stdout
        });
        for line in String::from_utf8(text).unwrap().lines() {
            let record: Value = serde_json::from_str(line).unwrap();
            let [key, mut payload, pieces] = ["key", "value", "mortise-pieces"]
                .map(|part| record[part].as_str().map(|text| BASE64_STANDARD.decode(text).unwrap()));
            if key.as_deref() == Some(b"generation") {
                let mut generation: Value = serde_json::from_slice(&payload.unwrap()).unwrap();
                generation["topic_id"] = broker.topic_id(&changelog).into();
                payload = Some(generation.to_string().into_bytes());
            }
            let headers =
                pieces.map(|count| OwnedHeaders::new().insert(Header { key: "mortise-pieces", value: Some(&count) }));
            let empty = BaseRecord::to(topic).partition(record["partition"].as_i64().unwrap() as i32);
            sender.send(BaseRecord { key: key.as_deref(), payload: payload.as_deref(), headers, ..empty });
        }
    }
    sender.flush();
}

#[test]
fn a_job_is_rebuilt_from_the_changelog_and_control_topic_of_the_first_release() {
    let (broker, workspace) = (Broker::shared(), Workspace::new());
    replay(broker, "v1", "16777216");
    let fixture = |name: &str| fs::read(checkout("tests/fixtures/v1/jobs/rule").join(name)).unwrap();
    ["plugin.wasm", "events.jsonl"].into_iter().for_each(|name| workspace.write(name, fixture(name)));
    let job = String::from_utf8(fixture("job.toml")).unwrap();
    let output = "[[output]]\nname = \"main\"\ntopic = \"released-v1.main\"";
    workspace.write("job.toml", format!("name = \"released-v1\"\n{job}\n{output}\n{}", broker.table()));

    workspace.run("run --state state").succeeds();
    broker.settled_ends("released-v1.main");
    let line = |payload: &[u8]| format!("main\t{}", String::from_utf8_lossy(payload));
    let mut rows: Vec<_> = broker.records("released-v1.main").iter().map(|row| line(row.payload().unwrap())).collect();
    rows.sort();
    assert_eq!(rows, Vec::from_iter(String::from_utf8(fixture("expected.txt")).unwrap().lines()));
}

const FILL: &str = r#"{"key":"m","ts":1700000000000,"do":"map-fill","count":2,"bytes":1200000}"#;

fn job_with_large_rows(broker: &Broker) -> Workspace {
    let workspace = Workspace::new();
    workspace.write("plugin.wasm", fs::read(checkout("tests/fixtures/v1/jobs/rule/plugin.wasm")).unwrap());
    workspace.write(
        "job.toml",
        fs::read_to_string(checkout("tests/fixtures/v4/topics/job.toml")).unwrap() + &broker.table(),
    );
    workspace
}

#[test]
fn rows_that_came_in_pieces_are_rebuilt_from_a_changelog_of_format_2() {
    let broker = Broker::shared();
    replay(broker, "v4", "1048588");
    let workspace = job_with_large_rows(broker);
    workspace.write_lines("events.jsonl", [FILL, r#"{"key":"m","ts":1700000001000,"do":"map-count"}"#]);
    workspace.run("run --state state").succeeds();
    assert_eq!(broker.settled_rows("released-v4.main"), [serde_json::json!({"key": "m", "entries": 2})]);
    let overview: Value =
        serde_json::from_str(&workspace.run("state job.toml --state state --json").succeeds().stdout).unwrap();
    let bytes = overview["states"]["entries"]["bytes"].as_u64().unwrap();
    assert!((2_400_000..2_401_000).contains(&bytes), "{bytes}");
}
