//! What must not move event time, and setting it back if it has.

use rdkafka::producer::BaseRecord;

use super::*;

const YEAR: i64 = 365 * 86_400_000;

/// One order, then one from a producer whose clock is a year ahead.
fn write_with_bad_clock(job: &Job<'_>, created: i64) {
    job.write("orders", 0, [order("o1", created)]);
    let (sender, topic, row) = (job.broker.sender(), job.topic("orders"), order("bad", created + YEAR).to_string());
    sender.send(BaseRecord::to(&topic).payload(row.as_bytes()).timestamp(created + YEAR));
    sender.flush();
}

fn orders_alone(options: &str) -> Job<'static> {
    let mut job =
        Job::new(Broker::shared(), "plugins/order-timeout", "timeout = '10s'").with("delivery = 'event-time'");
    // Since Kafka 4.0 a topic refuses such a record unless it is told otherwise.
    job.broker.create_topic(&job.topic("orders"), 1, &[("message.timestamp.after.max.ms", &i64::MAX.to_string())]);
    job.inputs.push(("orders", format!("key = 'order_id'\ntimestamp = 'ts'\n{options}")));
    job
}

#[test]
fn a_kafka_timestamp_that_is_ahead_of_the_hosts_clock_does_not_move_the_watermark() {
    let (job, created) = (orders_alone(BOUNDED), now());
    write_with_bad_clock(&job, created);
    job.write("orders", 0, [payment("o1", created + 1000), order("o2", created + 2000)]);
    job.run().succeeds();
    assert_eq!(
        [ids(&job.rows("main")), ids(&job.rows("timeout")), ids(&job.rows("late"))],
        [vec!["o1"], vec![], vec![]]
    );
    assert!(job.rows("dead-letter")[0]["cause"].to_string().contains("ahead of this host's clock"));
}

#[test]
fn a_watermark_that_has_run_ahead_is_pointed_out_and_set_back() {
    let (mut job, created) = (orders_alone(&format!("max-future = '1000d'\n{BOUNDED}")), now());
    write_with_bad_clock(&job, created);
    job.run().succeeds();
    assert_eq!(ids(&job.rows("timeout")), ["o1"]);

    job.inputs[0].1 = "key = 'order_id'\ntimestamp = 'ts'".into();
    let mut running = job.start();
    running.says("mortise repair JOB --watermark TIME");
    job.write("orders", 0, [order("o2", created + 1000)]);
    job.await_rows("late", 1);
    let repair =
        |flags: &str| job.command(&format!("repair job.toml --watermark {created} {flags}")).finish().succeeds();
    assert!(repair("").stderr.contains("Set time back"));
    job.write("orders", 0, [order("o3", created + 2000), payment("o3", created + 3000), order("o4", created + 4000)]);
    assert_eq!(ids(&job.await_rows("main", 1)), ["o3"]);
    running.terminate().succeeds();
    assert_eq!([ids(&job.rows("timeout")), ids(&job.rows("late"))], [["o1"], ["o2"]]);
    assert!(repair("--stopped").stderr.contains("Set time back") && repair("--stopped").stderr.contains("Nothing"));
}

/// Writes records in order while the topic grows twice, and gives their number. The last ones lift time past the rest.
pub(super) fn write_while_partitions_are_added(job: &Job<'_>) -> usize {
    let (topic, mut written) = (job.topic("events"), 0);
    for partitions in 2..=4 {
        if partitions > 2 {
            job.broker.widen_topic(&topic, partitions);
        }
        let sender = job.broker.sender();
        for _ in 0..20 {
            for partition in (0..partitions).rev() {
                sender.produce(&topic, partition, [event("k", written)]);
                written += 1;
            }
        }
        job.await_no_lag();
    }
    (0..4).for_each(|partition| job.write("events", partition, [event("end", written + 10)]));
    written as usize
}

#[test]
fn time_waits_for_the_first_records_of_a_new_partition() {
    let job = Job::counting(Broker::shared(), 2).with("delivery = 'event-time'");
    let _running = job.start();
    let written = write_while_partitions_are_added(&job);
    job.await_no_lag();
    assert_eq!([job.rows("late").len(), job.await_rows("main", written).len()], [0, written]);
}

#[test]
fn an_idle_job_commits_only_when_a_timer_is_due() {
    let job = Job::orders(Broker::shared(), 1).with("advance-when-idle = true").with_inputs("idle-after = '100ms'");
    job.write("orders", 0, [order("o1", now() - 60_000)]);
    let _running = job.start();
    job.await_rows("timeout", 1);
    let ends = || ["mortise-control", "mortise-changelog-1"].map(|topic| job.broker.settled_ends(&job.topic(topic)));
    let watermark = || {
        let status = job.workspace.run("status job.toml --json").succeeds().stdout;
        serde_json::from_str::<Value>(&status).unwrap()["status"]["time"]["watermark"].as_i64().unwrap()
    };
    let (before, then) = (ends(), watermark());
    eventually("time to pass", || (watermark() > then + 2000).then_some(()));
    assert_eq!(ends(), before);
}
