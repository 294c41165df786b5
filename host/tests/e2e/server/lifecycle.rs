//! A server's jobs, from their deploy to their deletion, with crashes between.

use std::fs;

use serde_json::json;

use super::{MISBEHAVING, assert_echoed, cause_has, send};
use crate::support::{Broker, Server, Session, Workspace, checkout, component};

#[test]
fn after_a_kill_every_job_is_back_at_its_version_and_paused_if_it_was() {
    let mut server = Server::start("");
    let user = server.tenant("acme", "");
    let [swapped, paused] =
        ["swapped", "paused"].map(|stem| user.deploy(stem, MISBEHAVING, "plugin.config.tag = 'old'"));
    for job in [&swapped, &paused] {
        send(job, 0..10, &json!({}));
        assert_echoed(job, 10);
    }
    let version = user.json(&format!("deploy {swapped} --set tag=new"))["deployment"]["version"].take();
    user.run(&format!("pause {paused}")).succeeds();
    send(&paused, 10..20, &json!({}));
    send(&swapped, 10..2000, &json!({}));

    let Session { tenant, token, .. } = user;
    server.restart();
    let user = server.session(&tenant, &token);
    send(&swapped, 2000..2010, &json!({}));
    assert!(
        assert_echoed(&swapped, 2010)
            .iter()
            .all(|row| row["tag"] == if row["at"].as_u64() < Some(10) { "old" } else { "new" })
    );
    assert_eq!(user.json(&format!("status {swapped}"))["status"]["version"], version);
    assert_eq!(user.json(&format!("history {swapped}"))["deployments"][1]["by"], tenant);
    assert_eq!(user.await_status(&paused, |status| status["phase"] == "paused")["records_in"], 0);
    user.run(&format!("resume {paused}")).succeeds();
    assert_echoed(&paused, 20);

    server.workspace.run("serve --data data --listen 127.0.0.1:0").fails_with(&["another server is using"]);
    server.process.take().unwrap().terminate().succeeds();
}

#[test]
fn a_change_that_cannot_be_live_takes_a_restart_and_deletion_leaves_nothing() {
    let (server, broker) = (Server::start(""), Broker::shared());
    let user = server.tenant("acme", "");
    let job = user.prepare("job", MISBEHAVING, "");
    let file = format!("{job}.toml");
    let text = fs::read_to_string(server.workspace.path(&file)).unwrap();
    user.run(&format!("deploy {file} --set fail-open=true")).fails_with(&["asked to fail in open"]);
    assert_eq!(user.json("list"), json!([]));
    user.run(&format!("deploy {file}")).succeeds();
    user.run(&format!("deploy {job} --set tag=swapped")).succeeds();
    send(&job, 0..10, &json!({}));
    assert_echoed(&job, 10);

    server.workspace.write(&file, text.replace("key = 'key'", "key = 'other'"));
    user.run(&format!("deploy {file}")).fails_with(&["`key` of input `in` was", "mortise reset"]);
    user.run(&format!("deploy {file} --restart")).fails_with(&["does not fit its stored state"]);
    server.workspace.write(&file, format!("on-error = 'pause'\n{text}"));
    user.run(&format!("deploy {file} --restart --set fail-open=true")).fails_with(&["asked to fail in open"]);
    send(&job, 10..15, &json!({}));
    assert_eq!(assert_echoed(&job, 15)[14]["tag"], "swapped");
    user.run(&format!("deploy {file} --restart")).succeeds();
    send(&job, 15..20, &json!({}));
    assert_eq!(assert_echoed(&job, 20)[19]["tag"], json!(null));
    send(&job, 20..21, &json!({ "do": "error" }));
    user.await_status(&job, |status| status["phase"] == "paused" && cause_has(status, "asked to fail"));

    user.run(&format!("delete {job}")).fails_with(&["--yes"]);
    user.run(&format!("delete {job} --yes")).succeeds();
    user.run(&format!("status {job}")).fails_with(&["there is no job"]);
    assert!(!broker.topic_names().iter().any(|topic| topic.starts_with(&format!("{job}.mortise-"))));
    assert_eq!(fs::read_dir(server.workspace.path("data/jobs")).unwrap().count(), 0);
    assert_echoed(&job, 20);
}

