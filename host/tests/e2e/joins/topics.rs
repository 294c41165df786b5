//! Joins on a real broker.

use rdkafka::Message;
use rdkafka::message::{Headers, OwnedMessage};
use rdkafka::producer::BaseRecord;

use super::*;
use crate::support::{Broker, unique};

/// A join of two topics, which reads to their present end.
struct Job {
    workspace: Workspace,
    inputs: [String; 2],
    output: String,
}

impl Job {
    fn new(on_end: &str, join: &str, options: &str, partitions: i32) -> Self {
        let broker = Broker::shared();
        let (inputs, output) = (["l", "r"].map(|name| broker.topic(name, partitions)), broker.topic("out", partitions));
        let mut text =
            format!("name = '{}';shards = 2;on-end = '{on_end}';{};[join];{join}", unique("join"), broker.table());
        for (name, topic) in ["l", "r"].iter().zip(&inputs) {
            text += &format!(";[[input]];name = '{name}';topic = '{topic}';stop-at-end = true;{options}");
        }
        let workspace = Workspace::new();
        workspace.write("job.toml", format!("{text};[[output]];name = 'main';topic = '{output}'").replace(';', "\n"));
        Self { workspace, inputs, output }
    }

    fn run(&self, state: &str) -> Vec<OwnedMessage> {
        self.workspace.run(&format!("run job.toml --state {state}")).succeeds();
        Broker::shared().records(&self.output)
    }
}

fn key(record: &OwnedMessage) -> &str {
    str::from_utf8(record.key().unwrap()).unwrap()
}

#[test]
fn inputs_of_two_partitioners_join_and_rows_land_where_murmur2_puts_them() {
    let job = Job::new("flush", "kind = 'latest'", "key = 'k'", 6);
    for (order, partitions) in [("order-1", [4, 1]), ("order-3", [3, 5]), ("order-6", [3, 0])] {
        for (topic, partition) in job.inputs.iter().zip(partitions) {
            Broker::shared().produce(topic, partition, [json!({"k": order})]);
        }
    }
    let records = job.run("state");
    let mut placed: Vec<_> = records.iter().map(|record| (key(record), record.partition())).collect();
    placed.sort_unstable();
    assert_eq!(placed, [("order-1", 4), ("order-3", 3), ("order-6", 3)]);
}

#[test]
fn a_backfill_finds_each_orders_rate_whichever_topic_is_read_first() {
    let orders = [5, 20, 40].map(|seconds| json!({"k": "EUR", "ts": at(seconds)}));
    let rates = [(1.1, 10), (1.2, 30)].map(|(rate, seconds)| json!({"k": "EUR", "ts": at(seconds), "rate": rate}));
    for first in [0, 1] {
        let job = Job::new("suspend", "kind = 'temporal';type = 'left'", "key = 'k';timestamp = 'ts'", 1);
        let write = |input: usize| Broker::shared().produce(&job.inputs[input], 0, [&orders[..], &rates][input]);
        write(first);
        job.run("state");
        write(1 - first);
        let text = std::fs::read_to_string(job.workspace.path("job.toml")).unwrap();
        job.workspace.write("job.toml", text.replace("'suspend'", "'flush'"));
        job.run("state");
        assert_eq!(show(&Broker::shared().rows(&job.output), &["/r/rate"]), json!([[null], [1.1], [1.2]]));
    }
}

#[test]
fn a_retraction_is_a_tombstone_and_versions_rise_across_a_lost_disk() {
    let job = Job::new("suspend", "kind = 'latest'", "format = 'upsert'", 1);
    let sender = Broker::shared().sender();
    let write = |input: usize, row: Option<&str>| {
        let record = BaseRecord::to(&job.inputs[input]).key(&b"7"[..]);
        sender.send(BaseRecord { payload: row.map(str::as_bytes), ..record });
        sender.flush();
    };
    write(0, Some(r#"{"n":1}"#));
    write(1, Some(r#"{"n":2}"#));
    job.run("one");
    write(1, None);
    write(1, Some(r#"{"n":3}"#));
    let records = job.run("another");

    let expected = [json!({"l": {"n": 1}, "r": {"n": 2}}), Value::Null, json!({"l": {"n": 1}, "r": {"n": 3}})];
    assert_eq!(Broker::shared().rows(&job.output), expected);
    assert!(records[1].payload().is_none() && records.iter().all(|record| key(record) == "7"));
    let version = |record: &OwnedMessage| -> u64 {
        let header = record.headers().unwrap().iter().find(|header| header.key == "mortise-row-version");
        serde_json::from_slice(header.unwrap().value.unwrap()).unwrap()
    };
    assert!(records.is_sorted_by(|one, next| version(one) < version(next)));
}

#[test]
fn a_list_or_a_pattern_of_topics_is_one_input_and_rows_can_carry_their_event_time() {
    for is_pattern in [false, true] {
        let job = Job::new("suspend", "kind = 'interval';lower = '-1m';upper = '1m'", "key = 'k';timestamp = 'ts'", 1);
        let (broker, [left, right]) = (Broker::shared(), &job.inputs);
        let more = format!("{left}-more");
        broker.create_topic(&more, 1, &[]);
        let topics = match is_pattern {
            true => format!("topic-pattern = '{left}(-more)?'"),
            false => format!("topic = ['{left}', '{more}']"),
        };
        let text = std::fs::read_to_string(job.workspace.path("job.toml")).unwrap();
        let text = text.replace(&format!("topic = '{left}'"), &topics);
        job.workspace.write("job.toml", format!("{text}\ntimestamp = 'event-time'"));
        for (topic, seconds) in [(left, 1), (&more, 2), (right, 0)] {
            broker.produce(topic, 0, [json!({"k": "a", "ts": at(seconds)})]);
        }
        job.run("state");
        broker.produce(&more, 0, [json!({"k": "a", "ts": at(3)})]);
        let mut times = Vec::from_iter(job.run("state").iter().filter_map(|record| record.timestamp().to_millis()));
        times.sort_unstable();
        assert_eq!(times, [1, 2, 3].map(at));
    }
}

#[test]
fn a_tombstone_that_finds_no_row_is_counted() {
    let (job, sender) = (Job::new("suspend", "kind = 'latest'", "format = 'upsert'", 1), Broker::shared().sender());
    sender.send(BaseRecord::to(&job.inputs[0]).key(&b"7"[..]));
    sender.flush();
    let stderr = job.workspace.run("run job.toml --state state").succeeds().stderr;
    assert!(stderr.contains("1 tombstones that found no row"), "{stderr}");
}
