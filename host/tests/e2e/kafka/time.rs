//! Failures of time that users of other engines have reported.

use std::thread::sleep;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::json;

use super::*;

const IDLE: &str = "idle-after = \"1s\"";
/// Where a scenario is that time passes while nothing may happen, only waiting can show it.
const THREE_IDLE_PERIODS: Duration = Duration::from_secs(3);

#[test]
fn a_partition_that_was_never_written_goes_idle() {
    let job = Job::orders(Broker::shared(), 2).with_inputs(IDLE);
    job.write("orders", 0, [order("o1", at(0)), order("o2", at(20))]);
    let running = job.start();
    job.await_rows("timeout", 1);
    running.terminate().succeeds();
    assert_eq!(ids(&job.rows("timeout")), ["o1"]);
}

#[test]
fn time_follows_the_clock_through_silence_only_if_asked_to() {
    let following = Job::orders(Broker::shared(), 1).with("advance-when-idle = true").with_inputs(IDLE);
    let standing = Job::orders(Broker::shared(), 1).with_inputs(IDLE);
    let created = now();
    [&following, &standing].iter().for_each(|job| job.write("orders", 0, [order("o1", created)]));
    let (_following, mut running) = (following.start(), standing.start());

    assert_eq!(ids(&following.await_rows("timeout", 1)), ["o1"]);
    assert!(now() >= created + 10_000);
    running.says("`advance-when-idle = true` lets time follow the clock");
    running.terminate().succeeds();
    assert_eq!(ids(&standing.rows("timeout")), NONE);
}

#[test]
fn a_record_that_could_not_be_read_for_long_is_not_late() {
    let job = Job::orders(Broker::shared(), 1).with("delivery = \"event-time\"").with_inputs(IDLE);
    job.write("orders", 0, [order("o1", at(0))]);
    let running = job.start();
    job.await_no_lag();

    running.signal(Signal::STOP);
    job.write("orders", 0, [order("o2", at(100))]);
    job.write("payments", 0, [payment("o1", at(5))]);
    sleep(THREE_IDLE_PERIODS);
    running.signal(Signal::CONT);

    assert_eq!(ids(&job.await_rows("main", 1)), ["o1"]);
    running.terminate().succeeds();
    assert_eq!([ids(&job.rows("timeout")), ids(&job.rows("late"))], [NONE; 2]);
}

fn job_with_one_payment_committed() -> Job<'static> {
    let job = Job::orders(Broker::shared(), 1).with_inputs(IDLE);
    job.write("orders", 0, [order("o1", at(0)), order("o2", at(0)), order("o3", at(60))]);
    let first = job.broker.transaction();
    first.produce(&job.topic("payments"), 0, [payment("o1", at(5))]);
    first.commit();
    job
}

#[test]
fn transaction_markers_and_aborted_records_leave_no_lag() {
    let job = job_with_one_payment_committed();
    let second = job.broker.transaction();
    second.produce(&job.topic("payments"), 0, [payment("o2", at(6))]);
    second.abort();

    let _running = job.start();
    assert_eq!(ids(&job.await_rows("timeout", 1)), ["o2"]);
    job.await_no_lag();
    assert_eq!(job.broker.group_offsets(&job.name, &job.topic("payments")), [Some(4)]);
    assert_eq!(ids(&job.rows("main")), ["o1"]);
}

#[test]
fn a_partition_with_an_open_transaction_is_not_idle() {
    let job = job_with_one_payment_committed();
    let second = job.broker.transaction();
    second.produce(&job.topic("payments"), 0, [payment("o2", at(6))]);

    let _running = job.start();
    job.await_rows("main", 1);
    sleep(THREE_IDLE_PERIODS);
    second.commit();
    assert_eq!(ids(&job.await_rows("main", 2)), ["o1", "o2"]);
    assert_eq!(ids(&job.rows("timeout")), NONE);
}

#[test]
fn the_watermark_survives_a_kill() {
    let job = Job::new(Broker::shared(), "plugins/sessionize", "gap = \"5s\"");
    let job = job.input("clicks", 1, "key = \"key\"\ntimestamp = \"ts\"");
    job.write("clicks", 0, [event("a", 1), event("a", 12)]);
    let running = job.start();
    job.await_rows("main", 1);
    drop(running);

    job.write("clicks", 0, [event("a", 3), event("a", 25)]);
    let job = job.with_inputs(BOUNDED);
    job.run().succeeds();
    assert_eq!(show(&job.rows("main"), &["start", "count"]), [format!("{} 1", at(1)), format!("{} 1", at(12))]);
    assert_eq!(job.rows("late"), [event("a", 3)]);
}

#[test]
fn the_watermark_survives_a_swap() {
    let job = Job::new(Broker::shared(), "plugins/sessionize", "gap = \"5s\"");
    let mut job = job.input("clicks", 1, "key = \"key\"\ntimestamp = \"ts\"");
    job.write("clicks", 0, [event("a", 1), event("a", 12)]);
    let mut running = job.command("run job.toml --watch");
    job.await_rows("main", 1);
    job.plugin = job.plugin.replace("5s", "6s");
    job.save();
    running.says("now running version");

    job.write("clicks", 0, [event("a", 3), event("a", 25)]);
    assert_eq!(show(&job.await_rows("main", 2), &["start"]), [at(1).to_string(), at(12).to_string()]);
    assert_eq!(job.rows("late"), [event("a", 3)]);
}

