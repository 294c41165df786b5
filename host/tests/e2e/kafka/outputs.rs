//! What reaches topics, files and the consumer group.

use rdkafka::message::Headers;

use super::*;

#[test]
fn outputs_land_where_java_would_put_them_with_a_version_and_the_present_time() {
    let job = Job::counting(Broker::shared(), 1).with_inputs(BOUNDED);
    job.broker.create_topic(&job.topic("main"), 6, &[]);
    job.write("events", 0, ["order-1", "order-3", "order-6"].map(|key| event(key, 1)));
    let began = now();
    job.run().succeeds();

    job.broker.settled_ends(&job.topic("main"));
    let mut records = job.broker.records(&job.topic("main"));
    records.sort_by(|a, b| a.key().cmp(&b.key()));
    assert_eq!(records.iter().map(Message::partition).collect::<Vec<_>>(), [4, 3, 3]);
    assert_eq!(records[0].key(), Some(&b"order-1"[..]));
    assert!(records[0].timestamp().to_millis() >= Some(began));
    let header = records[0].headers().unwrap().get(0);
    assert_eq!(header.key, "mortise-version");
    assert!(header.value.is_some_and(|version| !version.is_empty()));
}

#[test]
fn a_row_that_its_topic_refuses_stops_the_job_and_is_not_lost() {
    let job = Job::counting(Broker::shared(), 1).with_inputs(BOUNDED);
    job.broker.create_topic(&job.topic("main"), 1, &[("max.message.bytes", "1000")]);
    job.write("events", 0, [json!({"key": "a", "ts": at(1), "do": "huge-output", "bytes": 5000})]);
    job.run().fails_with(&[&job.topic("main"), "max.message.bytes"]);

    job.broker.delete_topic(&job.topic("main"));
    job.run().succeeds();
    assert_eq!(job.rows("main").len(), 1);
}

#[test]
fn a_job_that_writes_only_files_has_group_offsets_but_no_internal_topics() {
    let job = Job::counting(Broker::shared(), 2).with_inputs(BOUNDED);
    for seconds in [1, 2] {
        job.write("events", 1, [event("a", seconds)]);
        job.command("run job.toml --state state --out out").finish().succeeds();
    }
    assert_eq!(counts(&job.workspace.rows("out/main.jsonl")), ["a 1", "a 2"]);
    assert_eq!(job.broker.group_offsets(&job.name, &job.topic("events")), [Some(0), Some(2)]);
    assert!(!job.broker.topic_names().contains(&job.topic("mortise-control")));

    job.run().fails_with(&["never held", "savepoint"]);
    let taken = job.command("savepoint job.toml --state state").finish().succeeds();
    job.write("events", 1, [event("a", 3)]);
    job.command(&format!("run job.toml --from-savepoint {}", taken.stdout.trim())).finish().succeeds();
    assert_eq!(counts(&job.rows("main")), ["a 3"]);
}

#[test]
fn a_folder_that_follows_the_changelog_is_not_taken_for_a_run_to_files() {
    let job = Job::counting(Broker::shared(), 1).with_inputs(BOUNDED);
    job.write("events", 0, [event("a", 1)]);
    job.run().succeeds();
    job.command("run job.toml --state state --out out").finish().fails_with(&["changelog", "another folder"]);
}

#[test]
fn a_file_beside_topics_keeps_its_rows_whichever_folder_goes_on() {
    let mut job = Job::orders(Broker::shared(), 1).with_inputs(BOUNDED);
    job.tables = "[[output]]\nname = \"main\"\nfile = \"paid.jsonl\"".into();
    for (id, state) in [("o1", "state"), ("o2", "elsewhere"), ("o3", "state")] {
        job.write("orders", 0, [order(id, at(0)), payment(id, at(1))]);
        job.start_in(state).finish().succeeds();
    }
    assert_eq!(ids(&job.workspace.rows("paid.jsonl")), ["o1", "o2", "o3"]);
}

#[test]
fn a_file_is_written_to_a_topic_once() {
    let mut job = Job::new(Broker::shared(), "tests/guests/misbehaving", "");
    job.workspace.write_lines("events.jsonl", [event("a", 1), event("a", 2)]);
    job.tables = format!(
        "[[input]]\nname = \"events\"\nfile = \"events.jsonl\"\nkey = \"key\"\ntimestamp = \"ts\"\n\
         [[output]]\nname = \"main\"\ntopic = \"{}\"",
        job.topic("main")
    );
    for state in ["state", "another"] {
        job.start_in(state).finish().succeeds();
    }
    assert_eq!(counts(&job.rows("main")), ["a 1", "a 2"]);
}
