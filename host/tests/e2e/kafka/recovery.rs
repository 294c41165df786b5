//! State that lives in topics: rebuilding it, handing it over and deleting it.

use rdkafka::producer::BaseRecord;

use super::*;

/// Has counted `a` twice and `b` once.
fn job_with_state() -> Job<'static> {
    let job = Job::counting(Broker::shared(), 1).with_inputs(BOUNDED);
    job.write("events", 0, [event("a", 1), event("a", 2), event("b", 3)]);
    job.run().succeeds();
    job
}

fn internal_topics(job: &Job<'_>) -> Vec<String> {
    let prefix = job.topic("mortise-");
    let mut names: Vec<_> =
        job.broker.topic_names().iter().filter_map(|name| name.strip_prefix(&prefix)).map(String::from).collect();
    names.sort();
    names
}

#[test]
fn a_deleted_state_folder_is_rebuilt_with_its_timers() {
    let job = Job::orders(Broker::shared(), 1).with_inputs(BOUNDED);
    job.write("orders", 0, [order("o1", at(0)), order("o2", at(1))]);
    job.run().succeeds();
    job.wipe("state");

    job.write("orders", 0, [order("o3", at(30))]);
    job.write("payments", 0, [payment("o1", at(5)), payment("o3", at(31))]);
    let said = job.run().succeeds().stderr;
    assert!(said.contains("rebuilding"), "{said}");
    assert_eq!([ids(&job.rows("main")), ids(&job.rows("timeout"))], [vec!["o1", "o3"], vec!["o2"]]);
}

#[test]
fn a_folder_that_is_behind_reads_only_the_tail() {
    let job = job_with_state();
    job.write("events", 0, [event("a", 4)]);
    job.start_in("elsewhere").finish().succeeds();
    job.write("events", 0, [event("a", 5)]);
    let said = job.run().succeeds().stderr;
    assert!(!said.contains("rebuilding"), "{said}");
    assert_eq!(counts(&job.rows("main")), ["a 1", "a 2", "a 3", "a 4", "b 1"]);
}

#[test]
fn a_folder_older_than_the_tombstones_is_rebuilt_if_it_is_behind() {
    let job = Job::counting(Broker::shared(), 1).with_inputs(BOUNDED);
    let settings = [("cleanup.policy", "compact"), ("max.message.bytes", "16777216"), ("delete.retention.ms", "1")];
    job.broker.create_topic(&job.topic("mortise-changelog-1"), 2, &settings);
    let rebuilds = |state: &str, seconds| {
        job.write("events", 0, [event("a", seconds)]);
        job.start_in(state).finish().succeeds().stderr.contains("rebuilding")
    };
    let rebuilt = [rebuilds("state", 1), rebuilds("state", 2), rebuilds("elsewhere", 3), rebuilds("state", 4)];
    assert_eq!(rebuilt, [false, false, true, true]);
    assert_eq!(counts(&job.rows("main")), ["a 1", "a 2", "a 3", "a 4"]);
}

#[test]
fn state_is_rebuilt_from_topics_that_have_been_compacted() {
    let job = Job::orders(Broker::shared(), 1).with_inputs(BOUNDED);
    let eager = [("segment.ms", "1"), ("min.cleanable.dirty.ratio", "0"), ("delete.retention.ms", "1")];
    let settings = [&eager[..], &[("cleanup.policy", "compact"), ("max.message.bytes", "16777216")]].concat();
    let changelog = job.topic("mortise-changelog-1");
    job.broker.create_topic(&changelog, 2, &settings);
    job.broker.create_topic(&job.topic("mortise-control"), 1, &settings);
    let forgotten =
        |prefix: &'static str, time| (0..8).map(move |number| order(&format!("{prefix}{number}"), at(time)));
    let stages: [(Vec<_>, i64); 3] =
        [(forgotten("gone", 0).collect(), 0), (vec![order("open", at(20))], 20), (forgotten("new", 21).collect(), 21)];
    for (orders, time) in stages {
        job.write("orders", 0, orders);
        job.write("payments", 0, [payment(&format!("unknown{time}"), at(time))]);
        job.run().succeeds();
    }
    eventually("compaction", || {
        let is_gone = |key: &[u8]| key.windows(4).any(|part| part == b"gone");
        let records = job.broker.records(&changelog);
        (!records.iter().any(|record| record.key().is_some_and(is_gone) && record.payload().is_some())).then_some(())
    });

    job.wipe("state");
    job.write("payments", 0, [payment("open", at(22))]);
    let job = job.with("on-end = \"flush\"");
    job.run().succeeds();
    assert_eq!(ids(&job.rows("main")), ["open"]);
    assert_eq!(ids(&job.rows("timeout")), ids(&forgotten("gone", 0).chain(forgotten("new", 21)).collect::<Vec<_>>()));
}

