//! What a deploy says about the config.

use serde_json::json;

use super::swapping::{Live, RUN, echoing, job_file};

#[test]
fn a_deploy_and_the_history_show_what_changes_and_a_slip_is_named() {
    let live = Live::start(&job_file("", "plugins/order-timeout", "timeout = '10s'"), "");
    let said = live.workspace.run("deploy job.toml --set timeout=5m").succeeds().stderr;
    assert!(said.contains(r#"config timeout: "10s" -> "5m""#) && !said.contains("warning"), "{said}");
    assert!(live.workspace.run("history job.toml").succeeds().stdout.contains(r#"timeout: "10s" -> "5m""#));
    let change = json!([{"name": "timeout", "old": "\"10s\"", "new": "\"5m\""}]);
    assert_eq!(live.ask("history job.toml")["deployments"][1]["config_changes"], change);

    let live = Live::start(&echoing("", "tag = 'a'"), "");
    let said = live.workspace.run("deploy job.toml --set ttl=1s").succeeds().stderr;
    assert!(said.contains("warning: the config has no `ttl`") && said.contains("To undo it"), "{said}");
}

#[test]
fn only_a_file_that_undoes_a_set_value_raises_a_warning() {
    const UNDOES: &str = "this undoes an earlier `--set`";
    let mut live = Live::start(&echoing("", "tag = 'file'"), "");
    let deploy = |live: &Live, tag: &str, flags: &str| {
        live.workspace.write("job.toml", echoing("", &format!("tag = '{tag}'")));
        live.workspace.run(&format!("deploy job.toml {flags}")).succeeds().stderr
    };
    assert!(!deploy(&live, "edited", "").contains(UNDOES));
    live.ask("deploy job.toml --set tag=promoted --shadow");
    live.ask("promote job.toml");
    let said = deploy(&live, "edited", "--dry-run");
    assert!(said.contains(&format!(r#"{UNDOES} (tag: "promoted" -> "edited")"#)), "{said}");
    assert!(!deploy(&live, "promoted", "--dry-run").contains(UNDOES));

    live.process.terminate().succeeds();
    live.workspace.write("job.toml", echoing("", "tag = 'restarted'"));
    live.process = live.workspace.start(RUN);
    live.process.says(UNDOES);
    assert_eq!(live.echo(), "restarted 1");
}
