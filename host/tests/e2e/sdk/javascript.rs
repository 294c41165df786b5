//! What only JavaScript has: two engines, the globals that they are given, and time zones.

use serde_json::json;

use crate::support::{Running, Workspace, checkout, component};

const CALLS: &str = "tests/guests/features-ts/calls";
const ZONES: &str = "tests/guests/features-ts/zones";

fn passes_scenarios(workspace: &Workspace, project: &str, plugin: &str) {
    Running::spawn(workspace.command("test --plugin").arg(plugin).arg(checkout(project))).finish().succeeds();
}

fn write_job(workspace: &Workspace, plugin: &str, action: &str) {
    let input = "[[input]]\nname = 'in'\nfile = 'in.jsonl'\nkey = 'key'\ntimestamp = 'ts'\n";
    workspace.write("job.toml", format!("[plugin]\npath = {plugin:?}\n[limits]\ncall-time = '60s'\n{input}"));
    workspace.write_lines("in.jsonl", [json!({ "key": "k", "ts": 0, "do": action })]);
}

#[test]
fn quickjs_keeps_effects_json_and_globals() {
    passes_scenarios(&Workspace::new(), CALLS, &component(CALLS));
}

#[test]
fn date_libraries_know_time_zones() {
    passes_scenarios(&Workspace::new(), ZONES, &component(ZONES));
}

#[test]
fn each_instance_has_its_own_random_numbers() {
    let workspace = Workspace::new();
    write_job(&workspace, &component(CALLS), "random");
    let [first, second] = ["first", "second"].map(|out| {
        workspace.run(&format!("run job.toml --out {out}")).succeeds();
        workspace.rows(&format!("{out}/main.jsonl")).remove(0)
    });
    for source in 0..3 {
        assert_ne!(first[source], second[source]);
    }
}

#[test]
fn a_global_that_quickjs_lacks_brings_starlingmonkey() {
    let workspace = Workspace::new();
    let source = format!(
        r#"import calls from {:?};
        export default {{
          open(setup) {{
            const [handlers, main] = [calls.open(setup), setup.output()];
            const processElement = (record, context) => {{
              if (record.value.do !== "web") return handlers.processElement(record, context);
              main.emit([new Blob(["é"]).size, new Date(0).toLocaleString("en-US", {{ timeZone: "Asia/Tokyo" }})]);
            }};
            return {{ ...handlers, processElement }};
          }},
        }};"#,
        checkout(CALLS).join("plugin.ts"),
    );
    workspace.write("web/plugin.js", source);
    let log = workspace.run("build web -o web.wasm").succeeds().stderr;
    assert!(log.contains("StarlingMonkey") && log.contains("plugin.js:7 uses Blob"), "{log}");

    passes_scenarios(&workspace, CALLS, "web.wasm");
    write_job(&workspace, "web.wasm", "web");
    workspace.run("run job.toml --out out").succeeds();
    assert_eq!(workspace.rows("out/main.jsonl"), [json!([2, "1/1/1970, 9:00:00 AM"])]);
}

#[test]
fn a_wrong_setting_is_refused() {
    let workspace = Workspace::new();
    workspace.write("rule/plugin.js", "export default {};");
    workspace.write("rule/package.json", r#"{ "mortise": { "engine": "v8" } }"#);
    workspace.run("build rule").fails_with(&[r#""quickjs" or "starlingmonkey", not "v8""#]);
}
