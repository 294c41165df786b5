//! What someone who has just installed Mortise meets: the demo, the help, and waits.

use std::fs::Permissions;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Running, Workspace, checkout, eventually};

#[test]
fn the_demo_needs_no_tool_and_its_suggestions_work() {
    let workspace = Workspace::new();
    std::fs::create_dir(workspace.path("tmp")).unwrap();
    let start = |arguments: &str| {
        let mut command = workspace.command(arguments);
        command.env_clear().env("MORTISE_CACHE", workspace.path("cache")).env("TMPDIR", workspace.path("tmp"));
        Running::spawn(&mut command)
    };
    let mut demo = start("demo");
    demo.says("Ctrl-C ends the demo");
    let greeting = demo.stderr();
    let suggested = greeting.lines().filter_map(|line| line.strip_prefix("  mortise ")?.split('#').next());
    let [tail, deploy, shadow, promote] = Vec::from_iter(suggested)[..] else { panic!("{greeting}") };

    let address = greeting.split_whitespace().find(|word| word.contains("#job=order-demo&token=")).unwrap();
    let scene = json!({ "suite": "demo", "url": address.split("/#").next(), "token": address.rsplit('=').next() });
    let mut browser = Command::new(checkout("scripts/console"));
    Running::spawn(browser.arg("drive").env("SCENE", scene.to_string())).finish().succeeds();

    start(deploy).finish().succeeds();
    eventually("an order that timed out", || start(tail).finish().succeeds().stdout.contains("TIMEOUT").then_some(()));
    eventually("a payment that only the shadow takes", || {
        start(shadow).finish().succeeds().stdout.contains("PAID").then_some(())
    });
    assert!(start(promote).finish().succeeds().stderr.contains(r#"{"timeout":"20s"}"#));
    let status: Value = serde_json::from_str(&start("status order-demo --json").finish().succeeds().stdout).unwrap();
    assert_eq!(status["status"]["dead_lettered"], 0, "{status}");

    demo.terminate().succeeds();
    assert_eq!(workspace.path("tmp").read_dir().unwrap().count(), 0);
}

#[test]
fn the_demos_component_is_the_shipped_rule() {
    let mut test = Workspace::new().command("test --plugin");
    test.current_dir(checkout("")).args(["host/demo/order-timeout.wasm", "plugins/order-timeout"]);
    Running::spawn(&mut test).finish().succeeds();
}

#[test]
fn the_help_sorts_commands_by_task() {
    let help = Workspace::new().run("--help").succeeds().stdout;
    let task = help.split("\n\n").find(|task| task.starts_with("Change a running job:")).unwrap();
    assert!(task.contains("\n  rollback ") && !task.contains("\n  new "), "{help}");
}

#[test]
fn bash_completes_commands_and_flags() {
    let workspace = Workspace::new();
    workspace.write("completions", workspace.run("completions bash").succeeds().stdout);
    let script = r#"source completions
        press_tab() { COMP_WORDS=(mortise "$@"); COMP_CWORD=$#; _mortise mortise "${!#}"; echo "${COMPREPLY[*]}"; }
        press_tab rollb
        press_tab deploy --sha"#;
    let mut bash = Command::new("bash");
    let completed = Running::spawn(bash.current_dir(workspace.path("")).args(["-c", script])).finish().succeeds();
    assert_eq!(completed.stdout, "rollback\n--shadow\n");
}

#[test]
fn a_slow_tool_or_server_is_named_while_it_is_awaited() {
    let workspace = Workspace::new();
    workspace.run("new rule --lang go").succeeds();
    workspace.write("bin/go", "#!/bin/sh\n[ $1 = env ] && exec echo go1.26\nwhile [ -e go.mod ]; do sleep 1; done\n");
    std::fs::set_permissions(workspace.path("bin/go"), Permissions::from_mode(0o755)).unwrap();
    let path = format!("{}:/usr/bin:/bin", workspace.path("bin").display());
    Running::spawn(workspace.command("build rule").env("PATH", path)).says("Running go… ");

    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let server = format!("http://{}", silent.local_addr().unwrap());
    let mut pause = workspace.command(&format!("pause job --server {server}"));
    Running::spawn(pause.env("MORTISE_TOKEN", "any-token")).says(&format!("Waiting for {server}… "));
}
