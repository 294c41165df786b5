//! A tenant changes its job's shape, revisits it and repairs it.

use std::fs;

use serde_json::{Value, json};

use super::{MISBEHAVING, assert_echoed, send};
use crate::support::{Broker, Server, Session, eventually};

fn edit(server: &Server, job: &str, change: impl Fn(String) -> String) {
    let file = format!("{job}.toml");
    server.workspace.write(&file, change(fs::read_to_string(server.workspace.path(&file)).unwrap()));
}

fn second_input(job: &str) -> String {
    Broker::shared().create_topic(&format!("{job}.more"), 1, &[]);
    format!("[[input]]\nname = 'more'\ntopic = '{job}.more'\nkey = 'key'\ntimestamp = 'ts'\nstart = 'earliest'\n")
}

/// A rule with three metrics and a `revisit`, which has measured 3 and 8. Gives the job's name.
pub(super) fn deploy_measuring(user: &Session<'_>) -> String {
    let levels = format!("{}.levels", user.tenant);
    Broker::shared().create_topic(&levels, 1, &[]);
    let tables = format!(
        "plugin.config.delay = '1s'\n[[table]]\nname = 'levels'\ntopic = '{levels}'\n\
         [[lookup]]\nname = 'levels'\ninput = 'in'\nby = 'key'\ntable = 'levels'"
    );
    let job = user.deploy("measuring", "tests/guests/features-rust", &tables);
    for (at, (action, n)) in (0..).zip([("add", 1), ("measure", 3), ("fail", 100), ("measure", 8)]) {
        send(&job, at..at + 1, &json!({"do": action, "n": n}));
    }
    user.await_status(&job, |status| status["records_in"] == 4 && status["keys"] == 1);
    assert_eq!(user.json(&format!("revisit {job} --wait"))["keys"], 1);
    job
}

#[test]
fn a_rules_metrics_are_served_without_those_of_a_failed_call_and_are_limited() {
    let server = Server::start("");
    let user = server.tenant("owner", "");
    let job = deploy_measuring(&user);
    let page = user.request("GET", "/metrics", "").1;
    let value = |series: &str, label: &str| {
        let line = page.lines().find(|line| line.starts_with(series) && line.contains(label));
        line.and_then(|line| line.rsplit(' ').next()?.parse::<f64>().ok())
    };
    assert_eq!(value("mortise_rule_counter_total", "name=\"total\""), Some(11.0), "{page}");
    assert_eq!(value("mortise_rule_histogram_bucket", "le=\"4.0\""), Some(1.0));
    assert_eq!(value("mortise_rule_histogram_bucket", "le=\"+Inf\""), Some(2.0));
    assert_eq!(value("mortise_rule_histogram_count", "name=\"sizes\""), Some(2.0));

    edit(&server, &job, |text| format!("limits.metrics = 2\n{text}"));
    user.run(&format!("deploy {job}.toml")).fails_with(&["limits.metrics"]);
    edit(&server, &job, |text| text.replace("metrics = 2", "metrics = 100000"));
    user.run(&format!("deploy {job}.toml")).fails_with(&["`metrics` must be from 0 to 32"]);
}

#[test]
fn a_new_input_is_planned_shadowed_promoted_and_rolled_back_with_state() {
    let mut server = Server::start("");
    let (tenant, token, job) = {
        let user = server.tenant("owner", "");
        let job = user.deploy("job", MISBEHAVING, "");
        (user.tenant, user.token, job)
    };
    let user = server.session(&tenant, &token);
    send(&job, 0..10, &json!({}));
    assert_echoed(&job, 10);
    let more = second_input(&job);
    edit(&server, &job, |text| format!("limits.call-time = '500ms'\n{text}{more}"));
    Broker::shared().produce(&format!("{job}.more"), 0, [json!({"key": "k0", "ts": 10})]);

    let plan = user.run(&format!("deploy {job}.toml --dry-run")).succeeds().stderr;
    for part in ["input `more` is added", "call-time", "Kept:", "Starts empty:", "Nothing was changed"] {
        assert!(plan.contains(part) && !plan.contains('{'), "{part} in {plan}");
    }
    user.run(&format!("deploy {job}.toml --shadow")).succeeds();
    eventually("the shadow's row", || user.run(&format!("shadow {job}")).stdout.contains("\"more\"").then_some(()));
    assert_echoed(&job, 10);
    user.run(&format!("promote {job}")).succeeds();
    assert_echoed(&job, 11);

    server.restart();
    let user = server.session(&tenant, &token);
    let inputs = |status: &Value| status["time"]["inputs"].as_array().unwrap().len();
    user.await_status(&job, |status| status["phase"] == "running" && inputs(status) == 2);
    user.run(&format!("rollback {job} --with-state --yes")).succeeds();
    user.await_status(&job, |status| status["phase"] == "running" && inputs(status) == 1);
    send(&job, 20..21, &json!({}));
    let rows = Broker::shared().await_rows(&format!("{job}.main"), 12);
    assert_eq!(rows.iter().find(|row| row["at"] == 20).unwrap()["count"], 3);
}

#[test]
fn a_new_shape_stays_within_the_tenants_topics() {
    let server = Server::start("");
    let (user, rival) = (server.tenant("owner", ""), server.tenant("rival", ""));
    let job = user.deploy("job", MISBEHAVING, "");
    let theirs = second_input(&format!("{}.job", rival.tenant));
    edit(&server, &job, |text| text + &theirs);
    for flags in ["", "--dry-run", "--shadow"] {
        user.run(&format!("deploy {job}.toml {flags}")).fails_with(&[&format!("must start with `{}.`", user.tenant)]);
    }
    send(&job, 0..5, &json!({}));
    assert_echoed(&job, 5);
}

#[test]
fn repairs_and_erasures_are_audited_and_kept_to_the_tenant() {
    let server = Server::start("");
    let (user, rival) = (server.tenant("owner", ""), server.tenant("rival", ""));
    let job = user.deploy("job", MISBEHAVING, "");
    send(&job, 0..5, &json!({}));
    assert_echoed(&job, 5);
    rival.run(&format!("erase {job} k0 --yes")).fails_with(&["no job"]);
    user.run(&format!("repair {job} k0 --set count=41")).succeeds();
    user.run(&format!("erase {job} k1 --yes")).succeeds();
    send(&job, 5..8, &json!({}));
    let mut rows = Broker::shared().await_rows(&format!("{job}.main"), 8);
    rows.sort_by_key(|row| row["at"].as_u64());
    assert_eq!(Vec::from_iter(rows[5..].iter().map(|row| &row["count"])), [42, 1, 2]);
    let audit = server.admin().json("audit").to_string();
    assert!(["state/repair", "k0", "state/erase"].iter().all(|part| audit.contains(part)), "{audit}");
    assert!(!audit.contains("k1"), "an erased key is in {audit}");
}