#[test]
fn an_internal_topic_that_would_lose_state_is_refused() {
    let job = Job::counting(Broker::shared(), 1);
    job.broker.create_topic(&job.topic("mortise-changelog-1"), 2, &[]);
    job.run().fails_with(&[&job.topic("mortise-changelog-1"), "cleanup.policy=compact"]);
}

#[test]
fn state_whose_topics_have_vanished_is_refused_and_kept() {
    let job = job_with_state();
    job.broker.delete_topic(&job.topic("mortise-control"));
    job.start_in("elsewhere").finish().fails_with(&[&job.topic("mortise-changelog-1"), "does not describe"]);
    job.broker.delete_topic(&job.topic("mortise-changelog-1"));
    for _ in 0..2 {
        job.run().fails_with(&["holds state", "are gone", "mortise reset"]);
    }
    assert_eq!(internal_topics(&job), NONE);
}

#[test]
fn a_changelog_that_was_created_again_is_refused() {
    let job = job_with_state();
    let changelog = job.topic("mortise-changelog-1");
    job.broker.delete_topic(&changelog);
    job.broker.create_topic(&changelog, 2, &[("cleanup.policy", "compact"), ("max.message.bytes", "16777216")]);
    job.start_in("elsewhere").finish().fails_with(&[&changelog, "has been deleted"]);
}

#[test]
fn a_second_process_fences_the_first_even_while_it_is_quiet() {
    let job = Job::counting(Broker::shared(), 1);
    job.write("events", 0, [event("a", 1)]);
    let first = job.start();
    job.await_rows("main", 1);

    let second = job.start_in("elsewhere");
    first.finish().fails_with(&["has taken over this job", &format!("pid {}", second.pid())]);
    job.write("events", 0, [event("a", 2)]);
    assert_eq!(counts(&job.await_rows("main", 2)), ["a 1", "a 2"]);
    second.terminate().succeeds();
}

#[test]
fn a_start_that_does_not_fit_leaves_the_running_process_alone() {
    let mut job = Job::counting(Broker::shared(), 1);
    job.write("events", 0, [event("a", 1)]);
    let running = job.start();
    job.await_rows("main", 1);

    job.options = "shards = 3".into();
    job.start_in("elsewhere").finish().fails_with(&["shards"]);
    job.options = "shards = 2".into();
    job.inputs[0].1 = "key = \"other\"\ntimestamp = \"ts\"".into();
    job.start_in("elsewhere").finish().fails_with(&["key", "mortise reset"]);

    job.write("events", 0, [event("a", 2)]);
    assert_eq!(counts(&job.await_rows("main", 2)), ["a 1", "a 2"]);
    running.terminate().succeeds();
}

#[test]
fn sigterm_commits_what_has_been_read() {
    let job = Job::counting(Broker::shared(), 1).with("commit-interval = \"10m\"");
    job.write("events", 0, [event("a", 1)]);
    let mut running = job.start();
    // Only the first rows of a run are committed ahead of the interval.
    job.await_rows("main", 1);
    job.write("events", 0, [event("a", 2), json!({"key": "b", "ts": at(3), "do": "flood-log", "count": 1})]);
    running.says("line 0");
    assert_eq!(counts(&job.rows("main")), ["a 1"]);

    running.terminate().succeeds();
    assert_eq!(counts(&job.rows("main")), ["a 1", "a 2"]);
    assert_eq!(job.broker.group_offsets(&job.name, &job.topic("events")), [Some(3)]);
}

