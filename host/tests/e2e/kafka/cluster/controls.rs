//! Commands that any node carries out for the whole job.

use super::*;
use crate::support::shop::Shop;

fn events(keys: Range<usize>, action: &str) -> impl Iterator<Item = Value> {
    keys.map(move |key| json!({"key": format!("k{key}"), "ts": at(1), "do": action, "count": 1}))
}

fn lag(status: &Value) -> u64 {
    list(&status["time"]["inputs"][0]["partitions"]).iter().filter_map(|partition| partition["lag"].as_u64()).sum()
}

#[test]
fn a_pause_holds_on_every_node_also_on_one_that_starts_later_and_metrics_add_up() {
    let mut cluster = Cluster::of_two(Job::counting(Broker::shared(), 2));
    cluster.job.write("events", 0, events(0..60, "echo"));
    cluster.await_status("the records", |status| status["records_in"] == 60 && status["keys"] == 60);
    for name in ["records_in_total", "keys", "shard_keys"] {
        let parts = ["a", "b"].map(|node| cluster.metric(node, name));
        assert!(parts[0] + parts[1] == 60.0 && parts[0] * parts[1] > 0.0, "{name}: {parts:?}");
    }

    cluster.ask("a", "pause", "").succeeds();
    assert_eq!(cluster.answer("b", "status", "")["status"]["phase"], "paused");
    (0..2).for_each(|partition| cluster.job.write("events", partition, events(0..30, "echo")));
    cluster.start("c");
    cluster.await_status("three paused nodes", |status| {
        let is_paused = |node: &&Value| node["phase"] == "paused" && list(&node["shards"]).len() == SHARDS / 3;
        list(&status["nodes"]).iter().filter(is_paused).count() == 3 && lag(status) == 60
    });
    assert_eq!(cluster.job.rows("main").len(), 60);
    cluster.ask("c", "resume", "").succeeds();
    assert_eq!(cluster.job.await_rows("main", 120).len(), 120);
}

#[test]
fn logs_a_shadow_and_a_retry_cover_every_nodes_keys() {
    let mut cluster = Cluster::of_two(Job::counting(Broker::shared(), 2).with("probation = '0s'"));
    cluster.job.write("events", 0, events(0..20, "flood-log"));
    eventually("every key's line", || {
        (cluster.ask("a", "logs", "").succeeds().stdout.matches("line 0").count() == 20).then_some(())
    });

    cluster.ask("a", "deploy", "--shadow --set tag=new").succeeds();
    cluster.job.write("events", 1, events(0..40, "echo"));
    eventually("every key's difference", || {
        (cluster.answer("b", "shadow", "")["outputs"]["main"]["changed"] == 40).then_some(())
    });
    cluster.ask("b", "discard", "").succeeds();
    cluster.ask("a", "shadow", "").fails_with(&["has no shadow"]);

    // Only the config says what to do with these, so another version does better.
    cluster.ask("a", "deploy", "--shadow --set do=error").succeeds();
    cluster.ask("b", "promote", "").succeeds();
    let version = cluster.answer("b", "status", "")["status"]["version"].take();
    cluster
        .await_status("the promotion", |status| list(&status["nodes"]).iter().all(|node| node["version"] == version));
    cluster.job.write("events", 0, (0..30).map(|key| event(&format!("new{key}"), 2)));
    cluster.await_status("the dead letters", |status| status["dead_letters_waiting"] == 30);
    cluster.ask("a", "rollback", "").succeeds();
    cluster.await_status("the rollback", |status| list(&status["nodes"]).iter().all(|node| node["version"] != version));
    assert_eq!(["a", "b"].map(|node| cluster.answer(node, "dead-letters", "--retry")["retried"].take()), [30, 0]);
    cluster.stop();
    assert_eq!(show(&cluster.job.rows("main"), &["count"]), vec!["1"; 70]);
}

#[test]
fn a_rollback_with_state_takes_every_node_back_and_keeps_a_pause() {
    let job = Job::counting(Broker::shared(), 2).with("savepoints.location = 'shared'");
    let mut cluster = Cluster::of_two(job);
    cluster.job.write("events", 0, events(0..20, "echo"));
    cluster.job.await_rows("main", 20);
    let version = cluster.answer("a", "deploy", "--set tag=new")["deployment"]["version"].take();
    cluster.await_status("the deploy", |status| list(&status["nodes"]).iter().all(|node| node["version"] == version));
    cluster.job.write("events", 1, events(0..20, "echo"));
    cluster.job.await_rows("main", 40);
    eventually("the savepoint", || list(&cluster.answer("b", "savepoint", "--list")).first().map(drop));

    cluster.ask("a", "pause", "").succeeds();
    cluster.ask("b", "rollback", "--with-state --yes").succeeds();
    cluster.start("c");
    cluster.await_status("three paused nodes", |status| {
        list(&status["nodes"]).iter().filter(|node| node["phase"] == "paused" && node["shards"][0].is_u64()).count()
            == 3
    });
    assert_eq!(cluster.job.rows("main").len(), 40);
    cluster.ask("c", "resume", "").succeeds();
    cluster.job.await_rows("main", 60);
    cluster.await_balance();
    cluster.stop();
    let expected = ["1 null", "2 new", "2 null"].map(|row| [row; 20]).concat();
    assert_eq!(show(&cluster.job.rows("main"), &["count", "tag"]), expected);
}

