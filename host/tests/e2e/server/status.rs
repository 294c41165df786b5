//! A status and its metrics say what is so.

use std::fs;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::monitoring::value;
use super::{MISBEHAVING, deploy_holding, send};
use crate::support::{Broker, Server, Workspace, component, eventually};

fn lag(status: &Value) -> &Value {
    &status["time"]["inputs"][0]["partitions"][0]["lag"]
}

#[test]
fn a_steady_feed_holds_no_time_back_and_a_join_that_ignores_time_never_does() {
    let (server, broker) = (Server::start(""), Broker::shared());
    let user = server.tenant("owner", "");
    let (job, join) = (user.prepare("job", MISBEHAVING, ""), format!("{}.join", user.tenant));
    let (topic, sender) = (format!("{job}.in"), broker.sender());
    broker.widen_topic(&topic, 3);
    let input = |name| format!("[[input]]\nname = '{name}'\ntopic = '{topic}'\nkey = 'key'\ntimestamp = 'ts'\n");
    server
        .workspace
        .write("join.toml", format!("name = '{join}'\njoin.kind = 'regular'\n{}{}", input("a"), input("b")));
    [format!("{job}.toml"), "join.toml".into()]
        .iter()
        .for_each(|file| drop(user.run(&format!("deploy {file}")).succeeds()));

    let (mut at, mut steady_rounds) = (0, 0);
    while steady_rounds < 25 {
        let began = Instant::now();
        at += 1;
        (0..3).for_each(|partition| sender.produce(&topic, partition, [json!({ "key": at, "ts": at })]));
        let status = user.await_status(&job, |status| status["time"]["watermark"] == at - 1);
        let page = user.request("GET", "/metrics", "").1;
        // On a loaded machine the feed itself may stall.
        if began.elapsed() < Duration::from_secs(4) {
            assert_eq!(status["time"]["held_because"], Value::Null);
            assert!(!page.lines().any(|line| line.starts_with("mortise_partition_holds") && line.ends_with("1.0")));
            steady_rounds += 1;
        }
    }

    let logs = |job: &str| user.run(&format!("logs {job}")).succeeds().stdout;
    user.await_status(&job, |status| status["time"]["held_because"].as_str().is_some_and(|why| why.contains("quiet")));
    eventually("the warning", || logs(&job).contains("holds the watermark").then_some(()));
    let status = user.await_status(&join, |status| status["keys"] == at);
    assert_eq!(status["time"]["held_because"], Value::Null);
    assert!(!logs(&join).contains("holds the watermark"));
    let page = user.request("GET", "/metrics", "").1;
    let is_delayed = |job: &str| page.contains(&format!("watermark_delay_seconds{{job_name=\"{job}\""));
    assert_eq!([is_delayed(&job), is_delayed(&join)], [true, false]);
}

#[test]
fn lag_and_dead_letters_are_counted_while_paused_and_after_a_restart() {
    let mut server = Server::start("");
    let (tenant, job) = {
        let user = server.tenant("owner", "");
        (user.tenant.clone(), user.deploy("job", MISBEHAVING, ""))
    };
    let admin = server.admin();
    send(&job, 0..10, &json!({ "do": "error" }));
    let before = admin.await_status(&job, |status| status["dead_letters_waiting"] == 10);
    admin.run(&format!("pause {job}")).succeeds();
    send(&job, 0..147, &json!({}));
    admin.await_status(&job, |status| lag(status) == 147);
    let series =
        format!("mortise_partition_lag{{job_name=\"{job}\",tenant=\"{tenant}\",input=\"in\",partition=\"0\"}}");
    assert_eq!(value(&admin.request("GET", "/metrics", "").1, &series), Some(147.0));

    let started_at = |server: &Server| {
        serde_json::from_str::<Value>(&server.admin().request("GET", "/api/v1/session", "").1).unwrap()["started_at"]
            .as_i64()
    };
    let first_start = started_at(&server);
    server.restart();
    assert!(started_at(&server) > first_start);
    let admin = server.admin();
    let after = admin.await_status(&job, |status| lag(status) == 147);
    assert_eq!([&after["dead_lettered"], &after["dead_letters_waiting"]], [0, 10]);
    assert!(after["counting_since"].as_i64() > before["counting_since"].as_i64());

    admin.run(&format!("dead-letters {job} --discard 1 2 99")).fails_with(&["Discarded 2", "1 of the numbers"]);
    assert_eq!(admin.json(&format!("status {job}"))["status"]["dead_letters_waiting"], 8);
    admin.run(&format!("resume {job}")).succeeds();
    admin.await_status(&job, |status| {
        status["rows_out"] == 147 && lag(status) == 0 && status["dead_letters_waiting"] == 8
    });
}

#[test]
fn a_file_that_a_failed_record_has_paused_shows_its_unread_bytes() {
    let server = Server::start_in(Workspace::new(), "");
    let input = "[[input]]\nname = 'in'\nfile = 'in.jsonl'\nkey = 'key'\ntimestamp = 'ts'";
    let plugin = component(MISBEHAVING);
    server.workspace.write("job.toml", format!("name = 'job'\non-error = 'pause'\nplugin.path = '{plugin}'\n{input}"));
    server.workspace.write_lines("in.jsonl", [json!({ "key": "a", "ts": 1, "do": "error" })]);
    let size = fs::metadata(server.workspace.path("in.jsonl")).unwrap().len();
    server.admin().run("deploy job.toml").succeeds();
    server.admin().await_status("job", |status| status["phase"] == "paused" && lag(status) == size);
}

#[test]
fn held_records_hide_no_timer_and_an_unreadable_record_gets_advice_that_works() {
    let server = Server::start("");
    let user = server.tenant("owner", "");
    let job = deploy_holding(&server, &user);
    let key = user.json(&format!("state {job} busy"));
    assert_eq!(
        json!([key["timers"][0]["name"], key["held"].as_array().unwrap().len(), key["truncated"]]),
        json!(["t0", 10, true])
    );

    Broker::shared().produce(&format!("{job}.in"), 0, ["x".repeat(30_000)]);
    user.await_status(&job, |status| status["dead_letters_waiting"] == 1);
    let listed = user.run(&format!("dead-letters {job}")).succeeds();
    assert!(listed.stdout.len() < 1000 && listed.stderr.contains("write it to its input again"), "{listed:?}");
    user.run(listed.stderr.split_once("Then: mortise ").unwrap().1).succeeds();
    assert_eq!(user.json(&format!("dead-letters {job}")), json!([]));
}
