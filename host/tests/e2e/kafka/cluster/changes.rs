//! Changing a cluster's mode, shard count and version, and asking it questions.

use super::*;
use crate::support::Server;

/// Leaves records in the shuffle for the shards of `a`, which the shards of `b` have had.
fn run_unevenly(cluster: &mut Cluster<'_>, workload: &Workload, part: Range<usize>) {
    ["a", "b"].into_iter().for_each(|node| cluster.start(node));
    cluster.await_balance();
    cluster.ask("a", "pause", "--this-node").succeeds();
    let before = cluster.job.rows("main").len();
    feed(&cluster.job, workload, part);
    cluster.job.await_no_lag();
    cluster.job.await_rows("main", before + 100);
}

#[test]
fn a_migration_is_saved_first_and_any_node_tails_every_nodes_rows() {
    let mut cluster = Cluster::new(workload::job(Broker::shared()));
    ["a", "b"].into_iter().for_each(|node| cluster.start(node));
    cluster.await_balance();
    feed(&cluster.job, &Workload::new(2000, 3), 0..2000);
    cluster.job.await_no_lag();
    let deployed = cluster.answer("a", "deploy", &format!("--plugin {}", component("plugins/order-timeout-v2")));
    assert_eq!(cluster.answer("a", "savepoint", "--list")[0]["name"], deployed["deployment"]["savepoint"]);
    eventually("the topic's rows", || {
        let tailed = cluster.ask("b", "tail", "--no-follow -n 5000").succeeds().stdout;
        let tailed = Vec::from_iter(tailed.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
        (tailed.len() > 100 && sorted(&tailed) == sorted(&cluster.job.rows("main"))).then_some(())
    });
}

#[test]
fn a_job_becomes_a_cluster_and_back_and_each_mode_fences_the_other() {
    let (workload, mut cluster) = (Workload::new(8000, 1), Cluster::new(workload::job(Broker::shared())));
    feed(&cluster.job, &workload, 0..2000);
    let alone = cluster.job.workspace.start("run alone.toml --state alone");
    cluster.job.await_rows("main", 1);
    run_unevenly(&mut cluster, &workload, 2000..5000);
    alone.finish().fails_with(&["another process (a cluster) has taken over"]);

    // This folder has only some of the shards.
    drop(cluster.take("a"));
    let alone = cluster.job.workspace.start("run alone.toml --state a");
    cluster.take("b").finish().fails_with(&["has taken over this job"]);
    feed(&cluster.job, &workload, 5000..6000);
    cluster.job.await_no_lag();
    alone.terminate().succeeds();

    feed(&cluster.job, &workload, 6000..workload.records.len());
    cluster.start("b");
    cluster.finish_as_one_process_would();
}

#[test]
fn a_savepoint_of_shards_at_different_places_starts_a_cluster_of_another_size() {
    let (workload, mut cluster) = (Workload::new(5000, 2), Cluster::new(workload::job(Broker::shared())));
    run_unevenly(&mut cluster, &workload, 0..4000);
    cluster.ask("b", "pause", "").succeeds();
    let saved = cluster.answer("b", "savepoint", "--to saved");
    cluster.stop();
    cluster.job.workspace.run("reset job.toml --yes").succeeds();

    feed(&cluster.job, &workload, 4000..workload.records.len());
    cluster.rewrite("job.toml", &[(&format!("shards = {SHARDS}"), "shards = 1")]);
    let flags = format!("--from-savepoint {}", saved["location"].as_str().unwrap());
    cluster.start_with("c", &flags);
    cluster.await_status("the start", |status| status["phase"] == "running");
    // One node too many has nothing to run, and is no worse for it.
    cluster.start_with("d", &flags);
    cluster.await_status("both nodes", |status| status["phase"] == "running" && list(&status["nodes"]).len() == 2);
    cluster.finish_as_one_process_would();
}

/// The order rule with a custom section that makes it 18 MB.
fn large_component() -> Vec<u8> {
    let (mut bytes, mut random) = (std::fs::read(component("plugins/order-timeout")).unwrap(), fastrand::Rng::new());
    // The section's kind, its length of 9 << 21 bytes, and its name.
    bytes.extend([0, 0x80, 0x80, 0x80, 9, 1, b'x']);
    bytes.extend(std::iter::repeat_with(|| random.u8(..)).take((9 << 21) - 2));
    bytes
}

#[test]
fn any_node_takes_orders_and_questions_for_the_whole_job() {
    let job = Job::orders(Broker::shared(), 2).with_inputs("idle-after = \"1s\"");
    let mut cluster = Cluster::new(job);
    ["a", "b"].into_iter().for_each(|node| cluster.start(node));
    cluster.await_balance();
    let keys: Vec<_> = (0..8).map(|number| format!("o{number}")).collect();
    let broken = keys.iter().map(|key| json!({"order_id": key, "type": "?", "ts": at(0)}));
    cluster.job.write("orders", 0, keys.iter().map(|key| order(key, at(0))).chain(broken));
    cluster.await_status("every key", |status| status["keys"] == 8 && status["dead_lettered"] == 8);
    for node in ["a", "b"] {
        assert_eq!(cluster.answer(node, "state", "o1")["timers"][0]["at"], at(10));
        assert_eq!(cluster.answer(node, "state", "")["totals"]["keys"], 8);
        eventually("every dead letter", || (list(&cluster.answer(node, "dead-letters", "")).len() == 8).then_some(()));
    }
    let letter = cluster.answer("a", "dead-letters", "")[0]["number"].take();
    cluster.answer("a", "dead-letters", &format!("--discard {letter}"));
    cluster.await_status("one letter less", |status| status["dead_letters_waiting"] == 7);

    let first = cluster.answer("a", "status", "")["status"]["version"].clone();
    cluster.take("a").terminate().succeeds();
    cluster.job.workspace.write("large.wasm", large_component());
    let second = cluster.answer("b", "deploy", "--plugin large.wasm")["deployment"]["version"].clone();
    assert_ne!(first, second);
    cluster.start("a");
    cluster.await_balance();
    cluster.await_status("the deployed version", |status| status["version"] == second);
    cluster.ask("a", "rollback", "--with-state --yes").fails_with(&["ask the node that took that deploy"]);
    cluster.ask("a", "rollback", "").succeeds();
    cluster.await_status("the first version", |status| status["version"] == first);

    // Three partitions are idle, on both nodes.
    cluster.job.write("orders", 0, [order("last", at(60))]);
    assert_eq!(ids(&cluster.job.await_rows("timeout", 8)), keys);
    let shuffle = cluster.job.topic("mortise-shuffle");
    eventually("consumed batches to be deleted", || {
        let has_order = |value: &[u8]| value.windows(6).any(|window| window == b"CREATE");
        cluster.job.broker.records(&shuffle).iter().all(|record| !has_order(record.payload().unwrap())).then_some(())
    });
}

#[test]
fn two_servers_share_a_job() {
    let [one, other] = [(); 2].map(|()| Server::start(""));
    let first = one.tenant("shop", "");
    let name = &first.tenant;
    other.admin().run(&format!("tenant set {name} --connections main")).succeeds();
    let token = other.admin().run(&format!("token create {name} --tenant {name}")).succeeds().stdout;
    let second = other.session(name, &token);
    let job = first.deploy("shared", "plugins/order-timeout", &format!("{CLUSTER}\nplugin.config.timeout = '10s'"));
    second.run(&format!("deploy {}", one.workspace.path(&format!("{job}.toml")).display())).succeeds();
    let has_one_shard = |node: &Value| list(&node["shards"]).len() == 1;
    first.await_status(&job, |status| list(&status["nodes"]).iter().filter(|node| has_one_shard(node)).count() == 2);

    let deployed = second.json(&format!("deploy {job} --set timeout=5s"));
    first.await_status(&job, |status| status["version"] == deployed["deployment"]["version"]);
    let orders = (0..9).map(|number| json!({"key": number, "type": "CREATE", "ts": at(number / 8 * 60)}));
    Broker::shared().produce(&format!("{job}.in"), 0, orders);
    let timeouts = Broker::shared().await_rows(&format!("{job}.timeout"), 8);
    assert_eq!(show(&timeouts, &["at"]), vec![at(5).to_string(); 8]);
}

#[test]
fn what_a_cluster_cannot_run_is_refused_by_name() {
    let cluster = Cluster::new(Job::orders(Broker::shared(), 1));
    let workspace = &cluster.job.workspace;
    workspace.run("run job.toml --out out").fails_with(&["`--out`", "`cluster`"]);
    cluster.rewrite("refused.toml", &[(CLUSTER, "standby = false")]);
    workspace.run("check refused.toml").fails_with(&["`standby`", "`cluster = true`"]);
}
