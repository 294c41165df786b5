//! Changing the rule of a job that reads standard input.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use super::{START, event};
use crate::support::{Running, Workspace, checkout, component, eventually};

pub const RUN: &str = "run --out out --state state --listen 127.0.0.1:0";

pub struct Live {
    pub workspace: Workspace,
    pub process: Running,
}

pub fn job_file(options: &str, project: &str, config: &str) -> String {
    let input = "[[input]]\nname = 'events'\nfile = '-'\nkey = 'order_id'\ntimestamp = 'ts'";
    format!("{options}\n[plugin]\npath = '{}'\nconfig = {{ {config} }}\n{input}\n", component(project))
}

pub fn echoing(options: &str, config: &str) -> String {
    job_file(options, "tests/guests/misbehaving", config)
}

impl Live {
    pub fn start(job: &str, flags: &str) -> Self {
        let workspace = Workspace::new();
        workspace.write("job.toml", job);
        let live = Self { process: workspace.start(&format!("{RUN} {flags}")), workspace };
        live.await_status(|status| status["phase"] == "running");
        live
    }

    pub fn ask(&self, command: &str) -> Value {
        serde_json::from_str(&self.workspace.run(&format!("{command} --json")).succeeds().stdout).unwrap()
    }

    #[track_caller]
    pub fn await_status(&self, wanted: impl Fn(&Value) -> bool) {
        eventually("the job's status", || {
            let answer: Value = serde_json::from_str(&self.workspace.run("status job.toml --json").stdout).ok()?;
            wanted(&answer["status"]).then_some(())
        });
    }

    #[track_caller]
    fn await_rows(&self, output: &str, count: usize) -> Vec<Value> {
        eventually(output, || {
            Some(self.workspace.rows(&format!("out/{output}.jsonl"))).filter(|rows| rows.len() >= count)
        })
    }

    /// Feeds a record to the echoing rule, and gives the tag and count of its row.
    #[track_caller]
    pub fn echo(&mut self) -> String {
        let before = self.workspace.rows("out/main.jsonl").len();
        self.process.feed(event("", "k", 0));
        let row = &self.await_rows("main", before + 1)[before];
        format!("{} {}", row["tag"].as_str().unwrap(), row["count"])
    }
}

#[test]
fn an_order_opened_under_v1_is_closed_by_v2_at_the_deadline_it_was_given() {
    let mut live = Live::start(&job_file("probation = '0s'", "plugins/order-timeout", "timeout = '10s'"), "");
    ["old", "risky", "untouched"].into_iter().for_each(|id| live.process.feed(event("CREATE", id, 0)));
    live.await_status(|status| status["keys"] == 3);

    let v2 = component("plugins/order-timeout-v2");
    let said = live.workspace.run(&format!("deploy job.toml --plugin {v2}")).succeeds().stderr;
    assert!(said.contains("rollback will be unsafe"), "{said}");
    live.await_status(|status| status["keys_by_state_version"] == json!({ "2": 3 }));
    live.workspace.run("rollback job.toml").fails_with(&["state of version 2", "--with-state"]);
    live.workspace.run("deploy job.toml").fails_with(&["state of version 2"]);

    live.process.feed(json!({ "type": "CREATE", "order_id": "vip", "ts": START, "vip": true }));
    live.process.feed(event("RISK", "risky", 1));
    live.process.finish().succeeds();
    let ends = |output: &str| {
        let rows = live.workspace.rows(&format!("out/{output}.jsonl"));
        let end =
            |row: &Value| format!("{} {}", row["order_id"].as_str().unwrap(), row["at"].as_i64().unwrap() - START);
        let mut ends: Vec<_> = rows.iter().map(end).collect();
        ends.sort();
        ends
    };
    assert_eq!(ends("main"), ["risky 1000"]);
    assert_eq!(ends("timeout"), ["old 10000", "untouched 10000", "vip 610000"]);
}

#[test]
fn a_version_that_cannot_run_is_refused_and_the_old_one_runs_on() {
    let mut live = Live::start(&echoing("", "tag = 'old'"), "");
    live.workspace.write("text.wasm", "not a component");
    live.workspace.run("deploy job.toml --plugin text.wasm").fails_with(&["WebAssembly"]);
    live.workspace.run("deploy job.toml --set fail-open=true").fails_with(&["asked to fail in open"]);
    live.workspace.write("job.toml", echoing("", "tag = 'new'").replace("'order_id'", "'type'"));
    live.workspace.run("deploy job.toml").fails_with(&["input `events`", "`key`"]);
    assert_eq!(live.echo(), "old 1");
}

#[test]
fn watch_swaps_when_the_job_file_changes_and_survives_a_broken_one() {
    let mut live = Live::start(&echoing("", "tag = 'first'"), "--watch");
    assert_eq!(live.echo(), "first 1");
    live.workspace.write("job.toml", "not = [toml");
    live.process.says("the old version runs on");
    assert_eq!(live.echo(), "first 2");
    live.workspace.write("job.toml", echoing("", "tag = 'second'"));
    live.process.says("now running version");
    assert_eq!(live.echo(), "second 3");
}

