//! A newcomer's first commands, outside the checkout.

use std::fs;

use super::rules::{order_timeout_metrics, order_timeout_rows};
use super::{rule_metrics, written};
use crate::support::{Running, Workspace, checkout};

/// Returns the folder in which `my rule` lies built.
fn new_build_test_run(language: &str) -> Workspace {
    let workspace = Workspace::new();
    let mortise = |arguments: &str| Running::spawn(workspace.command(arguments).arg("my rule")).finish().succeeds();
    mortise(&format!("new --lang {language}"));
    mortise("build -o rule.wasm");
    assert!(fs::read(workspace.path("rule.wasm")).unwrap().starts_with(b"\0asm\x0d"));
    mortise("test");
    let run = mortise("run --out out --summary summary.json");
    assert!(!run.stderr.contains("Building"), "{}", run.stderr);
    assert_eq!(written(&workspace, "out"), order_timeout_rows());
    assert_eq!(rule_metrics(&workspace), order_timeout_metrics());
    workspace
}

fn replace(workspace: &Workspace, file: &str, old: &str, new: &str) {
    let text = fs::read_to_string(workspace.path(file)).unwrap();
    assert!(text.contains(old), "{file} lacks {old}");
    workspace.write(file, text.replace(old, new));
}

/// The compiler's complaint about a broken source is passed on, with its place.
fn breaks(workspace: &Workspace, file: &str, old: &str, new: &str) {
    replace(workspace, &format!("my rule/{file}"), old, new);
    Running::spawn(workspace.command("build").arg("my rule")).finish().fails_with(&[&format!("{file}:")]);
}

#[test]
fn rust() {
    breaks(&new_build_test_run("rust"), "src/lib.rs", "Order::Open(at, due)", "Order::Shut(at, due)");
}

#[test]
fn python() {
    breaks(&new_build_test_run("python"), "plugin.py", "import TypedDict", "import Nothing");
}

#[test]
fn typescript() {
    breaks(&new_build_test_run("typescript"), "plugin.ts", "class OrderTimeout", "class class");
}

#[test]
fn go() {
    breaks(&new_build_test_run("go"), "main.go", "r.order.Clear()", "r.order.Wipe()");
}

#[test]
fn c() {
    let workspace = new_build_test_run("c");
    replace(&workspace, "my rule/rule.c", "TIMEOUT", "EXPIRED");
    Running::spawn(workspace.command("run --out again").arg("my rule")).finish().succeeds();
    assert_eq!(workspace.rows("again/timeout.jsonl")[0]["status"], "EXPIRED");
    breaks(&workspace, "rule.c", "return stored;", "return nothing;");
}

#[test]
fn every_shipped_plugin_is_a_template_that_stands_alone() {
    let workspace = Workspace::new();
    for plugin in checkout("plugins").read_dir().unwrap() {
        let plugin = plugin.unwrap().file_name().into_string().unwrap();
        let (rule, language) = match plugin.rsplit_once('-') {
            Some((rule, language @ ("python" | "ts" | "js" | "go" | "c"))) => (rule, language),
            _ => (&*plugin, "rust"),
        };
        workspace.run(&format!("new my-{plugin} --lang {language} --template {rule}")).succeeds();
        let text = |file| fs::read_to_string(workspace.path(&format!("my-{plugin}/{file}"))).unwrap();
        assert!(text("kafka.toml").contains(&format!("name = \"my-{plugin}\"")), "{plugin}");
        assert!(language != "rust" || text("Cargo.toml").contains("\".mortise/guest-sdk/rust\""), "{plugin}");
    }
}

#[test]
fn new_overwrites_nothing_and_lists_the_templates() {
    let workspace = Workspace::new();
    workspace.write("taken/notes.txt", "mine");
    workspace.run("new taken --lang rust").fails_with(&["taken already exists"]);
    assert_eq!(workspace.path("taken").read_dir().unwrap().count(), 1);
    workspace.run("new fresh --lang rust --template sessions").fails_with(&["`sessions`", "heartbeat", "sessionize"]);
    assert!(!workspace.path("fresh").exists());
    workspace.run("build taken").fails_with(&["not a plugin project", "mortise new"]);
}

#[test]
fn a_missing_tool_is_named_with_its_install_command() {
    let workspace = Workspace::new();
    let without_tools = |arguments: &str| {
        let mut command = workspace.command(arguments);
        command.env("PATH", workspace.path("none")).env("MORTISE_CACHE", workspace.path("cache"));
        Running::spawn(command.env_remove("WASI_SDK_PATH")).finish()
    };
    let report = without_tools("doctor").succeeds().stdout;
    for (language, install) in [
        ("rust", "rustup target add wasm32-unknown-unknown"),
        ("python", "apt install python3-pip"),
        ("javascript", "nvm install"),
        ("go", "brew install go"),
        ("c", "apt install clang"),
    ] {
        without_tools(&format!("new {language} --lang {language}")).succeeds();
        without_tools(&format!("build {language}")).fails_with(&[install]);
        assert!(report.lines().any(|line| line.starts_with("missing") && line.contains(install)), "{report}");
    }
    assert!(workspace.run("doctor").succeeds().stderr.contains("Ready for Rust, Python, JavaScript, Go, C."));
}
