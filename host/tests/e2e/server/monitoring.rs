//! Metrics, the alert rules that read them, and the console.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use super::{MISBEHAVING, send};
use crate::support::{Broker, Running, Server, Session, Workspace, checkout, component, eventually, free_port};

/// The value of the series with exactly this name and these labels.
fn value(page: &str, series: &str) -> Option<f64> {
    page.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
}

fn metrics_named_in(file: &str) -> BTreeSet<String> {
    let text = fs::read_to_string(checkout(file)).unwrap();
    let words = text.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_');
    words.filter(|word| word.starts_with("mortise_") || word.starts_with("process_")).map(str::to_owned).collect()
}

/// Gives the job's name.
fn deploy_two_stages(server: &Server, user: &Session<'_>) -> String {
    let (staged, plugin) = (format!("{}.staged", user.tenant), component(MISBEHAVING));
    let stage = |name: &str, tag: &str, from: &str, key: &str| {
        let rule = format!("plugin.path = '{plugin}'\nplugin.config.tag = '{tag}'");
        format!("[[stage]]\nname = '{name}'\n{rule}\n[[stage.input]]\nfrom = '{from}'\nkey = '{key}'\n")
    };
    let stages = stage("first", "one", "in", "key") + &stage("second", "two", "first", "tag");
    let input = format!("[[input]]\nname = 'in'\ntopic = '{staged}.in'\ntimestamp = 'ts'\nidle-after = '1h'");
    server.workspace.write("staged.toml", format!("name = '{staged}'\nshards = 2\n{input}\n{stages}"));
    Broker::shared().create_topic(&format!("{staged}.in"), 1, &[]);
    user.run("deploy staged.toml").succeeds();
    staged
}

#[test]
fn a_tenant_scrapes_only_its_own_jobs_and_the_alerts_and_the_manual_name_what_is_served() {
    let server = Server::start("");
    let (owner, rival) = (server.tenant("owner", ""), server.tenant("rival", ""));
    let job = owner.deploy("job", MISBEHAVING, "");
    send(&job, 0..10, &json!({}));
    send(&job, 10..13, &json!({ "do": "many-timers", "at": 1_000_000 }));
    send(&job, 13..15, &json!({ "do": "error" }));
    let labels = format!("job_name=\"{job}\",tenant=\"{}\"", owner.tenant);
    let wanted = [
        ("records_in_total", "", 15.0),
        ("rows_out_total", ",output=\"main\"", 10.0),
        ("dead_letters_total", "", 2.0),
        ("timers", "", 3.0),
        ("keys", "", 5.0),
        ("job_phase", ",phase=\"running\"", 1.0),
        ("job_phase", ",phase=\"failed\"", 0.0),
        ("partition_lag", ",input=\"in\",partition=\"0\"", 0.0),
    ];
    let page = eventually("the metrics to count every record", || {
        let page = owner.request("GET", "/metrics", "").1;
        let read = |name: &str, own: &str| value(&page, &format!("mortise_{name}{{{labels}{own}}}"));
        let is_complete = wanted.iter().all(|(name, own, count)| read(name, own) == Some(*count));
        (is_complete && read("watermark_seconds", "").is_some()).then_some(page)
    });
    assert_eq!(value(&page, "process_resident_memory_bytes"), None);
    let (status, page) = rival.request("GET", "/metrics", "");
    assert!(status == 200 && page.lines().all(|line| line.starts_with('#')), "{page}");

    super::changes::deploy_measuring(&owner);
    let staged = deploy_two_stages(&server, &owner);
    send(&staged, 0..1, &json!({}));
    let page = eventually("the stages' watermarks", || {
        Some(server.admin().request("GET", "/metrics", "").1).filter(|page| page.contains("stage_watermark_seconds{"))
    });
    let series = page.lines().filter(|line| !line.starts_with('#'));
    let served: BTreeSet<_> = series.map(|line| line.split(['{', ' ']).next().unwrap().to_owned()).collect();
    let alerted = metrics_named_in("docs/alerts.yaml");
    assert!(alerted.len() >= 5 && alerted.is_subset(&served), "{alerted:?} against {served:?}");
    assert_eq!(metrics_named_in("docs/monitoring.md"), served);
}

