//! A tenant's job file, before its job is on the server and after.

use serde_json::json;

use super::{MISBEHAVING, assert_echoed, send};
use crate::support::{Broker, Server};

#[test]
fn a_tenant_checks_tests_and_dry_runs_a_job_that_was_never_deployed() {
    let server = Server::start("");
    let (ann, rival) = (server.tenant("ann", ""), server.tenant("rival", ""));
    let job = ann.prepare("new", MISBEHAVING, "kafka.connection = 'main'");
    for command in ["check", "deploy --dry-run"] {
        ann.run(&format!("{command} {job}.toml")).succeeds();
        rival.run(&format!("{command} {job}.toml")).fails_with(&[&rival.tenant]);
    }
    ann.run(&format!("deploy {job}.toml --dry-run --set fail-open=true")).fails_with(&["asked to fail in open"]);
    let scenario =
        "[[step]]\nrecord = { key = 'a', ts = 1, do = 'map-count' }\nout.main = [{ entries = 0, key = 'a' }]";
    server.workspace.write("one.toml", format!("job = '{job}.toml'\n{scenario}"));
    server.workspace.run("test one.toml").succeeds();
    assert_eq!(ann.json("list"), json!([]));
    assert!(!Broker::shared().topic_names().iter().any(|topic| topic.starts_with(&format!("{job}.m"))));
}

#[test]
fn a_tenant_resets_its_own_job_and_no_other() {
    let server = Server::start("");
    let (ann, rival) = (server.tenant("ann", ""), server.tenant("rival", ""));
    let job = ann.deploy("counted", MISBEHAVING, "");
    send(&job, 0..3, &json!({}));
    assert_echoed(&job, 3);
    rival.run(&format!("reset {job}.toml --yes")).fails_with(&[&rival.tenant]);
    ann.run(&format!("reset {job}.toml")).fails_with(&["the job on the server", "mortise-control", "--yes"]);
    ann.await_status(&job, |status| status["keys"] == 3);

    // What a job has left in Kafka is reset too.
    ann.run(&format!("delete {job} --keep-topics --yes")).succeeds();
    for rows in [6, 9] {
        ann.run(&format!("reset {job}.toml --yes")).succeeds();
        ann.run(&format!("deploy {job}.toml")).succeeds();
        let written = Broker::shared().await_rows(&format!("{job}.main"), rows);
        assert!(written.iter().all(|row| row["count"] == 1), "{written:?}");
    }
}
