//! What a server takes as a component, and what compiling one may cost it.

use std::fs;

use super::MISBEHAVING;
use crate::support::{Server, Workspace, component};

/// A server with a job file, which the operator can deploy with any plugin.
fn server(flags: &str) -> Server {
    let workspace = Workspace::new();
    workspace.write("in.jsonl", "{\"key\":1,\"ts\":1}\n");
    workspace.write("job.toml", "[[input]]\nname = 'in'\nfile = 'in.jsonl'\nkey = 'key'\ntimestamp = 'ts'");
    Server::start_in(workspace, flags)
}

#[test]
fn only_a_whole_component_within_the_limit_is_taken() {
    let (server, whole) = (server("--upload-limit 2MiB"), component(MISBEHAVING));
    let deploy = |plugin: &str| server.admin().run(&format!("deploy . --plugin {plugin}"));
    server.workspace.write("cut.wasm", &fs::read(&whole).unwrap()[..5000]);
    deploy("cut.wasm").fails_with(&["not a valid component"]);
    for size in [3 << 20, 30 << 20] {
        server.workspace.write("large.wasm", vec![0; size]);
        deploy("large.wasm").fails_with(&["limit of 2.00 MiB"]);
    }
    deploy(&whole).succeeds();
    server.admin().await_status("job", |status| status["phase"] == "finished" && status["rows_out"] == 1);
    let compiled = fs::read_dir(server.workspace.path("data/compiled")).unwrap().next().unwrap().unwrap().path();
    server.workspace.write("native.wasm", &fs::read(compiled).unwrap()[..5000]);
    deploy("native.wasm").fails_with(&["precompiled code, which is never accepted"]);
}

#[test]
fn a_compiler_past_its_limits_dies_alone() {
    for (flag, cause) in [("--compile-time 1ms", "limit of 1ms"), ("--compile-memory 1MiB", "1.00 MiB of memory")] {
        let server = server(flag);
        server.admin().run(&format!("deploy . --plugin {}", component(MISBEHAVING))).fails_with(&[cause]);
        assert_eq!(server.admin().json("list"), serde_json::json!([]));
    }
}