#[test]
fn a_run_serves_metrics_a_timeline_and_the_console() {
    const TOKEN: &str = "a-token-that-is-long-enough-for-a-run";
    let (workspace, address) = (Workspace::new(), format!("127.0.0.1:{}", free_port()));
    let input = "[[input]]\nname = 'in'\nfile = '-'\nkey = 'key'\ntimestamp = 'ts'";
    workspace.write("job.toml", format!("name = 'solo'\nplugin.path = '{}'\n{input}", component(MISBEHAVING)));
    let mut run =
        Running::spawn(workspace.command(&format!("run job.toml --listen {address}")).env("MORTISE_TOKEN", TOKEN));
    run.says("listening on");
    run.feed(json!({ "key": "a", "ts": 1 }));
    let client = reqwest::blocking::Client::builder().no_proxy().timeout(None).build().unwrap();
    let get =
        |path: &str, token: &str| client.get(format!("http://{address}{path}")).bearer_auth(token).send().unwrap();

    assert_eq!(get("/metrics", "wrong").status(), 401);
    let page = eventually("the record to be counted", || {
        let page = get("/metrics", TOKEN).text().unwrap();
        (value(&page, "mortise_records_in_total{job_name=\"solo\"}") == Some(1.0)).then_some(page)
    });
    assert!(value(&page, "process_resident_memory_bytes") > Some(1e6), "{page}");
    let state_bytes = value(&page, "mortise_state_bytes{job_name=\"solo\"}").filter(|bytes| *bytes > 0.0).unwrap();
    eventually("a sample of the state", || {
        let samples: Vec<Value> = get("/api/v1/jobs/solo/timeline", TOKEN).json().unwrap();
        (samples.last()?["state_bytes"].as_f64() == Some(state_bytes)).then_some(())
    });
    assert!(get("/", "none").headers()["content-security-policy"].to_str().unwrap().starts_with("default-src 'none'"));
}

/// Sets the scene for tests/console/drive.js, which holds what the page must show.
#[test]
fn the_console_shows_a_job_and_promotes_and_rolls_back_in_a_browser() {
    const MARKUP: &str = "<img src=x onerror=alert(1)>&amp;#?";
    const PAST_A_DOUBLE: u64 = (1 << 53) + 1;
    let (server, broker) = (Server::start(""), Broker::shared());
    let (user, newcomer) = (server.tenant("acme", ""), server.tenant("new", ""));
    let job = user.prepare("job", MISBEHAVING, "plugin.config.tag = 'old'");
    let (file, topic) = (format!("{job}.toml"), format!("{job}.in"));
    server.workspace.write(&file, fs::read_to_string(server.workspace.path(&file)).unwrap() + "idle-after = '1h'");
    broker.widen_topic(&topic, 2);
    user.run(&format!("deploy {file}")).succeeds();
    user.run(&format!("deploy {job} --set tag={PAST_A_DOUBLE} --shadow")).succeeds();
    let orders = [
        json!({}),
        json!({}),
        json!({ "do": "many-timers", "at": PAST_A_DOUBLE }),
        json!({ "do": "flood-log", "count": 1 }),
        json!({ "do": MARKUP, "id": u64::MAX }),
    ];
    let records = orders.map(|mut record| {
        (record["key"], record["ts"]) = (json!(MARKUP), json!(1_700_000_060_000_u64));
        record
    });
    broker.produce(&topic, 0, records);
    broker.produce(&topic, 1, [json!({ "key": "slow", "ts": 1_700_000_000_000_u64 })]);
    user.await_status(&job, |status| status["records_in"] == 6);

    let staged = deploy_two_stages(&server, &user);
    user.run(&format!("deploy {staged} --stage first --set tag=1 --shadow")).succeeds();
    user.run(&format!("deploy {staged} --stage second --set tag=2 --shadow")).succeeds();
    let records = ["echo", "error"].map(|order| json!({ "key": MARKUP, "ts": 1, "do": order }));
    broker.produce(&format!("{staged}.in"), 0, records);
    user.await_status(&staged, |status| status["rows_out"] == 1 && status["dead_lettered"] == 1);

    let reader = server.admin().run(&format!("token create eye --tenant {} --read-only", user.tenant)).succeeds();
    let scene = json!({
        "url": server.url, "job": job, "stagedJob": staged, "markup": MARKUP,
        "token": user.token, "readOnlyToken": reader.stdout.trim(), "newcomerToken": newcomer.token,
    });
    Running::spawn(Command::new(checkout("scripts/console")).arg("drive").env("SCENE", scene.to_string()))
        .finish()
        .succeeds();

    let history = user.json(&format!("history {job}"));
    let configs: Vec<_> = history["deployments"].as_array().unwrap().iter().map(|one| one["config"].clone()).collect();
    assert_eq!(
        configs,
        [json!("old"), json!(PAST_A_DOUBLE), json!("old")].map(|tag| json!({ "tag": tag }).to_string())
    );
}