#[test]
fn a_record_from_the_future_does_not_move_the_watermark() {
    let job = Job::orders(Broker::shared(), 1).with_inputs(BOUNDED);
    let created = now();
    let records = [order("o1", created), order("o9", created + 7_200_000), order("o8", i64::MAX)];
    job.write("orders", 0, records.into_iter().chain([payment("o1", created + 5000)]));
    job.write("payments", 0, [order("o2", created + 60_000)]);
    job.run().succeeds();

    assert_eq!([ids(&job.rows("main")), ids(&job.rows("timeout"))], [vec!["o1"], vec![]]);
    let letters = job.rows("dead-letter");
    assert_eq!(show(&letters, &["input", "offset"]), ["orders 1", "orders 2"]);
    assert!(letters.iter().all(|letter| letter["cause"].to_string().contains("max-future")), "{letters:?}");
}

#[test]
fn timestamps_in_seconds_need_their_unit() {
    let run = |unit: &str| {
        let job =
            Job::orders(Broker::shared(), 1).with("on-end = \"flush\"").with_inputs(&format!("{BOUNDED}\n{unit}"));
        job.write("orders", 0, [order("o1", 1_700_000_000)]);
        job.write("payments", 0, [payment("o1", 1_700_000_060)]);
        (job.run().succeeds().stderr, job)
    };
    let (said, job) = run("timestamp-unit = \"s\"");
    assert_eq!([ids(&job.rows("timeout")), ids(&job.rows("unmatched"))], [["o1"]; 2]);
    assert!(!said.contains("timestamp-unit"), "{said}");
    let (said, _) = run("");
    assert!(said.contains("timestamp-unit"), "{said}");
}

#[test]
fn state_expires_by_event_time_however_long_the_job_was_down() {
    let job = Job::counting(Broker::shared(), 1).with_inputs(BOUNDED);
    let two_hours_ago = now() - 7_200_000;
    let remember =
        |key: &str, seconds: i64| json!({"key": key, "ts": two_hours_ago + seconds * 1000, "do": "remember"});
    job.write("events", 0, [remember("a", 0), remember("b", 0)]);
    job.run().succeeds();
    job.write("events", 0, [remember("a", 30), remember("b", 90)]);
    job.run().succeeds();
    assert_eq!(show(&job.rows("main"), &["key", "found"]), ["a false", "a true", "b false", "b false"]);
}

#[test]
fn a_required_input_holds_time_while_its_producer_is_down() {
    let mut job = Job::orders(Broker::shared(), 1).with_inputs(IDLE);
    job.inputs[1].1 += "\nrequired = true";
    job.write("orders", 0, [order("o1", at(0)), order("o2", at(100))]);
    let mut running = job.start();
    running.says("of input `payments` holds the watermark: the input is idle but has `required = true`");

    job.write("payments", 0, [payment("o1", at(5))]);
    assert_eq!(ids(&job.await_rows("main", 1)), ["o1"]);
    assert_eq!(ids(&job.rows("timeout")), NONE);
}

#[test]
fn a_backfill_leaves_time_where_it_is_for_the_next_run() {
    let job = Job::orders(Broker::shared(), 1).with_inputs(BOUNDED);
    job.write("orders", 0, [order("o1", at(0))]);
    job.run().succeeds();
    assert_eq!([ids(&job.rows("main")), ids(&job.rows("timeout"))], [NONE; 2]);

    job.write("payments", 0, [payment("o1", at(5))]);
    job.run().succeeds();
    assert_eq!(ids(&job.rows("main")), ["o1"]);
}

#[test]
fn event_time_delivery_gives_the_same_rows_from_topics_as_from_files() {
    let workload = workload::Workload::new(6000, 7);
    let job = workload::job(Broker::shared()).with("on-end = \"flush\"").with_inputs(&workload::bounded());
    workload.send(&job, &job.broker.sender(), 0..workload.records.len());
    job.run().succeeds();

    let mut from_files = format!("delivery = \"event-time\"\n{}\n", job.plugin);
    for (input, fields) in &job.inputs {
        let records = workload.records.iter().filter(|record| record.input == *input);
        job.workspace.write_lines(&format!("{input}.jsonl"), records.map(|record| &record.line));
        from_files += &format!("[[input]]\nname = \"{input}\"\nfile = \"{input}.jsonl\"\n{fields}\n");
        from_files += &format!("{}\n", workload::DISORDER);
    }
    job.workspace.write("files.toml", from_files);
    job.workspace.run("run files.toml --out out").succeeds();

    let fields = ["order_id", "status", "type", "created_at", "at"];
    for output in workload::OUTPUTS {
        let rows = show(&job.rows(output), &fields);
        assert!(rows.len() > 100);
        assert_eq!(rows, show(&job.workspace.rows(&format!("out/{output}.jsonl")), &fields), "{output}");
    }
}
