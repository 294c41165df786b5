//! Changes to a job that is under load and gets killed. Each test runs in one process, and in a cluster.

mod joins;
mod rules;

use std::thread;
use std::time::Duration;

use super::*;

/// Defines `NAME::alone` and `NAME::in_a_cluster` for each function, which is given the nodes to run on.
macro_rules! alone_and_in_a_cluster {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            #[test]
            fn alone() {
                super::$name(&["a"]);
            }

            #[test]
            fn in_a_cluster() {
                super::$name(&["a", "b"]);
            }
        }
    )*};
}
use alone_and_in_a_cluster;

type Nodes = &'static [&'static str];

impl<'a> Cluster<'a> {
    /// On one node, the job has no `cluster`.
    fn running(job: Job<'a>, nodes: Nodes) -> Self {
        let mut cluster = Self::new(job);
        if nodes.len() == 1 {
            cluster.job.options = cluster.job.options.replace(CLUSTER, "");
            cluster.job.save();
        }
        nodes.iter().for_each(|node| cluster.start(node));
        cluster.await_running();
        cluster
    }

    #[track_caller]
    fn await_running(&mut self) {
        match self.nodes.len() {
            1 => self.await_status("the job to run", |status| status["phase"] == "running"),
            _ => self.await_balance(),
        }
    }

    /// `kill -9` for the node that takes the commands, which then starts again.
    #[track_caller]
    fn crash(&mut self) {
        drop(self.take("a"));
        self.start("a");
        self.await_running();
    }

    /// Deploys the job as it now stands.
    #[track_caller]
    fn deploy(&mut self, flags: &str) -> Value {
        self.job.save();
        let deployed = self.answer("a", "deploy", flags);
        assert_eq!(deployed["changed"], true, "{deployed}");
        self.await_running();
        deployed
    }

    #[track_caller]
    fn roll_back(&mut self, flags: &str) {
        self.ask("a", "rollback", flags).succeeds();
        self.await_running();
    }

    /// Has `write` called with slices of `part` for as long as `change` takes, and then with the rest.
    fn under_load(
        &mut self,
        part: Range<usize>,
        write: &(dyn Fn(Range<usize>) + Sync),
        change: impl FnOnce(&mut Self),
    ) {
        let (changing, changed) = std::sync::mpsc::channel::<()>();
        thread::scope(|scope| {
            scope.spawn(move || {
                let (end, slice) = (part.end, part.len().div_ceil(100));
                for start in part.step_by(slice) {
                    write(start..end.min(start + slice));
                    changed.recv_timeout(Duration::from_millis(100)).ok();
                }
            });
            change(self);
            drop(changing);
        });
    }

    #[track_caller]
    fn await_latest(&self, output: &str, expected: &shop::Table) {
        self.job.broker.await_table(&self.job.topic(output), expected);
    }
}
