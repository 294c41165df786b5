//! Swaps under steady load, with crashes among them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use rdkafka::message::Headers;

use super::*;

const KEYS: i64 = 50;
/// The running version, and the one that stands by during its probation.
const MAX_LOADED: usize = 2;
/// A new process's allocator and write buffers take about this many swaps to reach their sizes.
const WARM_UP_SWAPS: usize = 80;
/// Over 60 swaps, each of a component of over 200 KiB.
const MAX_GROWTH_KIB: i64 = 10 * 1024;

#[test]
fn swaps_and_crashes_lose_and_duplicate_nothing() {
    swap_under_load(6, 6);
}

#[test]
#[ignore = "the long form: make chaos"]
fn a_hundred_swaps() {
    swap_under_load(100, WARM_UP_SWAPS + 60);
}

/// The process is killed during every third of the `troubled` swaps. The `calm` ones that follow show
/// whether old versions are freed.
fn swap_under_load(troubled: usize, calm: usize) {
    let swaps = troubled + calm;
    // Each deploy stores its component, which fills the store's write buffer as far as the budget allows.
    let job = Job::counting(Broker::shared(), 2).with("memory = \"16MiB\"");
    let (stop, mut random) = (AtomicBool::new(false), fastrand::Rng::with_seed(5));
    let (rounds, process) = std::thread::scope(|scope| {
        let load = scope.spawn(|| produce_until(&job, &stop));
        let _stop_load = SetOnDrop(&stop);
        let (mut process, mut settled) = (job.start(), None);
        for swap in 0..swaps {
            eventually("the job's API", || (job.workspace.run("history job.toml").code == Some(0)).then_some(()));
            job.workspace.write("next.wasm", distinct_component(swap));
            let deploy = job.workspace.start(&format!("deploy job.toml --plugin next.wasm --set tag={swap}"));
            if swap < troubled && swap % 3 == 1 {
                std::thread::sleep(Duration::from_millis(random.u64(..600)));
                drop(process);
                process = job.start();
                deploy.finish();
            } else {
                deploy.finish().succeeds();
            }
            if swap + 1 == troubled + WARM_UP_SWAPS {
                settled = Some(anonymous_kib(&process));
            }
        }
        if let Some(growth) = settled.map(|settled| anonymous_kib(&process) - settled) {
            println!("{swaps} swaps; memory grew by {growth} KiB over the last {}", calm - WARM_UP_SWAPS);
            assert!(growth < MAX_GROWTH_KIB, "memory grew by {growth} KiB");
        }
        eventually("old versions to be freed", || (loaded_components(&process) <= MAX_LOADED).then_some(()));
        stop.store(true, Relaxed);
        (load.join().unwrap(), process)
    });
    job.await_no_lag();
    process.terminate().succeeds();

    let (mut counts, mut tags_by_version) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, BTreeSet<_>>::new());
    for record in job.broker.records(&job.topic("main")) {
        let row: Value = serde_json::from_slice(record.payload().unwrap()).unwrap();
        let version = record.headers().unwrap().iter().find(|header| header.key == "mortise-version").unwrap();
        tags_by_version.entry(version.value.unwrap().to_vec()).or_default().insert(row["tag"].to_string());
        counts.entry(row["key"].to_string()).or_default().push((row["count"].as_i64(), row["at"].as_i64()));
    }
    let expected: Vec<_> = (0..rounds).map(|round| (Some(round + 1), Some(at(round)))).collect();
    assert_eq!(counts.len() as i64, KEYS);
    assert!(counts.values().all(|seen| *seen == expected), "a row was lost or duplicated");
    assert!(tags_by_version.values().all(|tags| tags.len() == 1), "a header names the wrong version");
    assert!(tags_by_version.len() > swaps / 2, "only {} versions handled records", tags_by_version.len());
    println!("{} records, each handled once, by {} versions", rounds * KEYS, tags_by_version.len());
}

struct SetOnDrop<'a>(&'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

/// Writes a record for every key, again and again, and says how often.
fn produce_until(job: &Job<'_>, stop: &AtomicBool) -> i64 {
    let (sender, mut rounds) = (job.broker.sender(), 0);
    while !stop.load(Relaxed) {
        for partition in 0..2 {
            let keys = (0..KEYS).filter(|key| key % 2 == i64::from(partition));
            sender.produce(&job.topic("events"), partition, keys.map(|key| event(&key.to_string(), rounds)));
        }
        rounds += 1;
        std::thread::sleep(Duration::from_millis(20));
    }
    rounds
}

/// The counting rule with a custom section of its own, which gives it another digest.
fn distinct_component(number: usize) -> Vec<u8> {
    [&fs::read(component("tests/guests/misbehaving")).unwrap()[..], &[0, 3, 1, b'n', number as u8]].concat()
}

fn anonymous_kib(process: &Running) -> i64 {
    let status = fs::read_to_string(format!("/proc/{}/status", process.pid())).unwrap();
    status.split_once("RssAnon:").unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
}

fn loaded_components(process: &Running) -> usize {
    let maps = fs::read_to_string(format!("/proc/{}/maps", process.pid())).unwrap();
    maps.split_whitespace().filter(|path| path.ends_with(".cwasm")).collect::<BTreeSet<_>>().len()
}
