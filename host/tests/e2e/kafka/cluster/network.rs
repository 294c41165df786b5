//! Three nodes and three brokers, with the network between any two of them cut or slowed.

use std::thread;
use std::time::{Duration, Instant};

use super::*;
use crate::support::shop::Shop;
use crate::support::{Proxy, Sender};

const NODES: [&str; 3] = ["a", "b", "c"];
/// The brokers reach each other through this listener, and the test through their own.
const REPLICATION: &str = "peers";

struct Network {
    broker: Broker,
    /// By whom they serve, and then by broker.
    proxies: BTreeMap<&'static str, Vec<Proxy>>,
}

#[derive(Clone, Copy, Debug)]
enum Trouble {
    /// One node reaches no broker.
    NodeCutOff,
    /// No node reaches one broker, which the other brokers still do.
    BrokerHidden,
    /// One node does not reach one broker.
    OneLinkCut,
    /// Neither the nodes nor the other brokers reach one broker.
    BrokerCutOff,
    Delay,
}

use Trouble::*;

impl Network {
    fn new() -> Self {
        let mut proxies = BTreeMap::<_, Vec<_>>::new();
        let broker = Broker::launch(3, |port, controller| {
            let plain = format!("PLAINTEXT://127.0.0.1:{port}");
            let (mut listeners, mut advertised) = (format!("{plain},CONTROLLER://127.0.0.1:{controller}"), plain);
            let mut protocols = "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT".to_owned();
            for user in NODES.into_iter().chain([REPLICATION]) {
                let (name, port) = (user.to_uppercase(), free_port());
                let proxy = Proxy::to(port);
                listeners += &format!(",{name}://127.0.0.1:{port}");
                advertised += &format!(",{name}://127.0.0.1:{}", proxy.port);
                protocols += &format!(",{name}:PLAINTEXT");
                proxies.entry(user).or_default().push(proxy);
            }
            vec![
                format!("listeners={listeners}"),
                format!("advertised.listeners={advertised}"),
                format!("listener.security.protocol.map={protocols}"),
                format!("inter.broker.listener.name={}", REPLICATION.to_uppercase()),
            ]
        });
        Self { broker, proxies }
    }

    fn start(&self, cluster: &mut Cluster<'_>, node: &'static str) {
        let servers = Vec::from_iter(self.proxies[node].iter().map(|proxy| format!("127.0.0.1:{}", proxy.port)));
        cluster.rewrite(&format!("{node}.toml"), &[(&self.broker.address(), &servers.join(","))]);
        cluster.start_from(&format!("{node}.toml"), node, "");
    }

    fn cause(&self, trouble: Trouble, random: &mut fastrand::Rng) {
        let (node, broker) = (NODES[random.usize(..3)], random.usize(..3));
        let of_nodes = || NODES.iter().map(|node| &self.proxies[node]);
        match trouble {
            NodeCutOff => self.proxies[node].iter().for_each(Proxy::cut),
            BrokerHidden => of_nodes().for_each(|proxies| proxies[broker].cut()),
            OneLinkCut => self.proxies[node][broker].cut(),
            BrokerCutOff => self.proxies.values().for_each(|proxies| proxies[broker].cut()),
            Delay => of_nodes().flatten().for_each(|proxy| proxy.delay(Duration::from_millis(random.u64(50..400)))),
        }
    }

