//! Whatever is killed and whenever, a `read_committed` reader sees the undisturbed result.

use std::collections::HashSet;
use std::thread;
use std::time::Duration;

use rustix::process::Signal;

use super::workload::{self, Tally, Workload};
use super::*;
use crate::support::Sender;

const EXACT: Tally = Tally { lost: 0, duplicated: 0, wrong: 0 };

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Fault {
    /// At a random moment of the work.
    Kill,
    /// As soon as outputs reach the broker, which is before their commit.
    KillInCommit,
    /// At a random moment of the recovery from another kill.
    KillInRecovery,
    Wipe,
    BrokerRestart,
    /// The process is frozen in a commit, another takes over, and the first wakes up.
    Zombie,
    /// The process is frozen in a commit until the broker has aborted it.
    Freeze,
}

type Feed<'a> = &'a (dyn Fn(&Job<'_>, &Sender, std::ops::Range<usize>) + Sync);

struct Chaos<'a> {
    job: Job<'a>,
    sender: Sender,
    random: fastrand::Rng,
    /// The state folders of two machines. The first is in use.
    folders: [&'static str; 2],
}

impl Chaos<'_> {
    fn run(job: Job<'_>, records: usize, faults: &[(Fault, usize)]) -> Tally {
        let seed = seed();
        let workload = Workload::new(records, seed);
        let total = workload.records.len();
        let Chaos { job, folders, .. } =
            Chaos::strike_all(job, seed, faults, total, &|job, sender, share| workload.send(job, sender, share));
        let job = job.with("on-end = \"flush\"").with_inputs(&workload::bounded());
        job.start_in(folders[0]).finish().succeeds();
        let tally = workload.tally(&job);
        println!("{total} records: {tally:?}");
        tally
    }

    fn run_wide_table(broker: &Broker, changes: usize, faults: &[(Fault, usize)]) {
        let seed = seed();
        let shop = Shop::new(changes, seed);
        let Chaos { job, folders, .. } =
            Chaos::strike_all(Job::wide_table(broker), seed, faults, changes, &|job, sender, share| {
                shop.send(&job.name, sender, share)
            });
        let job = job.with_inputs(BOUNDED);
        job.start_in(folders[0]).finish().succeeds();
        assert!(job.rows("dead-letter").is_empty());
        broker.settled_ends(&job.topic("main"));
        assert!(broker.compacted(&job.topic("main")) == shop.expected(changes), "the table is not the model's");
        println!("{changes} changes: the model's {} rows", shop.expected(changes).len());
    }

    /// Each fault strikes while the job works on a share of the `total` records.
    fn strike_all<'a>(job: Job<'a>, seed: u64, faults: &[(Fault, usize)], total: usize, send: Feed<'_>) -> Chaos<'a> {
        let mut chaos =
            Chaos { sender: job.broker.sender(), job, random: fastrand::Rng::with_seed(seed), folders: ["a", "b"] };
        let mut faults: Vec<_> = faults.iter().flat_map(|(fault, times)| vec![*fault; *times]).collect();
        chaos.random.shuffle(&mut faults);

        let mut running = chaos.start();
        for (done, fault) in faults.iter().enumerate() {
            println!("{} of {}: {fault:?}", done + 1, faults.len());
            chaos.job.await_no_lag();
            running =
                chaos.strike(*fault, running, send, done * total / faults.len()..(done + 1) * total / faults.len());
        }
        chaos.job.await_no_lag();
        assert!(!running.has_exited(), "{}", running.stderr());
        drop(running);
        chaos
    }

    fn start(&self) -> Running {
        self.job.start_in(self.folders[0])
    }

    fn strike(&mut self, fault: Fault, mut running: Running, send: Feed<'_>, share: std::ops::Range<usize>) -> Running {
        let [in_work, in_recovery] = [(); 2].map(|()| Duration::from_millis(self.random.u64(0..400)));
        let (gauge, main) = (self.job.broker.gauge("read_uncommitted"), self.job.topic("main"));
        let before = self.job.broker.settled_ends(&main);
        let running = thread::scope(|scope| {
            scope.spawn(|| send(&self.job, &self.sender, share));
            match fault {
                Fault::KillInCommit | Fault::Zombie | Fault::Freeze => {
                    // Asks without pausing, since a commit takes only milliseconds.
                    eventually("outputs", || (0..200).find(|_| gauge.ends(&main).is_some_and(|ends| ends != before)));
                }
                _ => thread::sleep(in_work),
            }
            assert!(!running.has_exited(), "{}", running.stderr());
            match fault {
                Fault::Kill | Fault::KillInCommit => drop(running),
                Fault::KillInRecovery => {
                    drop(running);
                    let _recovering = self.start();
                    thread::sleep(in_recovery);
                }
                Fault::Wipe => {
                    drop(running);
                    self.job.wipe(self.folders[0]);
                }
                Fault::BrokerRestart => {
                    self.job.broker.kill(0);
                    self.job.broker.revive(0);
                    return running;
                }
                Fault::Freeze => {
                    running.signal(Signal::STOP);
                    self.job.broker.settled_ends(&main);
                    running.signal(Signal::CONT);
                    return running;
                }
                Fault::Zombie => {
                    running.signal(Signal::STOP);
                    return running;
                }
            }
            self.start()
        });
        if fault == Fault::Zombie { self.replace_zombie(running) } else { running }
    }

    fn replace_zombie(&mut self, zombie: Running) -> Running {
        self.folders.reverse();
        let successor = self.start();
        self.job.await_owner(&successor);
        self.job.await_no_lag();
        zombie.signal(Signal::CONT);
        zombie.finish().fails_with(&["has taken over this job"]);
        successor
    }
}

#[test]
#[ignore = "takes minutes: `make chaos` runs it"]
fn a_million_records_survive_every_fault() {
    use Fault::*;
    // A kill in a recovery takes two kills.
    let faults = [(Kill, 20), (KillInCommit, 20), (KillInRecovery, 5), (Wipe, 5), (BrokerRestart, 3), (Zombie, 1)];
    assert_eq!(Chaos::run(workload::job(&Broker::cluster(1)), 1_000_000, &faults), EXACT);
}

#[test]
#[ignore = "takes minutes: `make chaos` runs it"]
fn the_wide_table_survives_every_fault() {
    use Fault::*;
    let faults = [(Kill, 8), (KillInCommit, 8), (KillInRecovery, 2), (Wipe, 2), (BrokerRestart, 1), (Zombie, 1)];
    Chaos::run_wide_table(&Broker::cluster(1), 200_000, &faults);
}

#[test]
fn the_wide_table_ends_right_after_kills() {
    Chaos::run_wide_table(Broker::shared(), 9000, &[(Fault::KillInCommit, 2), (Fault::Wipe, 1)]);
}

/// Some of them strike while a commit's offsets are on their way.
#[test]
#[ignore = "takes minutes: `make chaos` runs it"]
fn no_restart_of_the_broker_leaves_a_commit_hanging() {
    assert_eq!(Chaos::run(workload::job(&Broker::cluster(1)), 200_000, &[(Fault::BrokerRestart, 12)]), EXACT);
}

#[test]
fn no_row_is_lost_or_duplicated() {
    use Fault::*;
    let faults = [(Kill, 1), (KillInCommit, 3), (KillInRecovery, 1), (Wipe, 1), (BrokerRestart, 1), (Zombie, 1)];
    assert_eq!(Chaos::run(workload::job(&Broker::cluster(1)), 24_000, &faults), EXACT);
}

/// The broker reports this just as it reports a rival.
#[test]
fn a_process_whose_transaction_timed_out_goes_on() {
    let mut job = workload::job(Broker::shared());
    job.kafka += "\"transaction.timeout.ms\" = 4000";
    assert_eq!(Chaos::run(job, 9000, &[(Fault::Freeze, 3)]), EXACT);
}

/// At-least-once is the same commit with the outputs taken out of the transaction.
#[test]
fn without_the_transaction_the_check_finds_duplicates_but_no_loss() {
    eventually("a kill between the outputs and their commit", || {
        let job = workload::job(Broker::shared()).with("guarantee = \"at-least-once\"");
        let tally = Chaos::run(job, 15_000, &[(Fault::KillInCommit, 4), (Fault::Wipe, 1)]);
        assert_eq!((tally.lost, tally.wrong), (0, 0));
        (tally != EXACT).then_some(())
    });
}

/// Kills a job once it has committed some of the timers that came due together. Each must fire once,
/// the rest with no new input. Gives nothing if the storm was over before the kill.
fn kill_in_a_timer_storm(keys: usize, timers_each: usize) -> Option<()> {
    let job = Job::counting(Broker::shared(), 1).with("commit-interval = \"10ms\"").with_inputs(BOUNDED);
    let arm = |key| json!({"key": key, "ts": at(0), "do": "many-timers", "count": timers_each, "at": at(10)});
    job.write("events", 0, (0..keys).map(arm));
    job.run().succeeds();

    job.write("events", 0, [json!({"key": "last", "ts": at(20), "do": "map-clear"})]);
    let (gauge, main) = (job.broker.gauge("read_committed"), job.topic("main"));
    let running = job.start();
    eventually("a commit", || (0..200).find(|_| gauge.ends(&main).is_some_and(|ends| ends != [0])));
    drop(running);
    let committed = job.broker.records(&main).len();

    job.run().succeeds();
    job.broker.settled_ends(&main);
    let fired = job.broker.records(&main);
    let distinct: HashSet<_> = fired.iter().map(Message::payload).collect();
    assert_eq!([fired.len(), distinct.len()], [keys * timers_each; 2]);
    (committed < fired.len()).then_some(())
}

#[test]
fn a_timer_storm_goes_on_after_a_kill() {
    eventually("a commit during the storm", || kill_in_a_timer_storm(500, 100));
}

#[test]
#[ignore = "slow: `make chaos` runs it"]
fn a_storm_of_a_million_timers_goes_on_after_a_kill() {
    eventually("a commit during the storm", || kill_in_a_timer_storm(10_000, 100));
}
