//! A tenant's inputs and tables stay within its job's memory, however well they compress.

use serde_json::json;

use super::{MISBEHAVING, assert_echoed, cause_has, send};
use crate::support::{Broker, Server, component};

/// What the whole server may reach. Each job here would fetch or hold at least a gigabyte.
const CAP_KIB: u64 = 600 << 10;

#[test]
fn a_job_that_would_fetch_or_hold_too_much_is_stopped_and_its_neighbour_is_not() {
    let (server, broker) = (Server::start(""), Broker::shared());
    let [good, greedy] = ["good", "greedy"].map(|stem| server.tenant(stem, ""));
    let steady = good.deploy("job", MISBEHAVING, "");
    let (sender, padding) = (broker.sender_with(&[("compression.type", "lz4")]), "x".repeat(900_000));
    let [wide, narrow] = [("wide", 128, 8), ("narrow", 1, 40)].map(|(stem, partitions, records)| {
        let topic = format!("{}.{stem}", greedy.tenant);
        broker.create_topic(&topic, partitions, &[]);
        let rows = Vec::from_iter((0..records).map(|key| format!(r#"{{"key":{key},"padding":"{padding}"}}"#)));
        (0..partitions).for_each(|partition| sender.produce(&topic, partition, &rows));
        topic
    });
    let list = |kind: &str, topic: &str, count: usize| -> String {
        (0..count)
            .map(|number| format!("[[{kind}]]\nname = '{kind}{number}'\ntopic = '{topic}'\nkey = 'key'\n"))
            .collect()
    };
    let lookup = "[[lookup]]\nname = 'row'\ninput = 'input0'\ntable = 'table0'\nby = 'key'\n";
    let jobs = [
        ("partitions", list("input", &wide, 6), "768 partitions"),
        ("batches", list("input", &wide, 1), "once they are decompressed"),
        ("inputs", list("input", &narrow, 64), "once they are decompressed"),
        ("tables", list("input", &narrow, 1) + &list("table", &narrow, 64) + lookup, "`memory`"),
    ];
    for (round, (stem, tables, cause)) in (0..).zip(jobs) {
        let job = format!("{}.{stem}", greedy.tenant);
        server
            .workspace
            .write("greedy.toml", format!("name = '{job}'\nplugin.path = '{}'\n{tables}", component(MISBEHAVING)));
        let deployed = greedy.run("deploy greedy.toml");
        send(&steady, round * 100..(round + 1) * 100, &json!({}));
        if deployed.code == Some(0) {
            let status = greedy.await_status(&job, |status| status["phase"] == "failed");
            assert!(cause_has(&status, cause), "{stem}: {status}");
        } else {
            deployed.fails_with(&[cause]);
        }
    }
    assert_echoed(&steady, 400);

    let status = std::fs::read_to_string(format!("/proc/{}/status", server.process.as_ref().unwrap().pid())).unwrap();
    let peak =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")?.parse::<u64>().ok());
    println!("peak: {peak:?} KiB");
    assert!(peak.unwrap() < CAP_KIB, "{peak:?} KiB");
}
