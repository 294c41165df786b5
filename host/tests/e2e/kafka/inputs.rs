//! Where reading starts, what it picks up, and what stops it.

use rdkafka::producer::BaseRecord;

use super::*;

fn keys(job: &Job<'_>) -> Vec<String> {
    show(&job.rows("main"), &["key"])
}

/// Partition 0 has `a`, `b` and `c`, and partition 1 has `d`, with Kafka timestamps a second apart.
fn job_starting(start: &str) -> Job<'static> {
    let job = Job::counting(Broker::shared(), 2).with_inputs(&format!("{BOUNDED}\n{start}"));
    let (sender, topic) = (job.broker.sender(), job.topic("events"));
    for (partition, key, seconds) in [(0, "a", 1), (0, "b", 2), (0, "c", 3), (1, "d", 1)] {
        let value = event(key, seconds).to_string();
        sender.send(BaseRecord::to(&topic).partition(partition).timestamp(at(seconds)).payload(value.as_bytes()));
    }
    sender.flush();
    job
}

#[test]
fn reading_starts_at_the_earliest_record_that_is_left() {
    let job = job_starting("");
    job.broker.expire(&job.topic("events"), 0, 1);
    job.run().succeeds();
    assert_eq!(keys(&job), ["b", "c", "d"]);
}

#[test]
fn reading_starts_at_a_time() {
    let job = job_starting("start = \"2023-11-14T22:13:22Z\"");
    job.run().succeeds();
    assert_eq!(keys(&job), ["b", "c"]);
}

#[test]
fn reading_starts_at_the_offsets_of_the_group_or_else_the_earliest() {
    let job = job_starting("start = \"committed\"");
    job.broker.set_group_offset(&job.name, &job.topic("events"), 0, 2);
    job.run().succeeds();
    assert_eq!(keys(&job), ["c", "d"]);
}

#[test]
fn latest_applies_to_the_first_run_only() {
    let job = job_starting("start = \"latest\"");
    job.run().succeeds();
    job.write("events", 1, [event("while-down", 4)]);
    job.run().succeeds();
    assert_eq!(keys(&job), ["while-down"]);
}

#[test]
fn new_partitions_are_read_whole_whenever_they_appear() {
    let job = Job::counting(Broker::shared(), 1).with_inputs("start = \"latest\"");
    let running = job.start();
    job.await_no_lag();
    job.broker.widen_topic(&job.topic("events"), 2);
    job.write("events", 1, [event("while-up", 1)]);
    job.await_rows("main", 1);
    running.terminate().succeeds();

    job.broker.widen_topic(&job.topic("events"), 3);
    job.write("events", 2, [event("while-down", 2)]);
    let _running = job.start();
    assert_eq!(counts(&job.await_rows("main", 2)), ["while-down 1", "while-up 1"]);
}

/// Past 128 partitions, a commit stores only the positions that have moved.
#[test]
fn the_positions_of_many_partitions_outlast_a_crash_a_rebuild_and_a_savepoint() {
    let job = Job::counting(Broker::shared(), 140);
    let (running, mut written) = (job.start(), 0);
    let mut write = |partitions: &[i32]| {
        partitions.iter().for_each(|partition| job.write("events", *partition, [event("a", 1)]));
        written += partitions.len();
        job.await_rows("main", written);
    };
    write(&Vec::from_iter(0..40));
    write(&[3, 139]);
    drop(running);
    let running = job.start();
    write(&[3]);
    write(&[77]);
    drop(running);

    job.wipe("state");
    let running = job.start();
    write(&[139]);
    write(&[0]);
    running.terminate().succeeds();

    let saved = job.command("savepoint job.toml --state state").finish().succeeds().stdout;
    job.command("reset job.toml --yes").finish().succeeds();
    let running = job.command(&format!("run job.toml --state loaded --from-savepoint {}", saved.trim()));
    write(&[0, 77]);
    job.await_no_lag();
    running.terminate().succeeds();
    assert_eq!(job.rows("main").len(), 48);
    assert!(counts(&job.rows("main")).contains(&"a 48".to_owned()));
}

