//! Scenarios that start from state, or deploy another version midway.

use std::fs;

use crate::plugin::{MISBEHAVING, event_job};
use crate::support::{Finished, Workspace, checkout, component};

fn orders(project: &str) -> Workspace {
    let workspace = Workspace::new();
    let job = fs::read_to_string(checkout("plugins/order-timeout/job.toml")).unwrap();
    workspace.write("job.toml", job.replace("path = \".\"", &format!("path = '{}'", component(project))));
    workspace
}

fn test(workspace: &Workspace, scenario: &str) -> Finished {
    workspace.write("scenarios/one.toml", scenario);
    workspace.run("test")
}

const V1: &str = "plugins/order-timeout";
const V2: &str = "plugins/order-timeout-v2";
const TIMES_OUT: &str = "[[step]]\nwatermark = 5000\n\
    out.timeout = [{ order_id = '7', status = 'TIMEOUT', created_at = 1000, at = 5000 }]";

#[test]
fn given_state_of_an_older_version_is_migrated_and_its_timer_fires() {
    let workspace = orders(V2);
    let given = "[given]\nstate-version = 1\nstate.7.order = { open = [1000, 5000] }\ntimers.7 = [{ at = 5000 }]\n";
    test(&workspace, &format!("{given}{TIMES_OUT}")).succeeds();
    let unmigrated = test(&workspace, &format!("{}{TIMES_OUT}", given.replace("state-version = 1", "")));
    assert!(unmigrated.code == Some(1) && unmigrated.stdout.contains("+ fails"), "{unmigrated:?}");
    test(&workspace, &format!("{}{TIMES_OUT}", given.replace("= 1\n", "= 3\n"))).fails_with(&["versions 1 to 2"]);
    test(&workspace, &format!("{}{TIMES_OUT}", given.replace(".order", ".odrer"))).fails_with(&["`odrer`", "`order`"]);
}

#[test]
fn a_step_deploys_another_version_and_one_that_cannot_read_the_state_is_refused() {
    let create =
        |id| format!("[[step]]\ninput = 'orders'\nrecord = {{ order_id = '{id}', type = 'CREATE', ts = 1000 }}\n");
    let deploy =
        |project| format!("[[step]]\ndeploy = {{ plugin = '{}', config.timeout = '9s' }}\n", component(project));
    let timers = "timers = { 7 = [{ at = 5000 }], 8 = [{ at = 10000 }] }\n";
    let scenario = format!("config.timeout = '4s'\n{}{}{}{timers}{TIMES_OUT}", create(7), deploy(V2), create(8));
    test(&orders(V1), &scenario).succeeds();
    test(&orders(V2), &(create(7) + &deploy(V1))).fails_with(&["step 2", "state of version 2"]);
}

#[test]
fn a_key_comes_from_a_savepoint() {
    let workspace = orders(V1);
    let job = fs::read_to_string(workspace.path("job.toml")).unwrap();
    workspace.write("job.toml", format!("on-end = 'suspend'\n{}", job.replace("30m", "4s")));
    let order = |id| format!(r#"{{"order_id":"{id}","type":"CREATE","ts":"1970-01-01T00:00:01Z"}}"#);
    workspace.write_lines("orders.jsonl", [order(7), order(8)]);
    workspace.write("payments.jsonl", "");
    workspace.run("run job.toml --state state").succeeds();
    workspace.run("savepoint job.toml --state state --to saved").succeeds();
    let saved = fs::read_dir(workspace.path("saved")).unwrap().next().unwrap().unwrap().path();
    let given = |key| format!("given = {{ savepoint = '{}', keys = [{key}] }}\n{TIMES_OUT}", saved.display());
    workspace.write("scenarios/one.toml", given(7));
    workspace.run(&format!("test --plugin {}", component(V2))).succeeds();
    test(&workspace, &given(9)).fails_with(&["one.toml:1", "no state in the savepoint"]);
}

#[test]
fn a_map_is_given_by_typed_keys_and_expected_in_either_spelling() {
    let workspace = Workspace::new();
    workspace.write("job.toml", event_job(MISBEHAVING, "", ""));
    let scenario = |key: &str, shown: &str| {
        format!("given.state.a.entries = [[{key}, 'x']]\n[[step]]\nwait = '1s'\nstate.a.entries = [[{shown}, 'x']]")
    };
    test(&workspace, &scenario("{ u64 = 0 }", "0")).succeeds();
    test(&workspace, &scenario("{ i64 = -3 }", "-3")).succeeds();
    test(&workspace, &scenario("{ u64 = 0 }", "{ base64 = 'AAAAAAAAAAA=' }")).succeeds();
    assert_eq!(test(&workspace, &scenario("{ u64 = 0 }", "1")).code, Some(1));
    test(&workspace, &scenario("0", "0")).fails_with(&["{ i64 = 5 }"]);
}

#[test]
fn a_failure_names_an_undeclared_output_and_records_that_are_held() {
    let workspace = Workspace::new();
    workspace.write("job.toml", format!("delivery = 'event-time'\n{}", event_job(MISBEHAVING, "", "")));
    let shown =
        test(&workspace, "[[step]]\nrecord = { key = 'a', ts = 70 }\nout.mian = [1]\n[[step]]\nwait = '1s'").stdout;
    assert!(shown.contains("declares no output `mian`") && shown.contains("`watermark = 70`"), "{shown}");
}
