//! A well-behaved tenant among tenants whose rules do their worst.

use std::io::ErrorKind;
use std::net::TcpListener;

use serde_json::json;

use super::{MISBEHAVING, assert_echoed, send};
use crate::support::{Broker, Server};

/// What a rule does, and the limit that its dead letter names.
const ABUSES: [(&str, &str); 5] = [
    ("loop", "call-time"),
    ("exhaust-memory", "guest-memory"),
    ("flood-state", "call-state"),
    ("flood-timers", "limits.call-"),
    ("flood-output", "call-output"),
];
const LIMITS: &str =
    "[limits]\nguest-memory = '32MiB'\ncall-state = '256KiB'\ncall-output = '256KiB'\nfailed-percent = 100";

#[test]
fn a_well_behaved_tenants_output_is_exact_whatever_the_others_do() {
    let (server, broker) = (Server::start("--workers 2"), Broker::shared());
    let [good, wild, noisy, prying] = ["good", "wild", "noisy", "prying"].map(|stem| server.tenant(stem, ""));
    let steady = good.deploy("job", MISBEHAVING, "");
    let [abusive, chatty] = [&wild, &noisy].map(|tenant| tenant.deploy("job", MISBEHAVING, LIMITS));
    let probing = prying.deploy("job", "tests/guests/probing", "");
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    server.workspace.write("secret.txt", "not for plugins");
    let probes = [
        json!({ "do": "clock" }),
        json!({ "do": "read", "path": server.workspace.path("secret.txt") }),
        json!({ "do": "connect", "port": listener.local_addr().unwrap().port() }),
        json!({ "do": "environment" }),
        json!({ "do": "sleep" }),
    ];

    for (round, ((abuse, _), probe)) in (0..).zip(ABUSES.iter().zip(&probes)) {
        send(&abusive, round..round + 1, &json!({ "do": abuse }));
        send(&chatty, round..round + 1, &json!({ "do": "flood-log", "count": 5000 }));
        send(&probing, round..round + 1, probe);
        send(&steady, round * 400..(round + 1) * 400, &json!({}));
    }
    assert_echoed(&steady, 2000);

    let mut letters = broker.await_rows(&format!("{abusive}.dead-letter"), ABUSES.len());
    letters.sort_by_key(|letter| letter["offset"].as_u64());
    for (letter, (_, limit)) in letters.iter().zip(ABUSES) {
        assert!(letter["cause"].as_str().unwrap().contains(limit), "{letter}");
    }
    assert_eq!(wild.await_status(&abusive, |status| status["dead_lettered"] == 5)["state_bytes"], 0);
    noisy.await_status(&chatty, |status| status["records_in"] == 5);
    assert!(noisy.run(&format!("logs {chatty} --limit 9000")).stdout.contains("are dropped"));

    let count = |status: &serde_json::Value, name: &str| status[name].as_u64().unwrap();
    let status =
        prying.await_status(&probing, |status| count(status, "rows_out") + count(status, "dead_lettered") == 5);
    let reports = broker.await_rows(&format!("{probing}.main"), count(&status, "rows_out") as usize);
    let granted: Vec<_> =
        reports.iter().filter(|report| !report["got"].is_null()).map(|report| &report["do"]).collect();
    assert_eq!(granted, ["clock"], "{reports:?}");
    listener.set_nonblocking(true).unwrap();
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);

    send(&steady, 2000..2100, &json!({}));
    assert_echoed(&steady, 2100);
    assert_eq!(good.await_status(&steady, |status| status["records_in"] == 2100)["dead_lettered"], 0);
    assert!(!good.run(&format!("logs {steady}")).stdout.contains("plugin"));
}
