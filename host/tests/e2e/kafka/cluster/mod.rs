//! One job on several processes.

mod changes;
mod controls;
mod faults;
mod network;
mod shapes;
mod stages;
mod standbys;

use std::collections::BTreeMap;
use std::ops::Range;

use super::workload::{self, Workload};
use super::*;
use crate::support::free_port;

const CLUSTER: &str = "cluster = true";
const TOKEN: &str = "for-every-node";
const SHARDS: usize = 6;
const OUTPUTS: [&str; 5] = ["main", "timeout", "unmatched", "late", "dead-letter"];

/// Each node has the name of its state folder.
struct Cluster<'a> {
    job: Job<'a>,
    nodes: BTreeMap<&'static str, Running>,
    ports: BTreeMap<&'static str, u16>,
    files: BTreeMap<&'static str, String>,
}

impl<'a> Cluster<'a> {
    /// Also writes `alone.toml`, the same job without `cluster`.
    fn new(mut job: Job<'a>) -> Self {
        job.options = job.options.replace("shards = 2", &format!("shards = {SHARDS}\n{CLUSTER}"));
        job.kafka += "\"session.timeout.ms\" = \"4000\"\n";
        job.save();
        job.workspace.write("token", TOKEN);
        let cluster = Self { job, nodes: BTreeMap::new(), ports: BTreeMap::new(), files: BTreeMap::new() };
        cluster.rewrite("alone.toml", &[(CLUSTER, "")]);
        cluster
    }

    fn rewrite(&self, file: &str, replacements: &[(&str, &str)]) {
        let text = std::fs::read_to_string(self.job.workspace.path("job.toml")).unwrap();
        self.job.workspace.write(file, replacements.iter().fold(text, |text, (old, new)| text.replace(old, new)));
    }

    fn start(&mut self, node: &'static str) {
        self.start_with(node, "");
    }

    fn start_with(&mut self, node: &'static str, flags: &str) {
        self.start_from("job.toml", node, flags);
    }

    fn start_from(&mut self, file: &str, node: &'static str, flags: &str) {
        let port = free_port();
        let arguments = format!("run {file} --state {node} --listen 127.0.0.1:{port} --token-file token {flags}");
        self.nodes.insert(node, self.job.workspace.start(&arguments));
        self.ports.insert(node, port);
        self.files.insert(node, file.to_owned());
    }

    fn take(&mut self, node: &str) -> Running {
        self.nodes.remove(node).unwrap()
    }

    fn stop(&mut self) {
        std::mem::take(&mut self.nodes).into_values().for_each(|node| drop(node.terminate().succeeds()));
    }

    /// Runs a command that talks to this node.
    fn ask(&self, node: &str, verb: &str, arguments: &str) -> Finished {
        self.job.workspace.run(&format!(
            "{verb} {} {arguments} --json --pid {}",
            self.files[node],
            self.nodes[node].pid()
        ))
    }

    #[track_caller]
    fn answer(&self, node: &str, verb: &str, arguments: &str) -> Value {
        serde_json::from_str(&self.ask(node, verb, arguments).succeeds().stdout).unwrap()
    }

    /// Waits until every node gives a status that is accepted.
    #[track_caller]
    fn await_status(&mut self, what: &str, accept: impl Fn(&Value) -> bool) {
        let client = reqwest::blocking::Client::builder().no_proxy().build().unwrap();
        for node in self.nodes.keys().copied().collect::<Vec<_>>() {
            let url = format!("http://127.0.0.1:{}/api/v1/jobs/{}", self.ports[node], self.job.name);
            eventually(what, || {
                self.nodes.iter_mut().for_each(|(name, node)| assert!(!node.has_exited(), "{name} has exited"));
                let job: Value = client.get(&url).bearer_auth(TOKEN).send().ok()?.json().ok()?;
                accept(&job["status"]).then_some(())
            });
        }
    }

    /// Waits until every node sees every other running an equal share of the shards.
    #[track_caller]
    fn await_balance(&mut self) {
        let count = self.nodes.len();
        self.await_status("the shards to be shared out", |status| {
            let has_share = |node: &Value| node["phase"] == "running" && list(&node["shards"]).len() == SHARDS / count;
            list(&status["nodes"]).len() == count && list(&status["nodes"]).iter().all(has_share)
        });
    }

    /// The sum of a metric's series, as this node gives it.
    fn metric(&self, node: &str, name: &str) -> f64 {
        let client = reqwest::blocking::Client::builder().no_proxy().build().unwrap();
        let page = client.get(format!("http://127.0.0.1:{}/metrics", self.ports[node])).bearer_auth(TOKEN).send();
        let page = page.unwrap().text().unwrap();
        let series = page.lines().filter(|line| line.starts_with(&format!("mortise_{name}{{")));
        series.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
    }

    /// Starts `a` and `b`, and waits until they share the shards.
    fn of_two(job: Job<'a>) -> Self {
        let mut cluster = Self::new(job);
        ["a", "b"].into_iter().for_each(|node| cluster.start(node));
        cluster.await_balance();
        cluster
    }

    /// Stops the nodes once they have given what one undisturbed process gives for the same topics.
    #[track_caller]
    fn finish_as_one_process_would(mut self) {
        let job = &self.job;
        for (input, partition) in ["orders", "payments"].iter().flat_map(|input| (0..3).map(move |at| (input, at))) {
            job.write(input, partition, [order(&format!("{input}-{partition}"), at(1_000_000))]);
        }
        self.rewrite("reference.toml", &[(CLUSTER, ""), ("[[input]]", &format!("[[input]]\n{BOUNDED}"))]);
        job.workspace.run("run reference.toml --out reference").succeeds();
        let expected = OUTPUTS.map(|output| sorted(&job.workspace.rows(&format!("reference/{output}.jsonl"))));
        for (output, expected) in OUTPUTS.iter().zip(&expected) {
            assert!(!expected.is_empty() || ["timeout", "unmatched"].contains(output), "{output} tests nothing");
            job.await_rows(output, expected.len());
        }
        self.stop();
        for (output, expected) in OUTPUTS.iter().zip(expected) {
            let found = sorted(&self.job.rows(output));
            println!("{output}: {} rows, of {} expected", found.len(), expected.len());
            assert_eq!(found.iter().zip(&expected).find(|(found, expected)| found != expected), None, "{output}");
            assert_eq!(found.len(), expected.len(), "{output}");
        }
    }
}

/// Writes a part of the workload in slices, then a record that is late and one that cannot be read.
fn feed(job: &Job<'_>, workload: &Workload, part: Range<usize>) {
    let (sender, end, slice) = (job.broker.sender(), part.end, part.len().div_ceil(10).max(1));
    for start in part.step_by(slice) {
        workload.send(job, &sender, start..end.min(start + slice));
    }
    sender.produce(&job.topic("orders"), end as i32 % 3, [order(&format!("late-{end}"), at(-60)), json!({})]);
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn sorted(rows: &[Value]) -> Vec<String> {
    let mut rows: Vec<_> = rows.iter().map(Value::to_string).collect();
    rows.sort();
    rows
}