#[test]
fn a_transaction_left_open_in_an_internal_topic_is_named_and_waited_for() {
    for topic in ["mortise-control", "mortise-changelog-1"] {
        let job = job_with_state();
        let stray = job.broker.transaction();
        for row in ["one", "two"].map(str::as_bytes) {
            stray.send(BaseRecord::to(&job.topic(topic)).partition(0).key(row).payload(row));
        }
        stray.flush();
        job.write("events", 0, [event("a", 4)]);
        let mut waiting = job.start();
        waiting.says(&format!("in partition 0 of the topic {}; if that outlasts", job.topic(topic)));

        stray.abort();
        waiting.finish().succeeds();
        assert_eq!(counts(&job.rows("main")), ["a 1", "a 2", "a 3", "b 1"]);
    }
}

#[test]
fn a_savepoint_changes_the_number_of_shards() {
    let mut job = job_with_state();
    job.tables = "[savepoints]\nlocation = \"saved\"".into();
    // An empty folder, so that the savepoint has to come from the changelog.
    let taken = job.command("savepoint job.toml --state elsewhere").finish().succeeds();
    job.command("reset job.toml --state elsewhere --yes").finish().succeeds();

    job.options = "shards = 5".into();
    job.write("events", 0, [event("a", 4), event("b", 5)]);
    job.command(&format!("run job.toml --state state --from-savepoint {}", taken.stdout.trim())).finish().succeeds();
    job.wipe("state");
    job.write("events", 0, [event("a", 6)]);
    job.run().succeeds();
    assert_eq!(counts(&job.rows("main")), ["a 1", "a 2", "a 3", "a 4", "b 1", "b 2"]);
    assert_eq!(job.broker.settled_ends(&job.topic("mortise-changelog-1")).len(), 5);
}

#[test]
fn a_rollback_with_state_begins_a_new_changelog_that_older_folders_follow() {
    let mut job = job_with_state().with_inputs("");
    let mut running = job.command("run job.toml --state elsewhere --watch");
    running.says("is running");
    let first_plugin = job.plugin.clone();
    job.plugin = first_plugin.replace("config = {", "config = { tag = \"second\",");
    job.save();
    running.says("now running version");
    job.write("events", 0, [event("a", 4)]);
    job.await_rows("main", 4);

    job.workspace.run("rollback job.toml --with-state --yes").succeeds();
    job.await_rows("main", 5);
    running.terminate().succeeds();
    assert_eq!(internal_topics(&job), ["changelog-2", "control"]);

    job.plugin = first_plugin;
    job.write("events", 0, [event("a", 5)]);
    let job = job.with_inputs(BOUNDED);
    assert!(job.run().succeeds().stderr.contains("rebuilding"));
    let wanted = ["a 1 null", "a 2 null", "a 3 null", "a 3 second", "a 4 null", "b 1 null"];
    assert_eq!(show(&job.rows("main"), &["key", "count", "tag"]), wanted);
}

#[test]
fn reset_names_what_it_deletes_and_spares_inputs_and_outputs() {
    let job = job_with_state();
    let asked = job.command("reset job.toml --state state").finish();
    asked.fails_with(&[&job.topic("mortise-control"), &job.topic("mortise-changelog-1"), "consumer group"]);
    assert_eq!(internal_topics(&job), ["changelog-1", "control"]);

    job.command("reset job.toml --state state --yes").finish().succeeds();
    assert_eq!(internal_topics(&job), NONE);
    assert_eq!(job.broker.group_offsets(&job.name, &job.topic("events")), [None]);
    job.run().succeeds();
    assert_eq!(counts(&job.rows("main")), ["a 1", "a 1", "a 2", "a 2", "b 1", "b 1"]);
}