impl Cluster<'_> {
    /// Runs two nodes until they end by themselves.
    fn run_to_end(&mut self) {
        ["a", "b"].into_iter().for_each(|node| self.start(node));
        ["a", "b"]
            .into_iter()
            .for_each(|node| assert!(self.take(node).finish().succeeds().stderr.contains("Finished")));
    }
}

#[test]
fn every_node_stops_at_the_ends_and_a_later_run_goes_on() {
    let job = workload::job(Broker::shared()).with_inputs(&workload::bounded());
    let (workload, mut cluster) = (Workload::new(3000, 6), Cluster::new(job));
    workload.send(&cluster.job, &cluster.job.broker.sender(), 0..1500);
    cluster.run_to_end();
    workload.send(&cluster.job, &cluster.job.broker.sender(), 1500..workload.records.len());
    cluster.rewrite("job.toml", &[(CLUSTER, &format!("{CLUSTER}\non-end = 'flush'"))]);
    cluster.run_to_end();
    assert_eq!(workload.tally(&cluster.job), workload::Tally { lost: 0, duplicated: 0, wrong: 0 });
}

#[test]
fn a_bounded_run_ends_only_when_every_stage_has() {
    let (shop, mut cluster) =
        (Shop::new(2000, 7), Cluster::new(Job::wide_table(Broker::shared()).with_inputs(BOUNDED)));
    for part in [0..1000, 1000..2000] {
        shop.send(&cluster.job.name, &cluster.job.broker.sender(), part.clone());
        cluster.run_to_end();
        cluster.job.broker.settled_ends(&cluster.job.topic("main"));
        assert!(cluster.job.broker.compacted(&cluster.job.topic("main")) == shop.expected(part.end));
    }
}

#[test]
fn time_waits_for_a_new_partition_that_no_router_has_yet() {
    let cluster = Cluster::of_two(Job::counting(Broker::shared(), 2).with("delivery = 'event-time'"));
    let written = wrong_time::write_while_partitions_are_added(&cluster.job);
    eventually("every row", || {
        (cluster.job.rows("main").len() + cluster.job.rows("late").len() == written).then_some(())
    });
    assert_eq!(counts(&cluster.job.rows("late")), NONE);
}

#[test]
fn a_row_above_kafkas_default_limit_passes_between_stages_and_can_be_looked_up() {
    let (mut job, rule) = (Job::counting(Broker::shared(), 1), component("tests/guests/misbehaving"));
    job.options += "\nlimits = { row-size = '4MiB', record-size = '4MiB', value-size = '4MiB', call-time = '60s' }";
    job.tables = format!(
        "[[stage]]\nname = 'grow'\ninput = [{{ from = 'events' }}]\nselect.from.events.types = {{ key = 'STRING' }}\n\
         select.columns = {{ key = 'events.key', padding = \"REPEAT(REPEAT('x', 1000), 2500)\", do = \"'map-fill'\", bytes = '2000000' }}\n\
         [[stage]]\nname = 'keep'\nplugin.path = '{rule}'\ninput = [{{ from = 'grow', key = 'key' }}]"
    );
    let mut cluster = Cluster::of_two(Job { plugin: String::new(), ..job });
    cluster.job.write("events", 0, (0..6).map(|key| event(&format!("k{key}"), 1)));
    cluster.await_status("every key", |status| status["keys"] == 6 && status["dead_lettered"] == 0);
    for node in ["a", "b"] {
        assert!(cluster.ask(node, "state", "k1 --stage keep").succeeds().stdout.contains("xxx"));
    }
}

#[test]
fn an_idle_cluster_says_less_and_still_fires_timers_and_takes_a_new_node() {
    let job = Job::orders(Broker::shared(), 2).with("advance-when-idle = true").with_inputs("idle-after = '1s'");
    let mut cluster = Cluster::of_two(job);
    cluster.job.write("orders", 0, [order("o1", now() + 10_000)]);
    let said = |cluster: &Cluster<'_>| cluster.job.broker.settled_ends(&cluster.job.topic("mortise-nodes"))[0];
    // Busy nodes send two reports a second each, besides their watermarks.
    eventually("the nodes to fall quiet", || {
        let before = said(&cluster);
        std::thread::sleep(std::time::Duration::from_secs(5));
        (said(&cluster) - before < 20).then_some(())
    });
    assert_eq!(cluster.job.await_rows("timeout", 1)[0]["order_id"], "o1");
    cluster.await_balance();
    cluster.start("c");
    cluster.await_balance();
}
