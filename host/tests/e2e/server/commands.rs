//! The commands, in a second terminal beside a `mortise run`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use super::MISBEHAVING;
use crate::support::{Finished, Running, Workspace, component, eventually, free_port};

/// A job on standard input, with a cache folder of its own.
struct Desk(Workspace);

impl Desk {
    fn new(options: &str) -> Self {
        let desk = Self(Workspace::new());
        desk.edit(options);
        desk
    }

    fn edit(&self, options: &str) {
        let input = "[[input]]\nname = 'in'\nfile = '-'\nkey = 'key'\ntimestamp = 'ts'";
        self.0.write("job.toml", format!("plugin.path = '{}'\n{options}\n{input}", component(MISBEHAVING)));
    }

    fn start(&self, arguments: &str) -> Running {
        Running::spawn(self.0.command(arguments).env("MORTISE_CACHE", self.0.path("cache")))
    }

    fn run(&self, arguments: &str) -> Finished {
        self.start(arguments).finish()
    }

    #[track_caller]
    fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.run(&format!("{arguments} --json")).succeeds().stdout).unwrap()
    }

    fn await_runs(&self, count: usize) {
        eventually("the runs", || (self.json("list").as_array().unwrap().len() == count).then_some(()));
    }

    /// Feeds one record, and gives the row that it makes.
    fn echo(&self, job: &mut Running) -> Value {
        let before = self.0.rows("out/main.jsonl").len();
        job.feed(json!({ "key": "a/b c", "ts": before }));
        eventually("a row", || self.0.rows("out/main.jsonl").get(before).cloned())
    }
}

#[test]
fn a_run_is_found_by_its_job_file_and_takes_every_kind_of_deploy() {
    let desk = Desk::new("plugin.config.tag = 'first'");
    desk.run("status .").fails_with(&["not running here", "mortise run"]);
    let mut job = desk.start("run --out out --state state");
    assert_eq!(desk.echo(&mut job)["tag"], "first");
    let endpoint = fs::read_dir(desk.0.path("cache/running")).unwrap().next().unwrap().unwrap().path();
    assert_eq!(fs::metadata(&endpoint).unwrap().permissions().mode() & 0o777, 0o600);

    desk.edit("plugin.config.tag = 'edited'");
    desk.run("deploy job.toml --dry-run").succeeds();
    assert_eq!(desk.echo(&mut job)["tag"], "first");
    desk.run("deploy job.toml").succeeds();
    assert_eq!(desk.echo(&mut job)["tag"], "edited");
    desk.run("deploy job --set tag=5").succeeds();
    desk.edit("shards = 3");
    desk.run("deploy .").fails_with(&["`shards` differs"]);
    desk.run("pause .").succeeds();
    assert_eq!(desk.json("status .")["status"]["phase"], "paused");
    desk.run("resume .").succeeds();
    assert_eq!(desk.echo(&mut job)["tag"], 5);
    assert_eq!(desk.json("state .")["totals"]["keys"], 1);
    let taken = desk.json("savepoint .");
    assert!(desk.json("savepoint . --list").as_array().unwrap().contains(&taken));
    job.terminate().succeeds();
    assert!(!endpoint.exists());

    desk.edit("plugin.config.tag = 'edited'");
    assert_eq!(desk.json("state . --state state")["totals"]["keys"], 1);
    let _job = desk.start("run --out out --state state");
    desk.await_runs(1);
    let history =
        eventually("the history", || serde_json::from_str::<Value>(&desk.run("history . --json").stdout).ok());
    assert_eq!(history["deployments"].as_array().unwrap().last().unwrap()["config"], r#"{"tag":5}"#);
}

#[test]
fn logs_a_trace_and_a_shadow_follow_a_run() {
    let desk = Desk::new("");
    let mut job = desk.start("run --out out");
    desk.echo(&mut job);
    let (logs, mut trace) = (desk.start("logs . --follow"), desk.start("trace . k"));
    trace.says("Tracing");
    desk.run("shadow .").fails_with(&["no shadow"]);
    desk.run("deploy . --set tag=next --shadow").succeeds();
    job.feed(json!({ "key": "k", "ts": 1, "do": "flood-log", "count": 1 }));
    assert_eq!(desk.echo(&mut job)["tag"], json!(null));
    eventually("a difference", || (desk.json("shadow .")["outputs"]["main"]["changed"] == 1).then_some(()));
    desk.run("promote .").succeeds();
    assert_eq!(desk.echo(&mut job)["tag"], "next");
    desk.run("deploy . --shadow").succeeds();
    desk.run("discard .").succeeds();
    desk.run("promote .").fails_with(&["no shadow"]);
    eventually("the lines", || {
        (logs.stdout().contains("line 0") && trace.stdout().contains("flood-log")).then_some(())
    });
    let key = Running::spawn(desk.0.command("state .").arg("a/b c").env("MORTISE_CACHE", desk.0.path("cache")));
    assert!(key.finish().succeeds().stdout.contains("count = 3"));
    job.finish().succeeds();
    logs.finish().succeeds();
    assert_eq!(trace.finish().succeeds().stdout.matches("trace \"").count(), 1);
}

#[test]
fn two_runs_are_told_apart_and_a_killed_one_is_forgotten() {
    let desk = Desk::new("");
    let (first, second) = (desk.start("run"), desk.start("run"));
    desk.await_runs(2);
    desk.run("pause .").fails_with(&[&format!("--pid {}", first.pid()), &format!("--pid {}", second.pid())]);
    desk.run(&format!("pause . --pid {}", second.pid())).succeeds();
    drop(first);
    assert_eq!(desk.json("status .")["status"]["phase"], "paused");
    assert_eq!(fs::read_dir(desk.0.path("cache/running")).unwrap().count(), 1);
}

#[test]
fn a_paused_pipe_waits_for_a_repair_only_if_it_was_given_an_address() {
    let desk = Desk::new("on-error = 'pause'\nplugin.config.do = 'error'");
    let mut unattended = desk.start("run");
    unattended.feed(json!({ "key": 1, "ts": 1 }));
    unattended.finish().fails_with(&["asked to fail"]);

    desk.0.write("token", "a-long-enough-token\r\n");
    let address = format!("127.0.0.1:{}", free_port());
    let mut job = desk.start(&format!("run --out out --listen {address} --token-file token"));
    job.feed(json!({ "key": 1, "ts": 1 }));
    job.says("A repaired rule resumes the job");
    desk.run(&format!("run --listen {address}")).fails_with(&["cannot listen on"]);
    let server = format!("--server http://{address} --token-file token");
    desk.run(&format!("tenant list {server}")).fails_with(&["needs a `mortise serve`"]);
    desk.run(&format!("deploy job --set do=null {server}")).succeeds();
    job.finish().succeeds();
    assert_eq!(desk.0.rows("out/main.jsonl").len(), 1);
}

#[test]
fn a_job_runs_without_a_cache_folder() {
    let desk = Desk::new("");
    desk.0.write("cache", "a file is in the way");
    let mut job = desk.start("run --out out");
    assert_eq!(desk.echo(&mut job)["count"], 1);
    assert!(job.finish().succeeds().stderr.contains("MORTISE_CACHE"));
}