#[test]
fn a_job_that_cannot_start_says_why_and_a_resume_tries_again() {
    let mut server = Server::start("");
    let user = server.tenant("acme", "");
    let job = user.deploy("job", MISBEHAVING, "");
    let connections = fs::read(server.workspace.path("data/connections.toml")).unwrap();
    server.workspace.write("data/connections.toml", "password = 'hunter2'\n[kafka");
    assert!(
        !user.run(&format!("deploy {job}.toml")).fails_with(&["ask the operator"]).stderr.contains("connections.toml")
    );
    server.workspace.write("data/connections.toml", "");
    server.restart();
    server.admin().await_status(&job, |status| status["phase"] == "failed" && cause_has(status, "no Kafka connection"));
    server.workspace.write("data/connections.toml", connections);
    server.admin().run(&format!("resume {job}")).succeeds();
    send(&job, 0..5, &json!({}));
    assert_echoed(&job, 5);
}

#[test]
fn with_no_set_up_the_operator_deploys_a_job_file_as_it_is_and_again_from_a_savepoint() {
    let (server, broker) = (Server::start_in(Workspace::new(), ""), Broker::shared());
    let (admin, job, plugin) = (server.admin(), crate::support::unique("own"), component(MISBEHAVING));
    broker.create_topic(&format!("{job}.in"), 1, &[]);
    let input = format!("[[input]]\nname = 'in'\ntopic = '{job}.in'\nkey = 'key'\ntimestamp = 'ts'");
    server.workspace.write("job.toml", format!("name = '{job}'\nplugin.path = '{plugin}'\n{}{input}", broker.table()));
    admin.run("deploy .").succeeds();
    admin.run(&format!("tenant set late --prefix {job}.")).fails_with(&["overlaps the topics of job"]);
    send(&job, 0..10, &json!({}));
    assert_echoed(&job, 10);
    let savepoint = admin.run("savepoint . --to saved").succeeds().stdout;
    admin.run("delete . --yes").succeeds();
    admin.run(&format!("deploy . --from-savepoint {savepoint}")).succeeds();
    send(&job, 10..20, &json!({}));
    assert_echoed(&job, 20);
}

#[test]
fn the_data_of_release_1_opens_and_a_later_format_is_refused() {
    let (workspace, broker) = (Workspace::new(), Broker::shared());
    for file in ["registry.json", "audit.jsonl", "jobs/v1.pairs.0a1b2c3d/job.json"] {
        workspace.write(&format!("data/{file}"), fs::read(checkout("tests/fixtures/v1/server").join(file)).unwrap());
    }
    workspace.write("data/connections.toml", broker.table().replace("[kafka]", "[kafka.main]"));
    for topic in ["v1.left", "v1.right"] {
        broker.create_topic(topic, 1, &[]);
        broker.produce(topic, 0, [json!({ "id": 7 })]);
    }
    let mut server = Server::start_in(workspace, "");
    let (admin, user) = (server.session("", "fixture-admin"), server.session("v1", "fixture-deploy"));
    assert_eq!(user.json("tenant list")[0]["settings"]["quotas"]["jobs"], 3);
    assert_eq!(admin.json("audit")[0]["request"], "POST /api/v1/jobs/v1.pairs/pause");
    user.await_status("v1.pairs", |status| status["phase"] == "paused");
    user.run("resume v1.pairs").succeeds();
    assert_eq!(broker.await_rows("v1.pairs.main", 1), [json!({ "left": { "id": 7 }, "right": { "id": 7 } })]);

    server.process = None;
    let serve = || server.workspace.run("serve --data data --listen 127.0.0.1:0");
    server.workspace.write("data/registry.json", r#"{"format":3,"all":"different"}"#);
    serve().fails_with(&["registry.json has format 3", "later release"]);
    server.workspace.write("data/registry.json", r#"{"format":1,"ten"#);
    serve().fails_with(&["registry.json is damaged"]);
}