    /// Each trouble strikes while a part of the records is being written, and lasts past a session and a transaction.
    /// A third node joins after the first, and `midway` runs after the third.
    fn trouble_while(
        &self,
        cluster: &mut Cluster<'_>,
        records: usize,
        write: impl Fn(&Sender, Range<usize>) + Sync,
        midway: impl FnOnce(&Cluster<'_>),
    ) {
        const TROUBLES: [Trouble; 6] = [Delay, NodeCutOff, OneLinkCut, BrokerHidden, BrokerCutOff, NodeCutOff];
        const SLICES: usize = 20;
        let (mut random, mut midway) = (fastrand::Rng::with_seed(seed()), Some(midway));
        NODES[..2].iter().for_each(|node| self.start(cluster, node));
        cluster.await_balance();
        for (done, trouble) in TROUBLES.into_iter().enumerate() {
            let (bound, began) =
                (|slice: usize| (done * SLICES + slice) * records / (TROUBLES.len() * SLICES), Instant::now());
            thread::scope(|scope| {
                scope.spawn(|| {
                    let sender = self.broker.sender();
                    for slice in 0..SLICES {
                        write(&sender, bound(slice)..bound(slice + 1));
                        thread::sleep(Duration::from_millis(150));
                    }
                });
                thread::sleep(Duration::from_millis(random.u64(500..2000)));
                self.cause(trouble, &mut random);
                thread::sleep(Duration::from_secs(random.u64(11..15)));
                self.proxies.values().flatten().for_each(Proxy::heal);
            });
            if done == 0 {
                self.start(cluster, NODES[2]);
            }
            cluster.await_balance();
            midway.take_if(|_| done == 2).into_iter().for_each(|midway| midway(cluster));
            println!("{trouble:?}: settled after {:.0?}", began.elapsed());
        }
    }
}

#[test]
#[ignore = "takes minutes: `make chaos` runs it"]
fn a_rule_survives_partitions_and_delay_and_a_migrating_deploy_among_them() {
    let (network, workload) = (Network::new(), Workload::new(24_000, seed()));
    let mut cluster = Cluster::new(workload::job(&network.broker));
    let writer = Job { name: cluster.job.name.clone(), ..Job::new(&network.broker, "plugins/order-timeout", "") };
    let migrate = |cluster: &Cluster<'_>| {
        let deployed = cluster.answer("b", "deploy", &format!("--plugin {}", component("plugins/order-timeout-v2")));
        assert_eq!(deployed["migrates"], true);
    };
    network.trouble_while(
        &mut cluster,
        workload.records.len(),
        |sender, part| workload.send(&writer, sender, part),
        migrate,
    );
    for (input, partition) in ["orders", "payments"].iter().flat_map(|input| (0..3).map(move |at| (input, at))) {
        cluster.job.write(input, partition, [order(&format!("{input}-{partition}"), at(1_000_000))]);
    }
    eventually("every row", || (workload.tally(&cluster.job).lost == 0).then_some(()));
    cluster.stop();
    assert_eq!(workload.tally(&cluster.job), workload::Tally { lost: 0, duplicated: 0, wrong: 0 });
}

#[test]
#[ignore = "takes minutes: `make chaos` runs it"]
fn an_outer_interval_join_survives_partitions_and_delay() {
    let (network, workload) = (Network::new(), Workload::new(24_000, seed()));
    let mut cluster = Cluster::new(faults::outer_interval_join(&network.broker).0);
    let writer = Job { name: cluster.job.name.clone(), ..Job::new(&network.broker, "plugins/order-timeout", "") };
    network.trouble_while(
        &mut cluster,
        workload.records.len(),
        |sender, part| workload.send(&writer, sender, part),
        |_| (),
    );
    feed(&cluster.job, &workload, 0..0);
    cluster.finish_as_one_process_would();
}

#[test]
#[ignore = "takes minutes: `make chaos` runs it"]
fn the_wide_tables_joins_survive_partitions_and_delay() {
    let (network, shop) = (Network::new(), Shop::new(12_000, seed()));
    let mut cluster = Cluster::new(Job::wide_table(&network.broker));
    let name = cluster.job.name.clone();
    network.trouble_while(&mut cluster, 12_000, |sender, part| shop.send(&name, sender, part), |_| ());
    network.broker.await_table(&cluster.job.topic("main"), &shop.expected(12_000));
    cluster.stop();
    assert!(network.broker.compacted(&cluster.job.topic("main")) == shop.expected(12_000));
}
