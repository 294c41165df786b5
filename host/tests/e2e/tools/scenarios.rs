use std::fs;

use crate::plugin::{MISBEHAVING, event_job};
use crate::support::{Finished, Workspace, checkout, component};

const FILE: &str = "scenarios/one.toml";

fn project(tables: &str, scenario: &str) -> Workspace {
    let workspace = Workspace::new();
    workspace.write("job.toml", event_job(MISBEHAVING, "", tables));
    workspace.write(FILE, scenario);
    workspace
}

fn text(workspace: &Workspace) -> String {
    fs::read_to_string(workspace.path(FILE)).unwrap()
}

#[track_caller]
fn assert_fails_showing(finished: &Finished, part: &str) {
    assert!(finished.code == Some(1) && finished.stdout.contains(part), "{part} is not in: {finished:#?}");
}

#[test]
fn every_shipped_rule_has_scenarios_and_passes_them() {
    for entry in checkout("plugins").read_dir().unwrap() {
        let folder = entry.unwrap().path();
        let plugin = component(&format!("plugins/{}", folder.file_name().unwrap().display()));
        Workspace::new().run(&format!("test {} --plugin {plugin}", folder.display())).succeeds();
    }
}

#[test]
fn a_wrong_row_value_timer_or_failure_is_shown_with_its_line() {
    let scenario = r#"
[[step]]
records = [{ key = "a", ts = 1, do = "map-count" }, { key = "b", ts = 2, do = "map-count" }]
out.main = [{ entries = 0, key = "a" }, '{"key":"b","entries":1}']

[[step]]
record = { key = "a", ts = 3, do = "many-timers", at = 50 }
timers.a = [{ at = 60, name = "t0" }]

[[step]]
records = [{ key = "a", ts = 4, do = "bad-handle" }, { key = "a", ts = 5, do = "map-fill", bytes = 3 }]
state = {}
"#;
    let expected = r#"FAILED   ./scenarios/one.toml
./scenarios/one.toml:2: step 1 (- expected, + found)
    out.main: {"key":"a","entries":0}
  - out.main: {"key":"b","entries":1}
  + out.main: {"key":"b","entries":0}
./scenarios/one.toml:6: step 2 (- expected, + found)
  - timers.a: { at = 60, name = "t0" }
  + timers.a: { at = 50, name = "t0" }
./scenarios/one.toml:10: step 3 (- expected, + found)
  + fails: the plugin used the output handle 9999, which `open` never declared
  + state.a.entries: [[0,"x"]]
"#;
    let finished = project("", scenario).run("test").fails_with(&["1 of 1 scenarios failed", "--record"]);
    assert_eq!(finished.stdout, expected);
}

#[test]
fn recording_changes_only_what_was_wrong_and_keeps_comments() {
    let before = r#"# About the file.
[[step]]
record = { key = "a b", ts = 1, do = "many-timers", at = 50 } # the first
# About the timers.
timers = {}

# About the second step.
[[step]]
record = { key = "a b", ts = 2, do = "error" }
fails = ["to fail"]

[[step]]
record = { key = "a b", ts = 3, do = "error" }
fails = ["another cause"]

[[step]]
watermark = 50
# About the row.
out.main = ['{"wrong":true}'] # beside it
state = {}
"#;
    let workspace = project("", before);
    assert!(workspace.run("test --record").succeeds().stdout.starts_with("recorded"));
    let after = before
        .replace("another cause", "asked to fail")
        .replace("timers = {}", r#"timers."a b" = [{ at = 50, name = "t0" }]"#)
        .replace(r#"{"wrong":true}"#, r#"{"key":"a b","at":50,"timer":"t0"}"#);
    assert_eq!(text(&workspace), after);
    assert!(workspace.run("test scenarios/one.toml").succeeds().stdout.starts_with("ok"));
}

#[test]
fn a_rule_that_counts_in_a_global_fails_and_is_not_recorded() {
    let step = "[[step]]\nrecord = { key = 'k', ts = 1, do = 'global-counter' }\n";
    let expecting = |count| format!("{step}out.main = [{{ key = 'k', global = {count} }}]\n");
    assert_fails_showing(&project("", &(expecting(1) + &expecting(2))).run("test"), "depends on a global variable");
    let workspace = project("", &step.repeat(2));
    assert_fails_showing(&workspace.run("test --record"), r#"+ out.main: {"key":"k","global":1}"#);
    assert_eq!(text(&workspace), step.repeat(2));
}

#[test]
fn a_join_retracts_and_full_rows_show_keys() {
    let tables = "[[input]]\nname = 'right'\nfile = 'right.jsonl'\nkey = 'key'\ntimestamp = 'ts'\n\
        [join]\nkind = 'regular'\ntype = 'left'";
    let scenario = "config.tag = 'mine'\n[[step]]\ninput = 'events'\nrecord = { key = 'k', ts = 1 }\n\
        [[step]]\ninput = 'right'\nrecord = { key = 'k', ts = 2 }\n";
    for (options, parts) in [
        ("", [r#""rows":[1,null],"tag":"mine""#, "mortise-retract", r#""rows":[1,2]"#]),
        ("full-rows = true\n", [r#""value":{"key":"k""#, r#""value":null,"headers":[]"#, r#""rows":[1,2]"#]),
    ] {
        let workspace = project(tables, &format!("{options}{scenario}"));
        workspace.run("test --record").succeeds();
        let recorded = text(&workspace);
        assert!(parts.iter().all(|part| recorded.contains(part)), "{recorded}");
        workspace.run("test").succeeds();
    }
}

#[test]
fn a_file_from_windows_reads_alike() {
    let scenario = "\u{feff}[[step]]\r\nrecord = '{\"key\":\"k\"}'\r\nfails = ['`ts`']\r\n\r\n[[step]]\r\nend = true";
    project("", scenario).run("test").succeeds();
}

#[test]
fn a_mistake_in_a_file_names_its_line_and_fix() {
    for (scenario, message) in [
        ("", "one.toml:1: the scenario has no steps"),
        ("[[step]]\nwatermrk = 5", "one.toml:2: unknown option `watermrk` in `step`; did you mean `watermark`?"),
        ("[[step]]\nwatermark = 5\nend = true", "one.toml:3: `end` cannot go with `watermark`"),
        ("[[step]]\nrecord = '{}'\ninput = 'event'", "one.toml:3: `input` cannot be \"event\"; did you mean `events`?"),
        ("[[step]]\nrecord = '{}'\nlookups.user = 1", "one.toml:3: unknown option `user`"),
        ("[[step]]\nwait = '1s'\nkey = 'k'", "one.toml:3: `key` belongs to a step with a record"),
        ("[[step]]\nwatermark = 5\n[[step]]\nwatermark = 4", "one.toml:3: step 2: the watermark cannot go back"),
        ("[[step]]\nend = true\n[[step]]\nwait = '1s'", "one.toml:3: no step can follow `end`"),
        ("[[step]]\nrecord = { ts = nan }", "one.toml:2: `ts` is not a number that JSON has"),
    ] {
        project("", scenario).run("test").fails_with(&[message]);
    }
    Workspace::new().run("test").fails_with(&["there is no scenario"]);
}
