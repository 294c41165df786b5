//! Brokers and topics that take less than the job would give them.

use std::collections::BTreeMap;

use super::*;

fn padded(key: impl ToString, seconds: i64, bytes: usize) -> Value {
    json!({"key": key.to_string(), "ts": at(seconds), "padding": "x".repeat(bytes)})
}

/// A job that passes each record on.
fn copying(broker: &Broker) -> Job<'_> {
    let job = Job::new(broker, "plugins/order-timeout", "").input("events", 1, BOUNDED);
    Job {
        plugin: String::new(),
        tables: "[select.from.events.types]\npadding = 'STRING'\n[select.columns]\npadding = 'events.padding'".into(),
        ..job
    }
}

fn under_quota(records: usize, timeout_ms: u32) {
    let mut job = copying(Broker::shared());
    job.kafka += &format!("'transaction.timeout.ms' = '{timeout_ms}'\n");
    job.broker.limit_producer(&format!("mortise-{}", job.name), 1 << 20);
    job.write("events", 0, (0..records).map(|key| padded(key, 1, 1000)));
    let log = job.run().succeeds().stderr;
    assert!(log.contains("Kafka throttles this job's writes") && !log.contains("cannot reach"), "{log}");
    assert_eq!(job.rows("main").len(), records);
}

#[test]
fn commits_fit_a_producer_quota_and_the_job_says_that_it_is_throttled() {
    under_quota(30_000, 15_000);
}

#[test]
#[ignore = "takes a minute: `make chaos` runs it"]
fn sixty_megabytes_pass_a_quota_of_one_a_second() {
    under_quota(60_000, 30_000);
}

#[test]
fn a_late_record_that_is_too_large_for_a_row_is_a_dead_letter() {
    let job = Job::counting(Broker::shared(), 1).with("delivery = 'event-time'\non-end = 'flush'").with_inputs(BOUNDED);
    let sender = job.broker.sender_with(&[("message.max.bytes", "2000000")]);
    job.broker.create_topic(&job.topic("late"), 1, &[("max.message.bytes", "1010000")]);
    sender.produce(&job.topic("events"), 0, [event("a", 5), padded("huge", 1, 1_020_000), event("small", 1)]);
    job.run().succeeds();
    assert_eq!([show(&job.rows("main"), &["key"]), show(&job.rows("late"), &["key"])], [["a"], ["small"]]);
    let letters = job.rows("dead-letter");
    assert_eq!(show(&letters, &["offset", "truncated"]), ["1 true"]);
    assert!(letters[0]["cause"].to_string().contains("limits.row-size"));
}

#[test]
fn small_rows_reach_a_topic_that_takes_only_small_batches() {
    for property in ["", "'message.max.bytes' = '5000'\n"] {
        let mut job = copying(Broker::shared());
        job.kafka += property;
        job.broker.create_topic(&job.topic("main"), 1, &[("max.message.bytes", "5000")]);
        job.write("events", 0, (0..2000).map(|key| padded(key, 1, 200)));
        let log = job.run().succeeds().stderr;
        assert_eq!((job.rows("main").len(), log.contains("takes only small batches")), (2000, property.is_empty()));
    }
}

#[test]
fn rows_above_kafkas_default_limit_are_split_restored_and_deleted() {
    let job = Job::counting(Broker::shared(), 1).with("limits.value-size = '8MiB'").with_inputs(BOUNDED);
    let changelog = job.topic("mortise-changelog-1");
    job.broker.create_topic(&changelog, 2, &[("cleanup.policy", "compact")]);
    let act = |action: &str, state: &str| {
        job.write("events", 0, [json!({"key": "a", "ts": at(1), "do": action, "count": 2, "bytes": 2_500_000})]);
        job.start_in(state).finish().succeeds();
    };
    let live_bytes = || {
        job.broker.settled_ends(&changelog);
        let records = job.broker.records(&changelog);
        let size = |record: &rdkafka::message::OwnedMessage| record.payload().map_or(0, <[u8]>::len);
        BTreeMap::from_iter(records.iter().map(|record| (record.key(), size(record)))).into_values().sum::<usize>()
    };
    act("map-fill", "state");
    act("map-count", "rebuilt");
    assert_eq!(show(&job.rows("main"), &["entries"]), ["2"]);
    let overview = job.command("state job.toml --state rebuilt --json").finish().succeeds().stdout;
    assert!(serde_json::from_str::<Value>(&overview).unwrap()["states"]["entries"]["bytes"].as_u64() > Some(5_000_000));

    let saved = job.command("savepoint job.toml --state rebuilt").finish().succeeds().stdout;
    job.command("reset job.toml --yes").finish().succeeds();
    job.command(&format!("run job.toml --state loaded --from-savepoint {}", saved.trim())).finish().succeeds();
    assert!(live_bytes() > 5_000_000);
    job.command("repair job.toml a --delete --state loaded").finish().succeeds();
    act("echo", "loaded");
    assert!(live_bytes() < 1000);
}
