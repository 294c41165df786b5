//! Metrics, and the alert rules and the dashboard that read them.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;
use std::time::Duration;

use serde_json::{Value, json};

use super::{MISBEHAVING, send};
use crate::support::{Broker, Running, Server, Session, Workspace, checkout, component, eventually, free_port};

/// The value of the series with exactly this name and these labels.
pub(super) fn value(page: &str, series: &str) -> Option<f64> {
    page.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
}

fn metrics_named_in(file: &str) -> BTreeSet<String> {
    let text = fs::read_to_string(checkout(file)).unwrap();
    let words = text.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_');
    words.filter(|word| word.starts_with("mortise_") || word.starts_with("process_")).map(str::to_owned).collect()
}

/// Gives the job's name.
pub(super) fn deploy_two_stages(server: &Server, user: &Session<'_>) -> String {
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
        ("dead_letters_waiting", "", 2.0),
        ("call_duration_seconds_count", "", 15.0),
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
    let read = |name: &str| value(&page, &format!("mortise_{name}{{{labels}}}")).unwrap();
    assert_eq!(read("commit_duration_seconds_count"), read("commits_total"));
    assert!(read("input_to_commit_seconds_count") >= 1.0 && read("input_to_commit_seconds_sum") > 0.0);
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
    assert_eq!(metrics_named_in("docs/reference/monitoring.md"), served);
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

#[test]
fn the_alerts_fire_when_they_should_and_not_otherwise() {
    let mut promtool = Command::new("promtool");
    Running::spawn(promtool.args(["test", "rules"]).arg(checkout("tests/monitoring/alerts.yaml"))).finish().succeeds();
}

#[test]
fn every_query_of_the_dashboard_gets_figures_from_prometheus() {
    let server = Server::start("");
    let user = server.tenant("owner", "");
    let (measuring, staged) = (super::changes::deploy_measuring(&user), deploy_two_stages(&server, &user));
    let scrape = json!({
        "job_name": "mortise", "scrape_interval": "1s", "authorization": { "credentials_file": "data/admin-token" },
        "static_configs": [{ "targets": [server.url.trim_start_matches("http://")] }],
    });
    let config = json!({ "scrape_configs": [scrape], "rule_files": [checkout("docs/alerts.yaml")] });
    server.workspace.write("prometheus.yaml", config.to_string());
    let (address, mut command) = (format!("127.0.0.1:{}", free_port()), Command::new("prometheus"));
    command.current_dir(server.workspace.path("")).arg(format!("--web.listen-address={address}"));
    let mut prometheus = Running::spawn(command.args(["--config.file=prometheus.yaml", "--storage.tsdb.path=tsdb"]));
    prometheus.says("ready to receive web requests");
    let client = reqwest::blocking::Client::builder().no_proxy().timeout(None).build().unwrap();
    let figures = |query: &str| {
        let request = client.get(format!("http://{address}/api/v1/query")).query(&[("query", query)]);
        let answer: Value = request.send().unwrap().json().unwrap();
        assert_eq!(answer["status"], "success", "{query}: {answer}");
        answer["data"]["result"].as_array().unwrap().iter().filter(|series| series["value"][1] != "NaN").count()
    };

    let dashboard: Value = serde_json::from_str(&fs::read_to_string(checkout("docs/dashboard.json")).unwrap()).unwrap();
    let list = |value: &Value| value.as_array().unwrap().clone();
    let targets = list(&dashboard["panels"]).into_iter().flat_map(|panel| list(&panel["targets"]));
    let mut queries = Vec::from_iter(targets.map(|target| target["expr"].as_str().unwrap().to_owned()));
    assert!(queries.len() >= 20, "{queries:?}");
    let choices = dashboard["templating"]["list"][1]["query"].as_str().unwrap();
    queries.push(choices.strip_prefix("label_values(").unwrap().strip_suffix(", job_name)").unwrap().to_owned());
    let mut at = 10..;
    for query in queries {
        let query = query.replace("$job_name", ".*").replace("$__rate_interval", "5m");
        eventually(&query, || {
            if figures(&query) > 0 {
                return Some(());
            }
            let at = at.next().unwrap();
            send(&staged, at..at + 1, &json!({}));
            send(&measuring, at..at + 1, &json!({ "do": "measure", "n": 1 }));
            std::thread::sleep(Duration::from_millis(500));
            None
        });
    }
}
