//! A change that names what it expects is refused once the job has moved on.

use std::io::Read;
use std::net::TcpListener;

use serde_json::{Value, json};

use super::{MISBEHAVING, send};
use crate::support::{Broker, Running, Server, Session, Workspace, component};

fn tags(user: &Session<'_>, job: &str) -> Vec<Value> {
    let tag = |one: &Value| serde_json::from_str::<Value>(one["config"].as_str().unwrap()).unwrap()["tag"].take();
    user.json(&format!("history {job}"))["deployments"].as_array().unwrap().iter().map(tag).collect()
}

fn text(value: &Value) -> String {
    value.as_str().unwrap().to_owned()
}

/// Gives the job's name. Its shadow raises the state version, and shortens the timeout.
pub(super) fn shadow_a_migration(user: &Session<'_>) -> String {
    let job = user.deploy("orders", "plugins/order-timeout", "plugin.config.timeout = '30m'");
    let second = component("plugins/order-timeout-v2");
    user.run(&format!("deploy {job} --plugin {second} --set timeout=5m --shadow")).succeeds();
    job
}

#[test]
fn every_change_is_refused_unless_what_it_expects_runs() {
    let server = Server::start("");
    let user = server.tenant("owner", "");
    let job = user.deploy("job", MISBEHAVING, "plugin.config.tag = 1");
    let first = text(&user.json(&format!("status {job}"))["status"]["version"]);
    let second = text(&user.json(&format!("deploy {job} --set tag=2 --expect {first}"))["deployment"]["version"]);
    let [reviewed, other] =
        [3, 4].map(|tag| text(&user.json(&format!("deploy {job} --set tag={tag} --shadow"))["version"]));
    for verb in ["promote", "discard"] {
        user.run(&format!("{verb} {job} --expect {reviewed}")).fails_with(&["the shadow is now another", &other]);
    }
    let changes = [
        format!("deploy {job} --set tag=5"),
        format!("deploy {job} --set tag=5 --shadow"),
        format!("deploy {job}.toml --restart"),
        format!("rollback {job}"),
        format!("rollback {job} --with-state --yes"),
    ];
    for (change, stale) in changes.iter().zip([&first, "1"].into_iter().cycle()) {
        user.run(&format!("{change} --expect {stale}")).fails_with(&["nothing was changed", &second]);
    }
    assert_eq!(user.request("POST", &format!("/api/v1/jobs/{job}/deploy"), r#"{"set":{"tag":5},"expect":"1"}"#).0, 409);
    assert_eq!(tags(&user, &job), [1, 2]);

    user.run(&format!("promote {job} --expect {other}")).succeeds();
    assert_eq!(user.request("DELETE", &format!("/api/v1/jobs/{job}/shadow?expect={other}"), "").0, 409);
    user.run(&format!("rollback {job} --expect {other}")).succeeds();
    user.run(&format!("rollback {job} --expect {other}")).fails_with(&["nothing was changed"]);
    assert_eq!(tags(&user, &job), [1, 2, 4, 2]);

    let failing = text(&user.json(&format!("deploy {job} --set do=error"))["deployment"]["version"]);
    send(&job, 0..1, &json!({}));
    user.await_status(&job, |status| status["automatic_rollbacks"][0].is_string());
    assert!(user.run(&format!("status {job}")).succeeds().stdout.contains(&format!("rolled back from {failing}")));
    user.run(&format!("rollback {job} --expect {failing}")).fails_with(&["by mortise", "asked to fail"]);
    assert_eq!(tags(&user, &job), [1, 2, 4, 2, 2, 2]);
}

#[test]
fn a_shadow_says_what_its_promotion_would_do() {
    let server = Server::start("");
    let user = server.tenant("owner", "");
    let said = user.run(&format!("shadow {}", shadow_a_migration(&user))).succeeds().stderr;
    assert!(said.contains("rollback will be unsafe") && said.contains(r#"timeout: "30m" -> "5m""#), "{said}");
    let advised = said.split_once("Next: mortise ").unwrap().1.split_once(',').unwrap().0;
    user.run(advised).succeeds();
}

#[test]
fn a_promotion_and_a_repeated_rollback_during_an_outage_each_happen_once() {
    let (broker, workspace) = (Broker::cluster(1), Workspace::new());
    workspace.write("data/connections.toml", broker.table().replace("[kafka]", "[kafka.main]"));
    let server = Server::start_in(workspace, "");
    let user = server.tenant("owner", "");
    let [promoted, rolled_back] = ["promoted", "rolled-back"].map(|stem| {
        let (job, plugin) = (format!("{}.{stem}", user.tenant), component(MISBEHAVING));
        broker.create_topic(&format!("{job}.in"), 1, &[]);
        let input = format!("[[input]]\nname = 'in'\ntopic = '{job}.in'\nkey = 'key'\ntimestamp = 'ts'");
        let file = format!("name = '{job}'\nshards = 2\nplugin = {{ path = '{plugin}', config.tag = 1 }}\n{input}");
        server.workspace.write("job.toml", file);
        user.run("deploy job.toml").succeeds();
        job
    });
    let shadow = text(&user.json(&format!("deploy {promoted} --set tag=2 --shadow"))["version"]);
    [2, 3].iter().for_each(|tag| drop(user.run(&format!("deploy {rolled_back} --set tag={tag}")).succeeds()));

    broker.kill(0);
    let rollback = format!("rollback {rolled_back} --expect 3");
    let mut changes = [format!("promote {promoted} --expect {shadow}"), rollback.clone(), rollback]
        .map(|change| Running::spawn(&mut user.command(&change)));
    for job in [&promoted, &rolled_back] {
        user.await_status(job, |status| {
            status["time"]["inputs"][0]["partitions"][0]["activity"] == "blocked" || status["phase"] == "waiting"
        });
    }
    assert!(changes.iter_mut().all(|change| !change.has_exited()));
    broker.revive(0);
    let [promotion, one, other] = changes.map(Running::finish);
    promotion.succeeds();
    let (done, refused) = if one.code == Some(0) { (one, other) } else { (other, one) };
    done.succeeds();
    refused.fails_with(&["nothing was changed"]);
    assert_eq!(tags(&user, &promoted), [1, 2]);
    assert_eq!(tags(&user, &rolled_back), [1, 2, 3, 2]);
    for job in [&promoted, &rolled_back] {
        broker.produce(&format!("{job}.in"), 0, [json!({ "key": "a", "ts": 1 })]);
        assert_eq!(broker.await_rows(&format!("{job}.main"), 1)[0]["tag"], 2);
    }
}

#[test]
fn a_command_whose_answer_is_lost_says_that_it_may_have_happened() {
    let (workspace, socket) = (Workspace::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let mut command = workspace.command(&format!("rollback job --server http://{}", socket.local_addr().unwrap()));
    let running = Running::spawn(command.env("MORTISE_TOKEN", "any"));
    socket.accept().unwrap().0.read_exact(&mut [0; 4]).unwrap();
    running.finish().fails_with(&["may have happened"]);
    drop(socket);
    let unsent = Running::spawn(&mut command).finish().fails_with(&["no answer"]);
    assert!(!unsent.stderr.contains("may have happened"), "{}", unsent.stderr);
}
