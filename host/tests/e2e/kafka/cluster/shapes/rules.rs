//! Rules: what is around them changes, and their keys are revisited, repaired and erased.

use super::*;
use crate::kafka::workload::Tally;

alone_and_in_a_cluster!(
    inputs_lookups_outputs_and_limits_come_and_go,
    a_new_inputs_backlog_is_not_late,
    each_key_is_revisited_once,
    open_orders_get_new_deadlines_and_are_repaired,
);

const KEYED: &str = "key = 'key'\ntimestamp = 'ts'";
const BY_ORDER: &str = "key = 'order_id'\ntimestamp = 'ts'";

/// Moves time on in every partition of every input.
fn pass_time(job: &Job<'_>, partitions: i32, time: i64) {
    for (input, partition) in job.inputs.iter().flat_map(|(input, _)| (0..partitions).map(move |at| (input, at))) {
        job.write(input, partition, [json!({"order_id": "clock", "key": "clock", "type": "CREATE", "ts": time})]);
    }
}

fn inputs_lookups_outputs_and_limits_come_and_go(nodes: Nodes) {
    let (broker, workload) = (Broker::shared(), Workload::new(8000, seed()));
    let mut cluster = Cluster::running(workload::job(broker), nodes);
    let writer = Job { name: cluster.job.name.clone(), ..Job::new(broker, "plugins/order-timeout", "") };
    let sender = broker.sender();
    let write = |part| workload.send(&writer, &sender, part);
    let (moved, levels) = (cluster.job.topic("elsewhere"), broker.topic("levels", 1));

    cluster.under_load(0..3000, &write, |cluster| {
        cluster.job.all_inputs = "out-of-order = '2s'\nidle-after = '1h'".into();
        cluster.job.tables = format!(
            "[limits]\ncall-time = '5s'\n[[output]]\nname = 'late'\ntopic = '{moved}'\n\
             [[table]]\nname = 'levels'\ntopic = '{levels}'\n\
             [[lookup]]\nname = 'level'\ninput = 'orders'\nby = 'order_id'\ntable = 'levels'"
        );
        let changes = cluster.deploy("")["shape"]["changes"].to_string();
        for option in ["out-of-order", "idle-after", "call-time", "lookup `level`", "output `late`"] {
            assert!(changes.contains(option), "{option} is not in {changes}");
        }
        cluster.crash();
    });
    cluster.under_load(3000..6000, &write, |cluster| {
        broker.create_topic(&cluster.job.topic("refunds"), 3, &[]);
        cluster.job.inputs.push(("refunds", BY_ORDER.into()));
        cluster.job.save();
        cluster.ask("a", "deploy", "").fails_with(&["input `refunds`", "must say where it starts"]);
        cluster.job.inputs[2].1 += "\nstart = 'earliest'";
        cluster.deploy("");
        cluster.crash();
    });
    cluster.under_load(6000..workload.records.len(), &write, |cluster| {
        cluster.job.inputs.pop();
        cluster.job.tables.clear();
        cluster.deploy("");
        cluster.roll_back("");
        cluster.crash();
        cluster.deploy("");
    });

    pass_time(&cluster.job, 3, at(1_000_000));
    eventually("every order's row", || (workload.tally(&cluster.job).lost == 0).then_some(()));
    let history = cluster.ask("a", "history", "").succeeds().stdout;
    assert!(history.contains("input `refunds` is added") && history.contains("rolled back"), "{history}");
    cluster.stop();
    assert_eq!(workload.tally(&cluster.job), Tally { lost: 0, duplicated: 0, wrong: 0 });
    assert_eq!(broker.rows(&moved), [0; 0]);
}

fn a_new_inputs_backlog_is_not_late(nodes: Nodes) {
    let job = Job::counting(Broker::shared(), 1).with("delivery = 'event-time'");
    let mut cluster = Cluster::running(job, nodes);
    let keys = |time: i64| (0..500).map(move |key| event(&format!("k{key}"), time));
    cluster.job.write("events", 0, keys(1000).chain([event("clock", 1001)]));
    cluster.job.await_rows("main", 500);
    cluster.job.broker.create_topic(&cluster.job.topic("older"), 2, &[]);
    (0..2).for_each(|partition| cluster.job.write("older", partition, keys(partition.into())));
    cluster.job.inputs.push(("older", format!("{KEYED}\nstart = 'earliest'")));
    cluster.deploy("");
    cluster.crash();
    cluster.job.write("events", 0, keys(1002));
    (0..2).for_each(|partition| cluster.job.write("older", partition, [event("clock", 2000)]));
    cluster.job.write("events", 0, [event("clock", 2000)]);
    let rows = cluster.job.await_rows("main", 2001);
    cluster.stop();
    let mut expected = Vec::from_iter((0..500).flat_map(|key| (1..=4).map(move |count| format!("k{key} {count}"))));
    expected.push("clock 1".into());
    expected.sort();
    assert_eq!((counts(&rows), cluster.job.rows("late")), (expected, Vec::new()));
    let mut backlog = rows.iter().filter(|row| row["input"] == "older");
    assert!(backlog.all(|row| row["watermark"].as_i64().unwrap() >= at(1000)), "time went back");
}

