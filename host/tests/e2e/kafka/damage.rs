//! A state folder that is damaged, and topics that are not what they were.

use rdkafka::producer::BaseRecord;

use super::*;
use crate::support::harm::{Harm, files_in};

#[test]
fn a_damaged_state_folder_is_rebuilt_from_the_changelog() {
    const EACH: usize = 500;
    let harms = ["MANIFEST", ".sst", ".log", "CURRENT"].into_iter().flat_map(|kind| Harm::ALL.map(|harm| (kind, harm)));
    let (job, harms) =
        (Job::orders(Broker::shared(), 1).with("memory = '8MiB'").with_inputs(BOUNDED), Vec::from_iter(harms));
    // Each run pays orders from all over the store.
    let ids_of = |round: usize| (0..EACH).map(move |number| format!("o{number}-{round}"));
    job.write("orders", 0, (0..=harms.len()).flat_map(ids_of).map(|id| order(&id, at(0))));
    let pay = |round: usize| {
        job.write("payments", 0, ids_of(round).map(|id| payment(&id, at(1))));
        job.run().succeeds().stderr
    };
    job.run().succeeds();
    pay(0);
    for (round, (kind, harm)) in (1..).zip(&harms) {
        if *kind == ".sst" {
            // A start turns the log into a table file.
            job.run().succeeds();
        }
        let files = files_in(&job.workspace.path("state/rocksdb")).into_iter();
        let files = files.filter(|file| file.file_name().unwrap().to_string_lossy().contains(kind));
        harm.do_to(&files.max_by_key(|file| file.metadata().unwrap().len()).unwrap());
        let log = pay(round);
        // A flipped byte shows only once its block is read.
        let may_be_unread = matches!((*kind, harm), (".sst", Harm::Flipped));
        assert!(may_be_unread || log.contains("so it is rebuilt from the changelog"), "{kind} {harm:?}: {log}");
    }
    assert_eq!([job.rows("main").len(), job.rows("unmatched").len()], [EACH * (harms.len() + 1), 0]);
}

#[test]
fn damage_that_a_running_job_meets_is_mended_too() {
    let job = Job::orders(Broker::shared(), 1).with("memory = '8MiB'").with_inputs(BOUNDED);
    let ids = || (0..20_000).map(|number| format!("o{number}"));
    job.write("orders", 0, ids().map(|id| order(&id, at(0))));
    (0..2).for_each(|_| drop(job.run().succeeds()));
    let files = files_in(&job.workspace.path("state/rocksdb")).into_iter();
    let table = files.max_by_key(|file| file.metadata().unwrap().len()).unwrap();
    let mut bytes = std::fs::read(&table).unwrap();
    // Among the first shard's keys, which no start reads.
    bytes[50_000] ^= 1;
    std::fs::write(table, bytes).unwrap();
    job.write("payments", 0, ids().map(|id| payment(&id, at(1))));
    assert!(job.run().succeeds().stderr.contains("so it is rebuilt from the changelog"));
    assert_eq!([job.rows("main").len(), job.rows("unmatched").len()], [20_000, 0]);
}

#[test]
fn a_deleted_output_topic_is_named() {
    let mut job = Job::counting(Broker::shared(), 1);
    let (main, mut running) = (job.topic("main"), job.start());
    job.write("events", 0, [event("a", 1)]);
    job.await_rows("main", 1);
    job.broker.delete_topic(&main);
    job.write("events", 0, [event("a", 2)]);
    running.says(&format!("the output topic {main} has been deleted"));
    assert_eq!(counts(&job.await_rows("main", 1)), ["a 2"]);
    let log = running.terminate().succeeds().stderr;
    assert!(log.lines().all(|line| !line.contains("warning") || line.contains(&main)), "{log}");

    job.broker.delete_topic(&main);
    job.all_inputs = BOUNDED.into();
    assert!(job.run().succeeds().stderr.contains(&format!("the output topic {main} was missing")));
}

/// Before 2.8, and until an upgraded cluster uses its new protocol, a broker gives every topic the id 0.
#[test]
fn a_topic_that_gets_an_id_has_not_been_deleted() {
    let job = Job::counting(Broker::shared(), 1).with_inputs(BOUNDED);
    job.write("events", 0, [event("a", 1)]);
    job.run().succeeds();
    let (control, sender) = (job.topic("mortise-control"), job.broker.sender());
    job.broker.settled_ends(&control);
    let records = job.broker.records(&control);
    let last =
        |key: &[u8]| records.iter().rfind(|record| record.key() == Some(key)).unwrap().payload().unwrap().to_vec();
    let mut generation: Value = serde_json::from_slice(&last(b"generation")).unwrap();
    generation["topic_id"] = 0.into();
    let (progress_key, id) =
        ([0xff, 0xff, 0], postcard::to_stdvec(&job.broker.topic_id(&job.topic("events"))).unwrap());
    let mut progress = last(&progress_key);
    let place = progress.windows(id.len()).position(|bytes| bytes == id).unwrap();
    progress.splice(place..place + id.len(), [0]);
    sender.send(BaseRecord::to(&control).key(&b"generation"[..]).payload(generation.to_string().as_bytes()));
    sender.send(BaseRecord::to(&control).key(&progress_key[..]).payload(&progress[..]));
    sender.flush();

    job.write("events", 0, [event("a", 2)]);
    job.run().succeeds();
    assert_eq!(counts(&job.rows("main")), ["a 1", "a 2"]);
}
