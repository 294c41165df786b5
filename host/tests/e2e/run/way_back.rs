//! A migration happens only once the state before it is saved, and that savepoint stays.

use std::fs;

use serde_json::json;

use super::event;
use super::swapping::{Live, RUN, job_file};
use crate::support::component;

const OPTIONS: &str = "probation = '0s'\nsavepoints.location = 'saved'";
const V2: &str = "plugins/order-timeout-v2";

fn with_an_open_order() -> Live {
    let mut live = Live::start(&job_file(OPTIONS, "plugins/order-timeout", "timeout = '10s'"), "");
    live.process.feed(event("CREATE", "open", 0));
    live.await_status(|status| status["keys"] == 1);
    live
}

#[test]
fn a_migration_whose_savepoint_fails_is_refused_unless_forced() {
    let mut live = with_an_open_order();
    live.workspace.write("saved", "a file is in the folder's way");
    live.ask("deploy job.toml --set timeout=20s");
    live.process.says("cannot write a savepoint");

    let deploy = format!("deploy job.toml --plugin {}", component(V2));
    live.workspace.run(&deploy).fails_with(&["no way back", "--force", "cannot write a savepoint"]);
    assert_eq!(live.ask("history job.toml")["deployments"].as_array().unwrap().len(), 2);
    live.ask(&format!("{deploy} --force"));
    live.await_status(|status| status["keys_by_state_version"] == json!({ "2": 1 }));
    fs::remove_file(live.workspace.path("saved")).unwrap();
    let refusal = live.workspace.run("rollback job.toml").fails_with(&["has no savepoint", "repaired version"]);
    assert!(!refusal.stderr.contains("--with-state"), "{}", refusal.stderr);
}

#[test]
fn the_savepoint_before_a_migration_outlasts_later_deploys() {
    let live = with_an_open_order();
    live.ask(&format!("deploy job.toml --plugin {}", component(V2)));
    (1..=6).for_each(|minutes| drop(live.ask(&format!("deploy job.toml --set timeout={minutes}m"))));
    (1..=6).for_each(|_| drop(live.ask("rollback job.toml")));
    live.workspace.run("rollback job.toml").fails_with(&["--with-state"]);
    live.ask("rollback job.toml --with-state --yes");
    live.await_status(|status| status["keys_by_state_version"] == json!({ "1": 1 }));
    assert!(live.ask("savepoint job.toml --list").as_array().unwrap().len() <= 4);
}

#[test]
fn a_restart_that_migrates_saves_the_state_first() {
    let mut live = with_an_open_order();
    live.process.terminate().succeeds();
    live.workspace.write("job.toml", job_file(OPTIONS, V2, "timeout = '10s'"));
    live.workspace.write("saved", "a file is in the folder's way");
    live.workspace.run("run --out out --state state").fails_with(&["no way back", "cannot write a savepoint"]);

    fs::remove_file(live.workspace.path("saved")).unwrap();
    live.process = live.workspace.start(RUN);
    live.await_status(|status| status["keys_by_state_version"] == json!({ "2": 1 }));
    live.ask("rollback job.toml --with-state --yes");
    live.await_status(|status| status["keys_by_state_version"] == json!({ "1": 1 }));
}