#[test]
fn raw_records_are_keyed_and_timed_by_kafka() {
    let job = Job::new(Broker::shared(), "tests/guests/misbehaving", "").input("bytes", 1, "format = \"raw\"");
    let job = job.input("json", 1, "key = \"@key\"").with_inputs(BOUNDED);
    let (sender, bytes, json) = (job.broker.sender(), job.topic("bytes"), job.topic("json"));
    sender.send(BaseRecord::to(&bytes).key(&b"k"[..]).timestamp(at(1)).payload(b"\xff\x00 not JSON"));
    sender.send(BaseRecord::to(&bytes).timestamp(at(2)).payload(b"without a key"));
    sender.send(BaseRecord::to(&json).key(&b"k"[..]).timestamp(at(3)).payload(b"{\"key\":\"other\"}"));
    sender.flush();
    job.run().succeeds();

    let wanted = [format!("bytes k {}", at(1)), format!("json k {}", at(3))];
    assert_eq!(show(&job.rows("main"), &["input", "key", "at"]), wanted);
    assert_eq!(show(&job.rows("dead-letter"), &["input", "offset"]), ["bytes 1"]);
}

#[test]
fn two_inputs_can_read_one_topic() {
    let mut job = Job::counting(Broker::shared(), 1).with_inputs(BOUNDED);
    let topic = job.topic("events");
    job.tables = format!("[[input]]\nname = \"again\"\ntopic = \"{topic}\"\nkey = \"key\"\n{BOUNDED}");
    job.write("events", 0, [event("a", 1)]);
    job.run().succeeds();
    assert_eq!(show(&job.rows("main"), &["input"]), ["again", "events"]);
}

#[test]
fn batches_of_every_compression_are_read() {
    let job = Job::new(Broker::shared(), "tests/guests/misbehaving", "");
    let mut job = job.with_inputs(BOUNDED);
    for codec in ["gzip", "lz4", "snappy", "zstd"] {
        job.broker.create_topic(&job.topic(codec), 1, &[("compression.type", codec)]);
        job.inputs.push((codec, "key = \"key\"".into()));
        job.write(codec, 0, [event(codec, 1)]);
    }
    job.run().succeeds();
    assert_eq!(keys(&job), ["gzip", "lz4", "snappy", "zstd"]);
}

#[test]
fn a_missing_topic_is_named() {
    let mut job = Job::counting(Broker::shared(), 1);
    job.inputs[0].0 = "evnets";
    job.run().fails_with(&[&job.topic("evnets"), "does not exist"]);
}

#[test]
fn expired_offsets_stop_the_job() {
    let job = Job::counting(Broker::shared(), 1).with_inputs(BOUNDED);
    job.write("events", 0, [event("a", 1)]);
    job.run().succeeds();
    job.write("events", 0, [event("b", 2), event("c", 3), event("d", 4)]);
    job.broker.expire(&job.topic("events"), 0, 3);

    job.run().fails_with(&["offsets 1 to 2 of partition 0", &job.topic("events"), "expired", "mortise reset"]);
    assert_eq!(keys(&job), ["a"]);
}

#[test]
fn offsets_that_expire_under_a_running_job_stop_it() {
    let job = Job::counting(Broker::shared(), 1);
    let running = job.start();
    job.await_no_lag();
    // An open transaction keeps the job from reading the records before they expire.
    let open = job.broker.transaction();
    open.produce(&job.topic("events"), 0, [event("a", 1), event("b", 2)]);
    job.broker.expire(&job.topic("events"), 0, 1);
    open.commit();
    running.finish().fails_with(&["partition 0", &job.topic("events"), "expired"]);
}

#[test]
fn a_topic_that_was_created_again_stops_the_job() {
    let job = Job::counting(Broker::shared(), 1);
    job.write("events", 0, [event("a", 1)]);
    let running = job.start();
    job.await_no_lag();
    job.broker.delete_topic(&job.topic("events"));
    running.finish().fails_with(&[&job.topic("events")]);

    job.broker.create_topic(&job.topic("events"), 1, &[]);
    job.write("events", 0, [event("b", 2), event("c", 3)]);
    job.run().fails_with(&[&job.topic("events"), "created again"]);
    assert_eq!(keys(&job), ["a"]);
}
