//! Brokers that are guarded, or away.

use std::process::Command;

use super::*;
use crate::support::free_port;

/// Listens for SASL over TLS on `port`. The user `admin` may do anything, and `guest` nothing.
fn guarded_broker(keys: &Workspace, port: u16) -> Broker {
    let request = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=localhost \
                   -addext subjectAltName=IP:127.0.0.1";
    let made = Command::new("openssl").current_dir(keys.path("")).args(request.split_whitespace()).output().unwrap();
    assert!(made.status.success(), "{made:?}");
    keys.write("keystore.pem", ["key.pem", "cert.pem"].map(|name| std::fs::read(keys.path(name)).unwrap()).concat());
    Broker::with_settings(|listeners| {
        vec![
            format!("listeners={listeners},SASL_SSL://127.0.0.1:{port}"),
            "ssl.keystore.type=PEM".into(),
            format!("ssl.keystore.location={}", keys.path("keystore.pem").display()),
            "sasl.enabled.mechanisms=PLAIN".into(),
            "listener.name.sasl_ssl.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule \
             required user_admin=\"secret\" user_guest=\"secret\";"
                .into(),
            "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer".into(),
            "super.users=User:ANONYMOUS;User:admin".into(),
        ]
    })
}

#[test]
fn tls_with_sasl_works_and_each_refusal_is_explained() {
    let (keys, port) = (Workspace::new(), free_port());
    let broker = guarded_broker(&keys, port);
    let mut job = Job::counting(&broker, 1).with_inputs(BOUNDED);
    job.write("events", 0, [event("a", 1)]);
    let trust = format!("ssl.ca.location = {:?}", keys.path("cert.pem"));
    let mut run = |user: &str, password: &str, trust: &str| {
        job.kafka = format!(
            "[kafka]\nbootstrap.servers = \"127.0.0.1:{port}\"\nsecurity.protocol = \"SASL_SSL\"\n\
             sasl.mechanism = \"PLAIN\"\nsasl.username = \"{user}\"\nsasl.password = \"{password}\"\n{trust}"
        );
        job.run()
    };

    let refused = run("admin", "not-the-secret", &trust).fails_with(&["cannot log in", "Invalid username or password"]);
    assert!(!refused.stderr.contains("not-the-secret"));
    for untrusting in ["", "debug = \"broker\""] {
        run("admin", "secret", untrusting).fails_with(&["cannot log in", "certificate"]);
    }
    run("guest", "secret", &trust).fails_with(&["mortise-control", "ACL"]);
    run("admin", "secret", &trust).succeeds();
    assert_eq!(counts(&job.rows("main")), ["a 1"]);
}

#[test]
fn an_unknown_property_is_named() {
    let mut job = Job::counting(Broker::shared(), 1);
    job.kafka += "\"sasl.pasword\" = \"hunter2\"";
    assert!(!job.run().fails_with(&["sasl.pasword", "[kafka]"]).stderr.contains("hunter2"));
}

#[test]
fn an_outage_stops_time_loses_nothing_and_does_not_keep_a_process_from_stopping() {
    let broker = Broker::cluster(1);
    let new_job = || Job::orders(&broker, 1).with("advance-when-idle = true").with_inputs("idle-after = \"1s\"");
    let (mut to_topics, mut to_files, unstarted) = (new_job(), new_job(), new_job());
    let mut waiting = to_topics.start();
    let mut writing = to_files.command("run job.toml --state state --out out");
    [&to_topics, &to_files].iter().for_each(|job| job.await_no_lag());
    let created = now();
    for job in [&mut to_topics, &mut to_files] {
        job.write("orders", 0, [order("o1", created)]);
        job.await_no_lag();
    }

    broker.kill(0);
    let outage_began = now();
    let mut starting = unstarted.start();
    for process in [&mut starting, &mut waiting, &mut writing] {
        process.says(&format!("cannot reach Kafka at {}", broker.address()));
    }
    starting.terminate().succeeds();
    writing.says("its broker cannot be reached");
    eventually("the deadline to pass", || (now() > created + 13_000).then_some(()));
    // On a very slow machine the deadline may have passed while the broker still answered.
    if outage_began < created + 8000 {
        assert_eq!(ids(&to_files.workspace.rows("out/timeout.jsonl")), NONE);
    }

    broker.revive(0);
    assert_eq!(ids(&to_topics.await_rows("timeout", 1)), ["o1"]);
    eventually("the timeout", || to_files.workspace.rows("out/timeout.jsonl").pop());
    [waiting, writing].into_iter().for_each(|process| drop(process.terminate().succeeds()));
    assert_eq!(ids(&to_topics.rows("timeout")), ["o1"]);
}