#[test]
fn rollbacks_walk_back_through_the_history_and_keep_the_state() {
    let mut live = Live::start(&echoing("", "tag = 'a'"), "");
    for tag in ["b", "c"] {
        live.ask(&format!("deploy job.toml --set tag={tag}"));
    }
    assert_eq!(live.echo(), "c 1");
    for expected in ["b 2", "a 3"] {
        live.ask("rollback job.toml");
        assert_eq!(live.echo(), expected);
    }
    live.workspace.run("rollback job.toml").fails_with(&["no earlier version"]);
    let history = live.ask("history job.toml");
    let tags =
        history["deployments"].as_array().unwrap().iter().map(|one| one["config"].as_str().unwrap()[8..9].to_owned());
    assert_eq!(tags.collect::<String>(), "abcba");
}

#[test]
fn a_deploy_outlives_a_restart_until_the_job_file_changes() {
    let mut live = Live::start(&echoing("", "tag = 'file'"), "");
    live.ask("deploy job.toml --set tag=deployed");
    for (tag_in_file, expected) in [("file", "deployed 1"), ("edited", "edited 2")] {
        live.process.terminate().succeeds();
        live.workspace.write("job.toml", echoing("", &format!("tag = '{tag_in_file}'")));
        live.process = live.workspace.start(RUN);
        assert_eq!(live.echo(), expected);
    }
}

#[test]
fn a_version_on_probation_is_rolled_back_only_for_a_failure_of_its_own() {
    let mut live = Live::start(&echoing("", "tag = 'good'"), "");
    live.ask("deploy job.toml --set tag=bad --set do=write-then-fail");
    live.process.feed(json!({ "order_id": "k", "ts": START, "do": "error" }));
    assert_eq!(live.await_rows("dead-letter", 1).len(), 1);
    assert!(!live.process.stderr().contains("rolled back"));

    assert_eq!(live.echo(), "good 1");
    live.process.says("rolled back from version");
    assert_eq!(live.await_rows("dead-letter", 1).len(), 1);
    assert_eq!(live.ask("history job.toml")["deployments"][2]["by"], "mortise");
}

#[test]
fn a_job_paused_by_a_failure_resumes_on_a_deploy() {
    let mut live = Live::start(&echoing("on-error = 'pause'", "do = 'error'"), "");
    live.process.feed(event("", "k", 0));
    live.await_status(|status| status["phase"] == "paused");
    live.ask("deploy job.toml --set do=echo --set tag=repaired");
    assert_eq!(live.await_rows("main", 1)[0]["count"], 1);
    assert_eq!(live.echo(), "repaired 2");
    assert_eq!(live.workspace.rows("out/dead-letter.jsonl").len(), 0);
}

#[test]
fn failed_records_and_timers_are_fed_back_through_the_repaired_rule() {
    let mut live = Live::start(&echoing("", "do = 'error'"), "");
    live.process.feed(json!({ "order_id": "t", "ts": START, "do": "timer-fails" }));
    live.process.feed(event("CREATE", "a", 1));
    live.process.feed("{not json");
    live.await_rows("dead-letter", 3);
    assert_eq!(live.ask("dead-letters job.toml").as_array().unwrap().len(), 3);

    live.workspace.write("job.toml", job_file("", "plugins/order-timeout", "timeout = '10s'"));
    live.ask("deploy job.toml");
    assert_eq!(live.ask("dead-letters job.toml --retry"), json!({ "retried": 2, "not_retriable": 1 }));
    live.process.says("they reach the rule out of order");
    assert_eq!(live.ask("dead-letters job.toml --retry")["retried"], 0);
    live.process.finish().succeeds();
    assert_eq!(live.workspace.rows("out/timeout.jsonl").len(), 1);
    assert_eq!(live.workspace.rows("out/dead-letter.jsonl").len(), 3);
}

#[test]
fn the_swap_in_the_readme_works_as_typed() {
    let (workspace, readme) = (Workspace::new(), std::fs::read_to_string(checkout("README.md")).unwrap());
    let typed = readme.split_once("```sh\n").unwrap().1.split_once("```").unwrap().0;
    std::os::unix::fs::symlink(checkout("plugins"), workspace.path("plugins")).unwrap();
    let binary_folder = Path::new(env!("CARGO_BIN_EXE_mortise")).parent().unwrap().display();
    let script = format!("set -em\ntrap 'kill %1' EXIT\nPATH={binary_folder}:$PATH\n{typed}cat");
    let mut shell = Running::spawn(Command::new("bash").args(["-c", &script]).current_dir(workspace.path(".")));
    eventually("the row", || (shell.has_exited() || shell.stdout().contains("RISK")).then_some(()));
    assert!(
        shell.finish().succeeds().stdout.contains(r#"{"order_id":"A","status":"RISK","created_at":1767261600000,"#)
    );
}
