//! Each node keeps a copy of the shards that the others run.

use super::*;
use crate::support::harm::Harm;

const KEYS: usize = 3000;

fn count_every_key(cluster: &Cluster<'_>, round: usize) {
    cluster.job.write("events", round as i32 % 2, (0..KEYS).map(|key| event(&format!("k{key}"), 1)));
    let rows = cluster.job.await_rows("main", round * KEYS);
    assert_eq!(rows.iter().filter(|row| row["count"] == round).count(), KEYS);
}

/// How many changelog records each of a node's takeovers had to read.
fn records_read(log: &str) -> Vec<usize> {
    let counts = log.lines().filter_map(|line| line.split_once("], after ")?.1.split(' ').next()?.parse().ok());
    counts.collect()
}

#[test]
fn a_node_catches_up_before_it_gets_shards_and_the_shards_that_stay_keep_their_cache() {
    let mut cluster = Cluster::new(Job::counting(Broker::shared(), 2));
    cluster.start("a");
    count_every_key(&cluster, 1);
    cluster.start("b");
    cluster.await_balance();
    count_every_key(&cluster, 2);
    assert_eq!(records_read(&cluster.nodes["b"].stderr()), [0]);
    // Only an outage, as on a machine that stalls, may have emptied its cache.
    let had_outage = cluster.nodes["a"].stderr().contains("go on from its last commit");
    assert!(had_outage || cluster.metric("a", "cache_misses_total") == 0.0);

    cluster.await_status("the standbys", |status| {
        list(&status["nodes"]).iter().all(|node| list(&node["standby"]).len() == SHARDS / 2)
    });
    // Left alone, `a` has only its copy of what `b` did in this round.
    count_every_key(&cluster, 3);
    drop(cluster.take("b"));
    cluster.await_balance();
    assert_eq!(records_read(&cluster.nodes["a"].stderr()).last(), Some(&0));
    count_every_key(&cluster, 4);
}

#[test]
fn a_standby_fires_each_timer_once_and_a_damaged_node_joins_again() {
    let (workload, mut cluster) = (Workload::new(4000, 8), Cluster::of_two(workload::job(Broker::shared())));
    feed(&cluster.job, &workload, 0..2000);
    cluster.job.await_rows("timeout", 1);
    cluster.take("b").terminate().succeeds();
    Harm::Deleted.do_to(&cluster.job.workspace.path("b/rocksdb/CURRENT"));
    cluster.start("b");
    cluster.await_balance();
    assert!(cluster.nodes["b"].stderr().contains("so it is rebuilt from the changelog"));
    feed(&cluster.job, &workload, 2000..3000);
    drop(cluster.take("a"));
    feed(&cluster.job, &workload, 3000..workload.records.len());
    cluster.finish_as_one_process_would();
}

#[test]
fn without_standby_a_node_reads_what_it_takes_over() {
    let mut cluster = Cluster::of_two(Job::counting(Broker::shared(), 2).with("standby = false"));
    count_every_key(&cluster, 1);
    cluster.take("b").terminate().succeeds();
    cluster.await_balance();
    assert!(records_read(&cluster.nodes["a"].stderr()).last() > Some(&(KEYS / 3)));
}
