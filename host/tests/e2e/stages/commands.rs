//! The commands that take a stage's name.

use super::*;
use crate::support::{Running, Server, eventually};

/// Two counting rules. The second counts the first's rows by their `count`.
fn job(source: &str, tags: [u8; 2]) -> String {
    let rule = component("tests/guests/misbehaving");
    let stage = |name, tag, input| {
        format!(
            "[[stage]]\nname = '{name}'\nplugin = {{ path = '{rule}', config.tag = {tag} }}\ninput = [{{ {input} }}]\n"
        )
    };
    let stages = stage("first", tags[0], "from = 'events', key = 'key'")
        + &stage("second", tags[1], "from = 'first', key = 'count'");
    format!("[[input]]\nname = 'events'\n{source}\ntimestamp = 'ts'\n{stages}")
}

struct Live {
    workspace: Workspace,
    process: Running,
}

impl Live {
    fn start() -> Self {
        let workspace = Workspace::new();
        workspace.write("job.toml", job("file = '-'", [1, 1]));
        let mut live = Self { process: workspace.start("run job.toml --out out --state state"), workspace };
        live.count("a");
        live
    }

    /// Sends a record, and gives the second stage's row for it.
    fn count(&mut self, key: &str) -> Value {
        let before = self.workspace.rows("out/main.jsonl").len();
        self.process.feed(json!({"key": key, "ts": 1}));
        eventually("a row", || self.workspace.rows("out/main.jsonl").get(before).cloned())
    }

    #[track_caller]
    fn json(&self, command: &str) -> Value {
        serde_json::from_str(&self.workspace.run(&format!("{command} --json")).succeeds().stdout).unwrap()
    }

    fn configs(&self, stage: &str) -> Vec<String> {
        let history = self.json(&format!("history job.toml --stage {stage}"));
        history["deployments"]
            .as_array()
            .unwrap()
            .iter()
            .map(|one| one["config"].as_str().unwrap().to_owned())
            .collect()
    }
}

#[test]
fn one_deploy_changes_two_stages_and_each_rolls_back_alone() {
    let mut live = Live::start();
    live.workspace.write("job.toml", job("file = '-'", [2, 3]));
    let deployed = live.json("deploy job.toml");
    assert_eq!(deployed["stages"]["first"]["savepoint"], deployed["stages"]["second"]["savepoint"]);
    assert_eq!(live.count("b")["tag"], 3);

    live.workspace.run("rollback job.toml").fails_with(&["several stages", "--stage"]);
    live.workspace.run("rollback job.toml --stage secnd").fails_with(&["second"]);
    live.workspace.run("rollback job.toml --stage second").succeeds();
    assert_eq!(live.count("c")["tag"], 1);
    live.workspace.run("deploy job.toml --stage first --set tag=9").succeeds();
    let tags = |tags: [u8; 3]| tags.map(|tag| json!({ "tag": tag }).to_string()).to_vec();
    assert_eq!([live.configs("first"), live.configs("second")], [tags([1, 2, 9]), tags([1, 3, 1])]);

    assert_eq!(live.json("state job.toml 1 --stage second")["values"]["count"]["value"], 3);
    let status = live.json("status job.toml")["status"].take();
    assert_eq!(json!([status["stages"][0]["keys"], status["stages"][1]["keys"], status["keys"]]), json!([3, 1, 4]));
    assert_eq!(status["stages"][0]["holds_time"], true);
    assert!(live.workspace.run("status job.toml").succeeds().stdout.contains("(bottleneck)"));
}

#[test]
fn a_later_stage_has_its_own_probation_shadow_trace_and_dead_letters() {
    let mut live = Live::start();
    live.workspace.run("deploy job.toml --stage second --set do=error").succeeds();
    assert_eq!(live.count("b")["count"], 2);
    assert_eq!([live.configs("first").len(), live.configs("second").len()], [1, 3]);

    live.workspace.run("deploy job.toml --stage second --set tag=5 --shadow").succeeds();
    let mut trace = live.workspace.start("trace job.toml 1 --stage second");
    trace.says("Tracing");
    live.count("c");
    eventually("a traced call", || trace.stdout().contains("record first").then_some(()));
    eventually("a difference", || (live.json("shadow job.toml --stage second")["differs"] == true).then_some(()));
    live.workspace.run("promote job.toml --stage second").succeeds();
    assert_eq!(live.count("d")["tag"], 5);

    live.process.feed(json!({"key": "e", "ts": 1, "do": "error"}));
    let letter = eventually("a dead letter", || live.json("dead-letters job.toml --stage first").get(0).cloned());
    assert_eq!(
        json!([letter["row"]["stage"], live.json("dead-letters job.toml --stage second")]),
        json!(["first", []])
    );
    assert_eq!(live.json("dead-letters job.toml --retry --stage first")["retried"], 1);
}

#[test]
fn diff_compares_a_later_stage_on_what_the_earlier_one_gives_it() {
    let workspace = Workspace::new();
    workspace.write_lines("events.jsonl", ["a", "a", "b"].map(|key| json!({"key": key, "ts": 1})));
    workspace.write("job.toml", job("file = 'events.jsonl'", [1, 1]));
    workspace.write("new.toml", job("file = 'events.jsonl'", [1, 2]));
    workspace.run("diff job.toml job.toml new.toml --stage first").succeeds();
    let differing = workspace.run("diff job.toml job.toml new.toml --stage second --json");
    let report: Value = serde_json::from_str(&differing.stdout).unwrap();
    assert_eq!(json!([differing.code, report["old"]["calls"]]), json!([1, 3]));
}

#[test]
fn a_tenants_job_of_two_plugins_comes_back_with_its_server() {
    let mut server = Server::start("");
    let tenant = server.tenant("staged", "");
    let (name, broker) = (format!("{}.counts", tenant.tenant), crate::support::Broker::shared());
    broker.create_topic(&format!("{name}.in"), 1, &[]);
    server
        .workspace
        .write("staged.toml", format!("name = '{name}'\nshards = 2\n{}", job(&format!("topic = '{name}.in'"), [1, 2])));
    tenant.run(&format!("deploy {}", server.workspace.path("staged.toml").display())).succeeds();
    tenant.run(&format!("deploy {name} --stage second --set tag=7")).succeeds();
    for count in 1..3 {
        broker.produce(&format!("{name}.in"), 0, [json!({"key": count, "ts": 1})]);
        let row = broker.await_rows(&format!("{name}.main"), count).remove(count - 1);
        assert_eq!(json!([row["count"], row["tag"]]), json!([count, 7]));
        server.restart();
    }
}
