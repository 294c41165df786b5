//! Sets the scenes for tests/console, whose suites hold what the page must show.

use std::fs;
use std::process::Command;

use rdkafka::producer::BaseRecord;
use rustix::process::Signal;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::changes::deploy_measuring;
use super::monitoring::deploy_two_stages;
use super::{MISBEHAVING, deploy_holding, send};
use crate::support::{Broker, Running, Server, checkout, component, eventually};

/// Runs the scene's suite, and does what it asks for on the way.
fn drive(server: &mut Server, mut scene: Value) {
    scene["url"] = json!(server.url);
    let mut browser =
        Running::spawn(Command::new(checkout("scripts/console")).arg("drive").env("SCENE", scene.to_string()));
    let mut followed = 0;
    loop {
        let line = eventually("the browser's next step", || {
            let (has_exited, said) = (browser.has_exited(), browser.stdout());
            let line = said.split_inclusive('\n').nth(followed).filter(|line| line.ends_with('\n'));
            (line.is_some() || has_exited).then(|| line.map(str::to_owned))
        });
        let Some(line) = line else { return drop(browser.finish().succeeds()) };
        followed += 1;
        let Some(cue) = line.strip_prefix("cue ") else { continue };
        let cue: Value = serde_json::from_str(cue).unwrap();
        match cue["server"].as_str() {
            Some("freeze") => server.process.as_ref().unwrap().signal(Signal::STOP),
            Some("thaw") => server.process.as_ref().unwrap().signal(Signal::CONT),
            Some("restart") => server.restart(),
            _ => Broker::shared().produce(cue["topic"].as_str().unwrap(), 0, cue["records"].as_array().unwrap()),
        }
        browser.feed("done");
    }
}

#[test]
fn the_console_shows_a_job_and_promotes_and_rolls_back_in_a_browser() {
    const MARKUP: &str = "<img src=x onerror=alert(1)>&amp;#?";
    const PAST_A_DOUBLE: u64 = (1 << 53) + 1;
    let (mut server, broker) = (Server::start(""), Broker::shared());
    let (user, newcomer) = (server.tenant("acme", ""), server.tenant("new", ""));
    let job = user.prepare("job", MISBEHAVING, "plugin.config.tag = 'old'");
    let (file, topic) = (format!("{job}.toml"), format!("{job}.in"));
    server.workspace.write(&file, fs::read_to_string(server.workspace.path(&file)).unwrap() + "idle-after = '1h'");
    broker.widen_topic(&topic, 2);
    user.run(&format!("deploy {file}")).succeeds();
    user.run(&format!("deploy {job} --set tag={PAST_A_DOUBLE} --shadow")).succeeds();
    let orders = [
        json!({}),
        json!({}),
        json!({ "do": "many-timers", "at": PAST_A_DOUBLE }),
        json!({ "do": "flood-log", "count": 1 }),
        json!({ "do": MARKUP, "id": u64::MAX }),
    ];
    let records = orders.map(|mut record| {
        (record["key"], record["ts"]) = (json!(MARKUP), json!(1_700_000_060_000_u64));
        record
    });
    broker.produce(&topic, 0, records);
    broker.produce(&topic, 1, [json!({ "key": "slow", "ts": 1_700_000_000_000_u64 })]);
    user.await_status(&job, |status| status["records_in"] == 6);

    let staged = deploy_two_stages(&server, &user);
    user.run(&format!("deploy {staged} --stage first --set tag=1 --shadow")).succeeds();
    user.run(&format!("deploy {staged} --stage second --set tag=2 --shadow")).succeeds();
    let records = ["echo", "error"].map(|order| json!({ "key": MARKUP, "ts": 1, "do": order }));
    broker.produce(&format!("{staged}.in"), 0, records);
    user.await_status(&staged, |status| status["rows_out"] == 1 && status["dead_lettered"] == 1);

    let reader = server.admin().run(&format!("token create eye --tenant {} --read-only", user.tenant)).succeeds();
    let scene = json!({
        "suite": "tour", "job": job, "stagedJob": staged, "markup": MARKUP,
        "token": user.token, "readOnlyToken": reader.stdout.trim(), "newcomerToken": newcomer.token,
    });
    drive(&mut server, scene);

    let history = server.admin().json(&format!("history {job}"));
    let configs: Vec<_> = history["deployments"].as_array().unwrap().iter().map(|one| one["config"].clone()).collect();
    assert_eq!(
        configs,
        [json!("old"), json!(PAST_A_DOUBLE), json!("old")].map(|tag| json!({ "tag": tag }).to_string())
    );
}

#[test]
fn the_console_stays_true_through_rivals_rollbacks_and_restarts() {
    let (mut server, broker) = (Server::start(""), Broker::shared());
    let user = server.tenant("acme", "");
    let job = user.deploy(&"x".repeat(119 - user.tenant.len()), MISBEHAVING, "plugin.config.tag = 'old'");
    let (topic, sender) = (format!("{job}.in"), broker.sender());
    for unreadable in [&b"{"[..], &[0xff; 30_000]] {
        sender.send(BaseRecord::to(&topic).partition(0).payload(unreadable));
    }
    sender.flush();
    user.await_status(&job, |status| status["dead_lettered"] == 2);
    send(&job, 0..2, &json!({ "do": "error" }));
    let key = format!("long-{}", "k".repeat(1000));
    broker.produce(
        &topic,
        0,
        ["echo", "flood-log"].map(|order| json!({ "key": key, "ts": 2, "do": order, "count": 1 })),
    );
    user.await_status(&job, |status| status["records_in"] == 6);

    let (holding, migrating) = (deploy_holding(&server, &user), super::expectations::shadow_a_migration(&user));
    let scene =
        json!({ "suite": "truth", "token": user.token, "job": job, "holdingJob": holding, "migratingJob": migrating });
    drive(&mut server, scene);
}

#[test]
fn the_console_changes_saves_and_follows_a_job() {
    /// A custom section, which gives a component another digest.
    const SECTION: &[u8] = b"\x00\x02\x01x";
    let mut server = Server::start("");
    let user = server.tenant("acme", "");
    let job = user.deploy("job", MISBEHAVING, "plugin.config = { tag = 'old', spare = 1 }");
    let other = [&fs::read(component(MISBEHAVING)).unwrap(), SECTION].concat();
    server.workspace.write("other.wasm", &other);
    let scene = json!({
        "suite": "work", "token": user.token, "adminToken": server.admin().token, "job": job,
        "measuringJob": deploy_measuring(&user), "component": server.workspace.path("other.wasm"),
        "digest": hex::encode(&Sha256::digest(&other)[..6]),
    });
    drive(&mut server, scene);
}
