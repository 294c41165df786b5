use std::fs;
use std::os::unix::fs::MetadataExt;

use super::{MISBEHAVING, event_job};
use crate::support::{Finished, Running, Workspace, component};

/// Checks a job with these bytes as its plugin, and with a cache of its own.
fn check_in(workspace: &Workspace, config: &str, plugin: &[u8]) -> Finished {
    workspace.write("job.toml", event_job(MISBEHAVING, config, ""));
    workspace.write("events.jsonl", "");
    workspace.write("given.wasm", plugin);
    let mut command = workspace.command("check job.toml --plugin given.wasm");
    Running::spawn(command.env("MORTISE_CACHE", workspace.path("cache"))).finish()
}

fn check(plugin: &[u8]) -> Finished {
    check_in(&Workspace::new(), "", plugin)
}

fn guest() -> Vec<u8> {
    fs::read(component(MISBEHAVING)).unwrap()
}

/// The guest as if built for another contract. A name of the same length keeps the binary valid.
fn renamed(from: &str, to: &str) -> Vec<u8> {
    let (mut bytes, finder) = (guest(), memchr::memmem::Finder::new(from));
    assert!(finder.find(&bytes).is_some());
    while let Some(at) = finder.find(&bytes) {
        bytes[at..at + from.len()].copy_from_slice(to.as_bytes());
    }
    bytes
}

#[test]
fn what_is_not_a_component_is_refused_with_the_fix() {
    check(b"").fails_with(&["not WebAssembly", "mortise build"]);
    check(b"(component)").fails_with(&["not WebAssembly"]);
    check(b"\0asm\x01\0\0\0").fails_with(&["core WebAssembly module", "wasm32-wasip2"]);
    check(b"\0asm\x0d\0\x01\0").fails_with(&["no Mortise plugin", "mortise new"]);
    check(&guest()[..5000]).fails_with(&["not a valid component", "build it again"]);
}

#[test]
fn only_the_contracts_major_version_and_known_imports_load() {
    check(&renamed("@1.1.0", "@1.7.0")).succeeds();
    check(&renamed("@1.1.0", "@2.0.0")).fails_with(&["mortise:plugin@2.0.0", "runs 1.x"]);
    check(&renamed("plugin/effects", "plugin/alarums")).fails_with(&["mortise:plugin/alarums", "upgrade Mortise"]);
    check(&renamed("plugin/processor", "plugin/professor")).fails_with(&["no `process-element`", "`[join]`"]);
}

#[test]
fn a_plugin_that_refuses_its_config_says_why() {
    check_in(&Workspace::new(), "fail-open = true", &guest()).fails_with(&["refused to open: asked to fail in open"]);
}

#[test]
fn compiled_code_is_cached_privately_and_never_accepted_as_a_plugin() {
    let workspace = Workspace::new();
    let folder = workspace.path("cache/compiled");
    let cached = || {
        check_in(&workspace, "", &guest()).succeeds();
        let files: Vec<_> = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
        assert_eq!(files.len(), 1);
        (files[0].clone(), files[0].metadata().unwrap().ino())
    };
    let (file, inode) = cached();
    assert_eq!(folder.metadata().unwrap().mode() & 0o777, 0o700);
    assert_eq!(cached().1, inode, "the second run compiled again");

    let code = fs::read(&file).unwrap();
    check(&code).fails_with(&["precompiled code"]);
    fs::write(&file, &code[..100]).unwrap();
    assert_eq!(cached().0.metadata().unwrap().len(), code.len() as u64);
}
