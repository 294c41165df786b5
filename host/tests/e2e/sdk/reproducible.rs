//! The same source is the same version, wherever it is built.

use std::fs;
use std::process::Command;

use serde_json::Value;

use crate::support::{Running, Workspace, checkout, component};

const HERE: &str = "rule";
const THERE: &str = "some/other place/rule";

/// Builds the project, and gives its component and the version that a job shows for it.
fn build(workspace: &Workspace, folder: &str) -> (Vec<u8>, String) {
    Running::spawn(workspace.command("run --print --summary summary.json").arg(folder)).finish().succeeds();
    let summary: Value = serde_json::from_slice(&fs::read(workspace.path("summary.json")).unwrap()).unwrap();
    let bytes = fs::read(workspace.path(folder).join(".mortise/plugin.wasm")).unwrap();
    let cache = std::env::var("MORTISE_CACHE").unwrap_or_else(|_| ".cache/mortise".to_owned());
    for own in [workspace.path("").to_str().unwrap(), &cache] {
        assert!(memchr::memmem::find(&bytes, own.as_bytes()).is_none(), "the component holds {own}");
    }
    (bytes, summary["version"].as_str().unwrap().to_owned())
}

fn twins(language: &str) -> Workspace {
    let workspace = Workspace::new();
    for folder in [HERE, THERE] {
        Running::spawn(workspace.command(&format!("new --lang {language}")).arg(folder)).finish().succeeds();
    }
    workspace
}

fn append(workspace: &Workspace, file: &str, line: &str) {
    workspace.write(file, fs::read_to_string(workspace.path(file)).unwrap() + line);
}

#[test]
fn a_compiled_language_gives_the_same_bytes() {
    for language in ["rust", "go", "c"] {
        let workspace = twins(language);
        assert!(build(&workspace, HERE) == build(&workspace, THERE), "{language}");
    }
}

#[test]
fn so_does_rust_whose_library_lies_outside_its_workspace() {
    let workspace = Workspace::new();
    let copy = "tar -c --exclude=target --exclude=.mortise wit guest-sdk/rust plugins/order-timeout | tar -x -C \"$0\"";
    let mut shell = Command::new("sh");
    Running::spawn(shell.current_dir(checkout("")).args(["-c", copy]).arg(workspace.path(""))).finish().succeeds();
    let (bytes, _) = build(&workspace, "plugins/order-timeout");
    assert!(bytes == fs::read(component("plugins/order-timeout")).unwrap());
    assert!(memchr::memmem::find(&bytes, b"registry/src").is_none());
}

#[test]
fn a_python_version_follows_its_source_and_the_files_that_it_reads() {
    let workspace = twins("python");
    for folder in [HERE, THERE] {
        workspace.write(&format!("{folder}/rate.txt"), "1");
        append(&workspace, &format!("{folder}/plugin.py"), "RATE = open('rate.txt').read()\n");
    }
    let (_, version) = build(&workspace, HERE);
    assert_eq!(build(&workspace, THERE).1, version);
    workspace.write("rule/rate.txt", "2");
    assert_ne!(build(&workspace, HERE).1, version);
}

#[test]
fn a_typescript_version_follows_its_source() {
    let workspace = twins("typescript");
    for folder in [HERE, THERE] {
        // These bring in more of the build tools' own modules.
        append(&workspace, &format!("{folder}/plugin.ts"), "new URL('a:b');\nnew Date(0).toLocaleString('de');\n");
    }
    let (_, version) = build(&workspace, HERE);
    assert_eq!(build(&workspace, THERE).1, version);
    append(&workspace, "rule/plugin.ts", "new URL('a:c');\n");
    assert_ne!(build(&workspace, HERE).1, version);
}
