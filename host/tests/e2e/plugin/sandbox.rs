use std::io::ErrorKind;
use std::net::TcpListener;

use serde_json::json;

use super::{event_job, run};
use crate::support::Workspace;

const PROBING: &str = "tests/guests/probing";

#[test]
fn a_plugin_gets_the_clock_but_no_file_socket_or_environment() {
    let (outside, listener) = (Workspace::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    outside.write("private.txt", "not for plugins");
    let events = json!([
        { "do": "clock" },
        { "do": "read", "path": outside.path("private.txt") },
        { "do": "read", "path": "job.toml" },
        { "do": "environment" },
        { "do": "connect", "port": listener.local_addr().unwrap().port() },
    ]);
    let results = run(&event_job(PROBING, "", ""), events);
    assert_eq!(results.column("got"), json!(["the time and random bytes", null, null, null, null]));
    listener.set_nonblocking(true).unwrap();
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
    assert_eq!(std::fs::read_to_string(outside.path("private.txt")).unwrap(), "not for plugins");
}

#[test]
fn sleeping_fails_the_call() {
    let results = run(&event_job(PROBING, "", ""), json!([{ "do": "sleep" }, { "do": "clock" }]));
    results.assert_causes(&["may not sleep; set a timer"]);
    assert_eq!(results.column("do"), json!(["clock"]));
}
