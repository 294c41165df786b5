//! Jobs of several stages on several processes.

use super::faults::{EVERY_FAULT, Fault, strike_while};
use super::*;
use crate::support::shop::Shop;

impl Cluster<'_> {
    #[track_caller]
    fn await_table(&self, shop: &Shop, changes: usize) {
        let (expected, main) = (shop.expected(changes), self.job.topic("main"));
        self.job.broker.await_table(&main, &expected);
        assert!(self.job.broker.compacted(&main) == expected);
    }
}

fn wide_table_survives(broker: &Broker, changes: usize, faults: &[Fault]) {
    let (shop, mut cluster) = (Shop::new(changes, seed()), Cluster::new(Job::wide_table(broker)));
    let name = cluster.job.name.clone();
    strike_while(&mut cluster, faults, "", changes, |part| {
        let (sender, end, slice) = (broker.sender(), part.end, part.len().div_ceil(10));
        part.step_by(slice).for_each(|start| shop.send(&name, &sender, start..end.min(start + slice)));
    });
    cluster.await_table(&shop, changes);
    cluster.stop();
    assert_eq!(broker.compacted(&cluster.job.topic("main")), shop.expected(changes));
    assert!(cluster.job.rows("dead-letter").is_empty());
    println!("{changes} changes: the model's {} rows", shop.expected(changes).len());
}

#[test]
#[ignore = "takes minutes: `make cluster-test` runs it"]
fn the_wide_table_survives_every_fault_on_three_brokers() {
    // It has no plugin to swap.
    wide_table_survives(&Broker::cluster(3), 40_000, &EVERY_FAULT[..5]);
}

#[test]
fn the_wide_table_survives_the_faults_of_nodes() {
    wide_table_survives(Broker::shared(), 6000, &[Fault::AddNode, Fault::Kill]);
}

#[test]
fn rows_in_the_links_go_into_a_savepoint_and_into_one_process() {
    let (shop, mut cluster) = (Shop::new(6000, 4), Cluster::new(Job::wide_table(Broker::shared())));
    let leave_rows_in_links = |cluster: &mut Cluster<'_>, part| {
        ["a", "b"].into_iter().for_each(|node| cluster.start(node));
        cluster.await_balance();
        cluster.ask("a", "pause", "--this-node").succeeds();
        let before = cluster.job.broker.settled_ends(&cluster.job.topic("mortise-links"));
        shop.send(&cluster.job.name, &cluster.job.broker.sender(), part);
        cluster.job.await_no_lag();
        eventually("rows in the links", || {
            (cluster.job.broker.settled_ends(&cluster.job.topic("mortise-links")) != before).then_some(())
        });
    };
    leave_rows_in_links(&mut cluster, 0..2000);
    cluster.stop();
    let alone = cluster.job.workspace.start("run alone.toml --state alone");
    cluster.await_table(&shop, 2000);
    alone.terminate().succeeds();

    leave_rows_in_links(&mut cluster, 2000..4000);
    cluster.ask("b", "pause", "").succeeds();
    let saved = cluster.answer("b", "savepoint", "--to saved");
    cluster.stop();
    cluster.job.workspace.run("reset job.toml --yes").succeeds();
    shop.send(&cluster.job.name, &cluster.job.broker.sender(), 4000..6000);
    cluster.rewrite("job.toml", &[(&format!("shards = {SHARDS}"), "shards = 2")]);
    cluster.start_with("c", &format!("--from-savepoint {}", saved["location"].as_str().unwrap()));
    cluster.await_table(&shop, 6000);
}

/// A backfill, in which no row between the stages may be late.
#[test]
fn time_passes_from_stage_to_stage_and_a_stage_is_swapped_on_every_node() {
    let (mut job, count) = (workload::job(Broker::shared()), component("examples/funnel"));
    job.tables = format!(
        "[[stage]]\nname = 'pair'\njoin = {{ kind = 'interval', type = 'left', lower = '0s', upper = '10s' }}\n\
         input = [{{ from = 'orders' }}, {{ from = 'payments' }}]\n\
         [[stage]]\nname = 'count'\nplugin = {{ path = '{count}', config.window = '1s' }}\ninput = [{{ from = 'pair', key = 'orders.type' }}]"
    );
    let (workload, mut cluster) = (Workload::new(5000, 5), Cluster::new(Job { plugin: String::new(), ..job }));
    feed(&cluster.job, &workload, 0..3000);
    ["a", "b"].into_iter().for_each(|node| cluster.start(node));
    cluster.await_balance();
    let version = cluster.answer("b", "deploy", "--set window=1000ms")["stages"]["count"]["version"].take();
    cluster.await_status("the new version", |status| status["stages"][1]["version"] == version);
    feed(&cluster.job, &workload, 3000..workload.records.len());
    cluster.finish_as_one_process_would();
}