fn each_key_is_revisited_once(nodes: Nodes) {
    const KEYS: usize = 60_000;
    let (broker, mut job) =
        (Broker::shared(), Job::new(Broker::shared(), "tests/guests/features-rust", "delay = '1h'"));
    job.tables = format!(
        "[[table]]\nname = 'levels'\ntopic = '{}'\n[[lookup]]\nname = 'levels'\ninput = 'events'\nby = 'key'\ntable = 'levels'",
        broker.topic("levels", 1)
    );
    let mut cluster = Cluster::running(job.input("events", 1, KEYED), nodes);
    let (topic, sender) = (cluster.job.topic("events"), broker.sender());
    let add = |prefix: &str, keys: Range<usize>| {
        sender.produce(
            &topic,
            0,
            keys.map(|key| json!({"key": format!("{prefix}{key}"), "ts": START, "do": "add", "n": 1})),
        );
    };
    add("k", 0..KEYS);
    cluster.await_status("the keys", |status| status["keys"] == KEYS);

    cluster.under_load(0..3000, &|part| add("other", part), |cluster| {
        cluster.ask("a", "revisit", "--prefix k").succeeds();
        cluster.job.await_rows("main", 1);
        cluster.crash();
    });
    cluster.await_status("the end of the walk", |status| status["revisits"][0]["shards_done"] == SHARDS);
    let mut expected = Vec::from_iter((0..KEYS).map(|key| format!("k{key} 1")));
    expected.sort();
    assert!(show(&cluster.job.await_rows("main", KEYS), &["revisited", "last"]) == expected);

    // A paused job takes both commands before it walks a key.
    nodes.iter().for_each(|node| drop(cluster.ask(node, "pause", "").succeeds()));
    cluster.ask("a", "revisit", "").succeeds();
    cluster.ask("a", "revisit", "--cancel").succeeds();
    nodes.iter().for_each(|node| drop(cluster.ask(node, "resume", "").succeeds()));
    cluster.await_running();
    assert_eq!(cluster.answer("a", "revisit", "--prefix k5999 --wait")["keys"], 11);
    cluster.stop();
    let rows = cluster.job.rows("main");
    assert_eq!((rows.len(), rows.iter().filter(|row| row["last"] == 2).count()), (KEYS + 11, 11));
}

fn open_orders_get_new_deadlines_and_are_repaired(nodes: Nodes) {
    const OPEN: usize = 20_000;
    let broker = Broker::shared();
    let mut cluster = Cluster::running(Job::orders(broker, 1), nodes);
    let (topic, sender) = (cluster.job.topic("orders"), broker.sender());
    let open = |ids: Range<usize>| sender.produce(&topic, 0, ids.map(|id| order(&format!("o{id}"), START)));
    open(0..OPEN / 2);
    cluster.under_load(OPEN / 2..OPEN, &open, |cluster| {
        cluster.job.plugin = cluster.job.plugin.replace("10s", "5m");
        cluster.deploy("--revisit");
        cluster.crash();
    });
    cluster.await_status("the end of the walk", |status| {
        status["revisits"][0]["shards_done"] == SHARDS && status["keys"] == OPEN
    });

    let extended = |id| json!({"key": id, "state": {"order": {"open": [START, at(400)]}}, "timers": [{"at": at(400)}]});
    let repairs = ["o1", "o2", "o3"].map(extended).into_iter().chain([json!({"key": "o4", "delete": true})]);
    cluster.job.workspace.write_lines("repairs.jsonl", repairs);
    let repaired = cluster.answer("a", "repair", "--file repairs.jsonl");
    assert_eq!((&repaired["set"], &repaired["deleted"]), (&json!(3), &json!(1)));
    let erased = cluster.answer("a", "erase", "o5 o6 o7 never-seen --yes");
    assert!(erased["keys"] == 3 && erased["still_held"].to_string().contains(&topic), "{erased}");
    cluster.crash();

    cluster.job.write("payments", 0, [payment("o0", at(200)), payment("o1", at(350))]);
    pass_time(&cluster.job, 1, at(1000));
    cluster.job.await_rows("timeout", OPEN - 6);
    cluster.stop();
    let due = |id| format!("o{id} {}", at(if id < 4 { 400 } else { 300 }));
    let mut expected = Vec::from_iter((2..4).chain(8..OPEN).map(due));
    expected.sort();
    assert!(show(&cluster.job.rows("timeout"), &["order_id", "at"]) == expected);
    assert_eq!(ids(&cluster.job.rows("main")), ["o0", "o1"]);
}
