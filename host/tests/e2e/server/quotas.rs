//! A tenant past a quota is held with the cause, and loses nothing.

use serde_json::json;

use super::{MISBEHAVING, assert_echoed, cause_has, send};
use crate::support::{Broker, Server, Session, eventually};

#[test]
fn state_and_timers_count_across_jobs_and_restarts_and_pause_the_job_that_grows() {
    let mut server = Server::start("");
    let user = server.tenant("acme", "--state 100KB --timers 100 --jobs 2");
    let [first, second] = ["first", "second"].map(|stem| user.deploy(stem, MISBEHAVING, ""));
    let third = user.prepare("third", MISBEHAVING, "");
    user.run(&format!("deploy {third}.toml")).fails_with(&["quota of jobs (2)"]);
    let fill = json!({ "do": "map-fill", "count": 60, "bytes": 1000 });
    send(&first, 0..1, &fill);
    user.await_status(&first, |status| status["state_bytes"].as_u64() > Some(60_000));
    user.run(&format!("pause {first}")).succeeds();

    let Session { tenant, token, .. } = user;
    server.restart();
    let user = server.session(&tenant, &token);
    send(&second, 0..1, &fill);
    user.await_status(&second, |status| status["phase"] == "paused" && cause_has(status, "97.66 KiB of state"));
    send(&second, 0..1, &json!({ "do": "many-timers", "count": 101, "at": 1_000_000 }));
    server.admin().run(&format!("tenant set {tenant} --state 1MB")).succeeds();
    user.await_status(&second, |status| status["phase"] == "paused" && cause_has(status, "100 timers, with 101"));
    send(&second, 0..20, &json!({}));
    server.admin().run(&format!("tenant set {tenant} --timers 1000")).succeeds();
    assert_echoed(&second, 20);
    assert_eq!(user.json("tenant list")[0]["usage"]["timers"], 101);
    assert!(cause_has(&user.json(&format!("status {first}"))["status"], "by request"));
}

#[test]
fn output_is_throttled_and_log_lines_are_rationed() {
    let server = Server::start("");
    let user = server.tenant("acme", "--output-rate 1B --log-rate 3");
    let job = user.deploy("job", MISBEHAVING, "");
    send(&job, 0..1, &json!({ "do": "flood-log", "count": 90 }));
    let logs = eventually("the log quota", || {
        Some(user.run(&format!("logs {job}")).stdout).filter(|logs| logs.contains("quota of 3 a second"))
    });
    assert!(logs.contains("line 2") && logs.matches("[plugin").count() < 45, "{logs}");

    send(&job, 0..20, &json!({}));
    let throttled = user.await_status(&job, |status| cause_has(status, "throttled to the tenant's output quota"));
    send(&job, 20..40, &json!({}));
    let lag = |status: &serde_json::Value| status["time"]["inputs"][0]["partitions"][0]["lag"].as_u64();
    assert_eq!(user.await_status(&job, |status| lag(status) >= Some(20))["rows_out"], throttled["rows_out"]);
    server.admin().run(&format!("tenant set {} --output-rate 1MB", user.tenant)).succeeds();
    assert_echoed(&job, 40);
    user.await_status(&job, |status| status["cause"].is_null());
}

#[test]
fn a_job_waits_for_guest_memory_instead_of_failing_its_record() {
    let server = Server::start("--workers 1");
    let user = server.tenant("acme", "--guest-memory 100KiB");
    let raise =
        |size: &str| server.admin().run(&format!("tenant set {} --guest-memory {size}", user.tenant)).succeeds();
    let job = user.prepare("job", MISBEHAVING, "");
    user.run(&format!("deploy {job}.toml")).fails_with(&["guest-memory quota of 100.00 KiB"]);
    let needs = |user: &Session<'_>| user.json("tenant list")[0]["usage"]["guest_memory_bytes"].as_u64().unwrap();
    assert_eq!(needs(&user), 0);

    raise("100MiB");
    user.run(&format!("deploy {job}.toml")).succeeds();
    send(&job, 0..1, &json!({}));
    assert_echoed(&job, 1);
    raise(&needs(&user).to_string());
    send(&job, 1..2, &json!({ "do": "huge-output", "bytes": 900_000 }));
    user.await_status(&job, |status| status["phase"] == "waiting" && cause_has(status, "guest-memory quota"));
    raise("100MiB");
    assert_eq!(Broker::shared().await_rows(&format!("{job}.main"), 2).len(), 2);
    assert_eq!(user.await_status(&job, |status| status["rows_out"] == 2)["dead_lettered"], 0);
    user.run(&format!("delete {job} --yes")).succeeds();
    eventually("the memory to be given back", || (needs(&user) == 0).then_some(()));
}