#[test]
fn a_job_without_stages_moves_rows_between_keys_and_drops_stale_versions() {
    let job = Job::new(Broker::shared(), "tests/guests/misbehaving", "");
    let mut cluster =
        Cluster::new(job.input("events", 2, "format = 'debezium'\nkey = 'key'\nid = 'id'\nversion = 'v'"));
    let change =
        |(key, version)| json!({"op": "u", "after": {"id": 1, "key": key, "v": version}, "source": {"ts_ms": START}});
    cluster.job.write("events", 0, [("a", 1), ("b", 3), ("stale", 2), ("b", 4)].map(change));
    ["a", "b"].into_iter().for_each(|node| cluster.start(node));
    assert_eq!(counts(&cluster.job.await_rows("main", 4)), ["a 1", "a 2", "b 1", "b 2"]);
}

/// Each order with its lines and their sum, from the job file that a script compiles to.
#[test]
fn a_scripts_groups_survive_the_faults_of_nodes() {
    let (broker, shop) = (Broker::shared(), Shop::new(4000, seed()));
    let mut cluster = Cluster::new(Job::wide_table(broker));
    let (name, address) = (cluster.job.name.clone(), broker.address());
    let topic = |topic| format!("'topic' = '{name}.{topic}', 'properties.bootstrap.servers' = '{address}'");
    let script = format!(
        "SET 'pipeline.name' = '{name}';
         CREATE TABLE lines (id INT PRIMARY KEY NOT ENFORCED, order_id INT, quantity INT)
           WITH ('connector' = 'kafka', {}, 'format' = 'debezium-json');
         CREATE TABLE orders (id INT PRIMARY KEY NOT ENFORCED, status STRING) WITH ('connector' = 'kafka', {}, 'format' = 'debezium-json');
         CREATE TABLE totals (id INT PRIMARY KEY NOT ENFORCED, status STRING, lines ARRAY<INT>, items INT, most INT)
           WITH ('connector' = 'upsert-kafka', {}, 'key.format' = 'json', 'value.format' = 'json');
         INSERT INTO totals SELECT o.id, o.status, ARRAY_AGG(l.id ORDER BY l.id), SUM(quantity), MAX(quantity)
         FROM orders o JOIN lines l ON l.order_id = o.id GROUP BY o.id, o.status",
        topic("order_lines"),
        topic("orders"),
        topic("main")
    );
    cluster.job.workspace.write("job.sql", script);
    let explained = cluster.job.workspace.run("sql job.sql --explain").succeeds().stdout;
    let explained = explained.replace("[kafka]\n", "[kafka]\n\"session.timeout.ms\" = \"4000\"\n");
    cluster.job.workspace.write("job.toml", format!("shards = {SHARDS}\n{CLUSTER}\n{explained}"));
    strike_while(&mut cluster, &[Fault::AddNode, Fault::Kill], "", 4000, |part| {
        let (sender, end, slice) = (broker.sender(), part.end, part.len().div_ceil(10));
        part.step_by(slice).for_each(|start| shop.send(&name, &sender, start..end.min(start + slice)));
    });

    let mut orders = BTreeMap::<_, Vec<_>>::new();
    for line in shop.expected(4000).into_values() {
        orders.entry(json!({"id": line["order_id"]}).to_string()).or_default().push(line);
    }
    let total = |lines: Vec<Value>| {
        let numbers = |field: &str| Vec::from_iter(lines.iter().map(|line: &Value| line[field].as_u64().unwrap()));
        let (ids, quantities) = (std::collections::BTreeSet::from_iter(numbers("line_id")), numbers("quantity"));
        json!({"id": lines[0]["order_id"], "status": lines[0]["status"], "lines": ids,
            "items": quantities.iter().sum::<u64>(), "most": quantities.iter().max()})
    };
    let expected = BTreeMap::from_iter(orders.into_iter().map(|(key, lines)| (key, total(lines))));
    eventually("the model's groups", || (broker.compacted(&cluster.job.topic("main")) == expected).then_some(()));
}
