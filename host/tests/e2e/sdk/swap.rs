//! One job that changes its language as it runs.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::written;
use crate::support::{Running, Workspace, component, eventually};

/// Without probation, no earlier version can stand in for one that fails.
fn job(file: &str) -> String {
    format!(
        "probation = '0s'\n[plugin]\npath = {:?}\nconfig = {{ timeout = '1s' }}\n[limits]\ncall-time = '60s'\n\
         [[input]]\nname = 'orders'\nfile = '{file}'\nkey = 'order_id'\ntimestamp = 'ts'\nout-of-order = '50ms'\n",
        component("plugins/order-timeout")
    )
}

struct Traffic<'a> {
    workspace: &'a Workspace,
    job: Running,
    random: fastrand::Rng,
    sent: Vec<Value>,
}

impl Traffic<'_> {
    fn send(&mut self, order: &str, kind: &str) {
        let ts = self.sent.len() as i64 * 10 - self.random.i64(0..50);
        let record = json!({ "order_id": order, "type": kind, "ts": ts });
        self.job.feed(&record);
        self.sent.push(record);
    }

    /// Sends records of orders that outlive the round, and waits until they have been handled.
    fn round(&mut self) -> Duration {
        let start = Instant::now();
        for _ in 0..40 {
            let order = self.sent.len() / 3 + self.random.usize(0..30);
            let kind = ["CREATE", "CREATE", "PAY", "CANCEL"][self.random.usize(0..4)];
            self.send(&order.to_string(), kind);
        }
        let marker = format!("marker-{}-", self.sent.len());
        self.send(&marker, "CREATE");
        self.send(&marker, "PAY");
        let main = self.workspace.path("out/main.jsonl");
        eventually(&marker, || std::fs::read_to_string(&main).ok()?.contains(&marker).then_some(()));
        start.elapsed()
    }
}

#[test]
fn a_job_swaps_through_every_language_and_gets_the_result_of_one() {
    let components = ["-python", "-go", "-js", "-c", ""]
        .map(|suffix| (suffix, component(&format!("plugins/order-timeout{suffix}"))));
    let workspace = Workspace::new();
    workspace.write("job.toml", job("-"));
    // With a cache of its own, the job has to compile each component.
    let mortise = |arguments: &str| {
        let mut command = workspace.command(arguments);
        command.env("MORTISE_CACHE", workspace.path("cache"));
        command
    };
    let running = Running::spawn(&mut mortise("run job.toml --out out"));
    let mut traffic =
        Traffic { workspace: &workspace, job: running, random: fastrand::Rng::with_seed(6), sent: vec![] };
    traffic.round();

    for (language, component) in components {
        let mut deploy = Running::spawn(mortise("deploy job.toml --plugin").arg(component));
        let mut rounds = vec![traffic.round()];
        while !deploy.has_exited() {
            rounds.push(traffic.round());
        }
        assert!(deploy.finish().succeeds().stderr.contains("now runs version"));
        if matches!(language, "-python" | "-js") {
            // Compiling is most of such a deploy, so a round that had waited for it would be too.
            let (longest, all) = (*rounds.iter().max().unwrap(), rounds.iter().sum::<Duration>());
            assert!(longest < all / 2, "{language}: one round took {longest:?} of {all:?}");
        }
        // Past the timers that the language before has set.
        (0..4).for_each(|_| _ = traffic.round());
    }
    let Traffic { job: running, sent, .. } = traffic;
    running.finish().succeeds();

    workspace.write_lines("orders.jsonl", sent);
    workspace.write("alone.toml", job("orders.jsonl"));
    workspace.run("run alone.toml --out alone").succeeds();
    let expected = written(&workspace, "alone");
    assert_eq!(expected.keys().collect::<Vec<_>>(), ["main", "timeout", "unmatched"]);
    assert_eq!(written(&workspace, "out"), expected);
}
