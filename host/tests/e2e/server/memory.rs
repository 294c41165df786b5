//! A tenant's inputs and tables stay within its job's memory, however well they compress.

use serde_json::json;

use super::{MISBEHAVING, assert_echoed, cause_has, send};
use crate::support::{Broker, Server, component};

/// What the whole server may reach. Each job here would fetch or hold at least a gigabyte.
const CAP_KIB: u64 = 800 << 10;

#[test]
fn a_job_that_would_fetch_or_hold_too_much_is_slowed_or_stopped_and_its_neighbour_is_not() {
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
    let records_of = |topic: &str| broker.settled_ends(topic).iter().sum::<i64>();
    let list = |kind: &str, topic: &str, count: usize| -> String {
        (0..count)
            .map(|number| format!("[[{kind}]]\nname = '{kind}{number}'\ntopic = '{topic}'\nkey = 'key'\n"))
            .collect()
    };
    let lookup = "[[lookup]]\nname = 'row'\ninput = 'input0'\ntable = 'table0'\nby = 'key'\n";
    let jobs = [
        ("partitions", list("input", &wide, 6), Err("768 partitions")),
        ("batches", list("input", &wide, 1), Ok(records_of(&wide))),
        ("inputs", list("input", &narrow, 64), Ok(64 * records_of(&narrow))),
        ("tables", list("input", &narrow, 1) + &list("table", &narrow, 64) + lookup, Err("`memory`")),
    ];
    for (round, (stem, tables, outcome)) in (0..).zip(jobs) {
        let job = format!("{}.{stem}", greedy.tenant);
        server
            .workspace
            .write("greedy.toml", format!("name = '{job}'\nplugin.path = '{}'\n{tables}", component(MISBEHAVING)));
        let deployed = greedy.run("deploy greedy.toml");
        send(&steady, round * 100..(round + 1) * 100, &json!({}));
        match outcome {
            Ok(records) => {
                deployed.succeeds();
                let status =
                    greedy.await_status(&job, |status| status["phase"] == "failed" || status["records_in"] == records);
                assert_eq!(status["records_in"], records, "{stem}: {status}");
                greedy.run(&format!("delete {job} --yes")).succeeds();
            }
            Err(cause) if deployed.code != Some(0) => drop(deployed.fails_with(&[cause])),
            Err(cause) => {
                let status = greedy.await_status(&job, |status| status["phase"] == "failed");
                assert!(cause_has(&status, cause), "{stem}: {status}");
            }
        }
    }
    assert_echoed(&steady, 400);

    let status = std::fs::read_to_string(format!("/proc/{}/status", server.process.as_ref().unwrap().pid())).unwrap();
    let peak =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")?.parse::<u64>().ok());
    println!("peak: {peak:?} KiB");
    assert!(peak.unwrap() < CAP_KIB, "{peak:?} KiB");
}

#[test]
fn partitions_that_take_turns_to_fetch_give_each_record_once() {
    let (server, broker) = (Server::start(""), Broker::shared());
    let user = server.tenant("slow", "");
    let (job, sender) = (format!("{}.job", user.tenant), broker.sender_with(&[("compression.type", "lz4")]));
    broker.create_topic(&format!("{job}.in"), 16, &[]);
    let (padding, each) = ("x".repeat(50_000), 40);
    for partition in 0..16 {
        let record = |number| json!({"key": format!("{partition}-{number}"), "ts": number, "padding": padding});
        sender.produce(&format!("{job}.in"), partition, (0..each).map(record));
    }
    let input = format!("[[input]]\nname = 'in'\ntopic = '{job}.in'\nkey = 'key'\ntimestamp = 'ts'\n");
    let plugin = component(MISBEHAVING);
    server.workspace.write("slow.toml", format!("name = '{job}'\nmemory = '8MiB'\nplugin.path = '{plugin}'\n{input}"));
    user.run("deploy slow.toml").succeeds();

    let written = broker.settled_ends(&format!("{job}.in")).iter().sum::<i64>() as usize;
    let rows = broker.await_rows(&format!("{job}.main"), written);
    assert_eq!(Vec::from_iter(rows.iter().map(|row| row["count"].as_u64())), vec![Some(1); written]);
    assert!(user.run(&format!("logs {job}")).succeeds().stdout.contains("partitions now take turns"));
}
