//! Whatever happens to nodes and brokers, a cluster gives the result of one undisturbed process.

use std::thread;
use std::time::Instant;

use rustix::process::Signal;

use super::*;

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    AddNode,
    Kill,
    /// The node is killed, and comes back with an empty disk.
    Wipe,
    /// The node is frozen until the others have its shards, and then wakes up.
    Zombie,
    BrokerDeath,
    /// A node is killed and another started, and the rule is swapped before the shards have settled.
    SwapInRebalance,
}

use Fault::*;

pub const EVERY_FAULT: [Fault; 6] = [AddNode, Kill, Wipe, Zombie, BrokerDeath, SwapInRebalance];

/// A job, and a change of its config that changes no row.
pub type Subject<'a> = (Job<'a>, &'static str);

fn order_timeout(broker: &Broker) -> Subject<'_> {
    (workload::job(broker), "timeout=10000ms")
}

pub fn outer_interval_join(broker: &Broker) -> Subject<'_> {
    let plugin = format!("[plugin]\npath = {:?}", component("plugins/wide-table"));
    let tables = "[join]\nkind = \"interval\"\ntype = \"full\"\nlower = \"0s\"\nupper = \"10s\"".into();
    (Job { plugin, tables, ..workload::job(broker) }, "precedence=[\"orders\"]")
}

fn survive((job, swap): Subject<'_>, records: usize, faults: &[Fault]) {
    let writer = Job { name: job.name.clone(), ..Job::new(job.broker, "plugins/order-timeout", "") };
    let (workload, mut cluster) = (Workload::new(records, seed()), Cluster::new(job));
    strike_while(&mut cluster, faults, swap, workload.records.len(), |part| feed(&writer, &workload, part));
    cluster.finish_as_one_process_would();
}

/// Each fault strikes while a part of the `records` is being written.
pub(super) fn strike_while(
    cluster: &mut Cluster<'_>,
    faults: &[Fault],
    swap: &str,
    records: usize,
    write: impl Fn(Range<usize>) + Sync,
) {
    ["a", "b"].into_iter().for_each(|node| cluster.start(node));
    cluster.await_balance();
    let (bound, broker) = (|done: usize| done * records / faults.len(), cluster.job.broker);
    for (done, fault) in faults.iter().enumerate() {
        let (gauge, main, began) = (broker.gauge("read_uncommitted"), cluster.job.topic("main"), Instant::now());
        let before = broker.settled_ends(&main);
        thread::scope(|scope| {
            scope.spawn(|| write(bound(done)..bound(done + 1)));
            // Asks without pausing, so as to strike between some outputs and their commit.
            eventually("outputs", || (0..200).find(|_| gauge.ends(&main).is_some_and(|ends| ends != before)));
            strike(cluster, *fault, swap);
        });
        cluster.await_balance();
        println!("{fault:?}: settled after {:.0?}", began.elapsed());
    }
}

fn strike(cluster: &mut Cluster<'_>, fault: Fault, swap: &str) {
    match fault {
        AddNode => cluster.start("c"),
        Kill => {
            drop(cluster.take("a"));
            cluster.await_balance();
            cluster.start("a");
        }
        Wipe => {
            drop(cluster.take("b"));
            cluster.job.wipe("b");
            cluster.start("b");
        }
        Zombie => {
            let zombie = cluster.take("c");
            zombie.signal(Signal::STOP);
            cluster.await_balance();
            zombie.signal(Signal::CONT);
            cluster.nodes.insert("c", zombie);
        }
        BrokerDeath => {
            let victim = fastrand::usize(..3);
            cluster.job.broker.kill(victim);
            // The job must get through the rest of this part while the broker is away.
            cluster.job.await_no_lag();
            cluster.job.broker.revive(victim);
        }
        SwapInRebalance => {
            drop(cluster.take("a"));
            cluster.start("d");
            let deployed = cluster.answer("b", "deploy", &format!("--set {swap}"));
            assert_eq!(deployed["changed"], true);
            cluster.await_status("the new version on every node", |status| {
                status["version"] == deployed["deployment"]["version"]
            });
        }
    }
}

#[test]
#[ignore = "takes minutes: `make cluster-test` runs it"]
fn order_timeout_survives_every_fault_on_three_brokers() {
    survive(order_timeout(&Broker::cluster(3)), 36_000, &EVERY_FAULT);
}

#[test]
#[ignore = "takes minutes: `make cluster-test` runs it"]
fn an_outer_interval_join_survives_every_fault_on_three_brokers() {
    survive(outer_interval_join(&Broker::cluster(3)), 36_000, &EVERY_FAULT);
}

#[test]
fn order_timeout_survives_the_faults_of_nodes() {
    survive(order_timeout(Broker::shared()), 12_000, &[AddNode, Zombie, SwapInRebalance]);
}
