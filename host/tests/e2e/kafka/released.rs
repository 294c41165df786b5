//! The internal topics that a release has written must open in every later one. See tests/fixtures/README.md.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use rdkafka::Message;
use rdkafka::producer::BaseRecord;
use serde_json::Value;

use crate::support::{Broker, Workspace, checkout};

const CHANGELOG: &str = "released-v1.mortise-changelog-1";
const CONTROL: &str = "released-v1.mortise-control";

/// Writes a dump back to a topic. Only the changelog's id is replaced, since Kafka gives each topic a new one.
fn replay(broker: &Broker, topic: &str, dump: &str) {
    let sender = broker.sender();
    for line in fs::read_to_string(checkout("tests/fixtures/v1/topics").join(dump)).unwrap().lines() {
        let record: Value = serde_json::from_str(line).unwrap();
        let [key, mut payload] =
            ["key", "value"].map(|part| record[part].as_str().map(|text| BASE64_STANDARD.decode(text).unwrap()));
        if key.as_deref() == Some(b"generation") {
            let mut generation: Value = serde_json::from_slice(&payload.unwrap()).unwrap();
            generation["topic_id"] = broker.topic_id(CHANGELOG).into();
            payload = Some(generation.to_string().into_bytes());
        }
        let empty = BaseRecord::to(topic).partition(record["partition"].as_i64().unwrap() as i32);
        sender.send(BaseRecord { key: key.as_deref(), payload: payload.as_deref(), ..empty });
    }
    sender.flush();
}

#[test]
fn a_job_is_rebuilt_from_the_changelog_and_control_topic_of_the_first_release() {
    let (broker, workspace) = (Broker::shared(), Workspace::new());
    for (topic, partitions, dump) in [(CHANGELOG, 2, "changelog.jsonl"), (CONTROL, 1, "control.jsonl")] {
        broker.create_topic(topic, partitions, &[("cleanup.policy", "compact"), ("max.message.bytes", "16777216")]);
        replay(broker, topic, dump);
    }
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
