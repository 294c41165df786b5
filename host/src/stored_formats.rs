//! Format 1 of the stored types that several modules share, byte for byte. A module pins its private ones itself.
//!
//! A failure here means that old state would no longer open: add a new format instead of changing an expectation.

use serde_json::json;

use crate::deploy::History;
use crate::job::{self, Trust};
use crate::model::wire::{Cursor, unhex};
use crate::model::{
    Batch, DeadLetter, Extras, InputId, Item, PartitionId, Position, Record, ShardId, Subject, TimeDomain, Timer,
    Timestamp,
};
use crate::runtime::{Manifest, PartitionProgress, ShuffleProgress, SourceProgress, StoredDeadLetter};
use crate::shard::{Inbox, ShardProgress};
use crate::state::{Changes, MemoryStore, Store, Totals};

const TOTALS: &str = "03 04 ac02 02 0102 0201";
const READING: &str = "10 01 0102 050607 12";
const RECORD: &str = "01 02 03 8000000000000005 016b 0169 037b7d 00 01 01ee";
const TIMER: &str = "01 0a 01016e";

fn totals() -> Totals {
    Totals { keys: 3, timers: 4, bytes: 300, keys_by_state_version: [(1, 2), (2, 1)].into() }
}

fn reading() -> SourceProgress {
    let (id, position) =
        (PartitionId { input: InputId(1), number: 2 }, Position { offset: 5, bytes: 6, fingerprint: 7 });
    let partitions = vec![PartitionProgress { id, position, largest: Timestamp(9) }];
    SourceProgress { watermark: Timestamp(8), partitions, directory: totals() }
}

fn record() -> Record<'static> {
    let plain = Record::new(InputId(1), Timestamp(5), b"k", Some(b"{}"));
    Record { partition: 2, offset: 3, id: b"i", snapshot: true, extras: &[0xee], ..plain }
}

fn timer() -> Timer {
    Timer { domain: TimeDomain::ProcessingTime, at: Timestamp(5), name: Some("n".into()) }
}

/// The key and value of the one row that `save` writes.
fn saved(save: impl FnOnce(&mut Changes)) -> (Vec<u8>, Vec<u8>) {
    let mut changes = Changes::default();
    save(&mut changes);
    let [(key, Some(value))] = Vec::from_iter(changes.iter())[..] else { panic!("{changes:?}") };
    (key.to_vec(), value.to_vec())
}

#[test]
fn a_shards_progress() {
    let progress = ShardProgress { watermark: Timestamp(1000), sequence: 7, totals: totals() };
    let row = unhex(&format!("d00f 07 {TOTALS}"));
    assert_eq!(ShardProgress::decode(&row).as_ref(), Ok(&progress));
    assert_eq!(saved(|changes| progress.save(ShardId(2), changes)), (unhex("0002 00"), row));
}

#[test]
fn the_readers_progress() {
    let row = unhex(&format!("{READING} {TOTALS}"));
    assert_eq!(SourceProgress::decode(&row), Ok(reading()));
    assert_eq!(saved(|changes| reading().save(changes)), (unhex("ffff 00"), row));
}

#[test]
fn a_shards_progress_in_the_shuffle() {
    let (progress, row) =
        (ShuffleProgress { offset: 11, reading: reading() }, unhex(&format!("0b {READING} {TOTALS}")));
    assert_eq!(ShuffleProgress::decode(&row).as_ref(), Ok(&progress));
    assert_eq!(saved(|changes| progress.save(ShardId(2), changes)), (unhex("0002 09"), row));
}

#[test]
fn a_backlog_with_each_kind_of_item() {
    let items =
        [Item::Record(record()), Item::RetriedRecord(record()), Item::RetriedTimer { key: b"k", timer: timer() }];
    let mut batch = Batch { items: Vec::new(), steps: [Timestamp(-1), Timestamp(4)].into() };
    items.iter().for_each(|item| item.encode(Timestamp(4), &mut batch.items));
    let four = "8000000000000004";
    let row = unhex(&format!(
        "02 7fffffffffffffff {four} 4f {four} 00 {RECORD} {four} 01 {RECORD} {four} 02 016b 05 {TIMER}"
    ));
    let mut inbox = Inbox::decode(&row).unwrap();
    assert_eq!(inbox.batches, [batch]);
    let mut encoded = Cursor(&inbox.batches[0].items);
    assert_eq!([(); 3].map(|()| Item::decode(&mut encoded).unwrap().1), items);
    assert_eq!(saved(|changes| inbox.save(ShardId(2), changes)), (unhex("0002 03 00000000"), row));
}

#[test]
fn a_records_extras() {
    let extras = Extras {
        headers: vec![("h".into(), Some(b"v".into())), ("n".into(), None)],
        original: Some(b"o".into()),
        before: None,
        version: Some(vec![1]),
        lookups: vec![(1, Ok(Some(b"1".into()))), (2, Err("e".into()))],
        ..Extras::default()
    };
    let bytes = unhex("02 0168010176 016e00  01016f  00  010101  02 0100010131 02010165");
    assert_eq!((extras.encode(), Extras::decode(&bytes)), (bytes, Ok(extras)));
}

#[test]
fn each_kind_of_dead_letter() {
    let unreadable = Subject::Unreadable { input: InputId(1), partition: 2, offset: 3, original: vec![0xff], size: 9 };
    for (subject, bytes) in [
        (unreadable, "00 01 02 03 01ff 09".to_owned()),
        (Subject::record(&record()), format!("01 16 {RECORD}")),
        (Subject::Timer { key: b"k".into(), timer: timer() }, format!("02 016b {TIMER}")),
        (Subject::Match { key: b"k".into(), rows: vec![Some(b"a".into()), None] }, "03 016b 02 010161 00".to_owned()),
    ] {
        let letter = DeadLetter::new("c", subject);
        let kept =
            StoredDeadLetter { number: 3, failed_at: Timestamp(5), version: "v".into(), letter, stage: String::new() };
        assert_eq!(kept.encode(), unhex(&format!("03 0a 0176 0163 {bytes}")));
    }
    assert_eq!(StoredDeadLetter::key(3), unhex("ffff 06 0000000000000003"));
}

#[test]
fn the_manifest_of_each_join() {
    let sliding = json!({ "Sliding": { "size": 10, "slide": 5, "offset": 0 } });
    for (options, kind) in [
        ("kind = 'interval', lower = '-1ms', upper = '2ms'", json!({ "Interval": { "lower": -1, "upper": 2 } })),
        (
            "kind = 'window', window = 'sliding', size = '10ms', slide = '5ms'",
            json!({ "Window": { "window": sliding, "allowed_lateness": 0 } }),
        ),
        (
            "kind = 'window', window = 'session', gap = '3ms'",
            json!({ "Window": { "window": { "Session": { "gap": 3 } }, "allowed_lateness": 0 } }),
        ),
        ("kind = 'temporal'", json!("Temporal")),
        ("kind = 'regular', ttl = '4ms'", json!({ "Regular": { "ttl": 4 } })),
        ("kind = 'latest'", json!({ "Latest": { "ttl": null } })),
    ] {
        let input = |name| format!("[[input]]\nname = '{name}'\nfile = 'f'\nkey = ['k', 'a.b']\ntimestamp = 'ts'\n");
        let text = format!("shards = 2\njoin = {{ type = 'left', {options} }}\n{}{}", input("a"), input("b"));
        let plan = job::parse(&text, &job::Context { file: "job.toml".into(), trust: Trust::Operator }).unwrap();
        let input = |name| json!({ "name": name, "topic": null, "key": "k, a.b", "id": null, "raw": false });
        let row = json!({
            "format": 1, "shards": 2, "inputs": [input("a"), input("b")],
            "join": { "kind": kind, "sides": "left" }, "started_from": null,
        });
        let row = row.to_string().into_bytes();
        assert_eq!(Manifest::decode(&row).unwrap(), Manifest::of(&plan, None));
        assert_eq!(saved(|changes| Manifest::of(&plan, None).save(changes)), (unhex("ffff 04"), row));
    }
}

#[test]
fn the_history_of_deployments() {
    let deployment = json!({
        "number": 2, "id": 3, "version": "v", "digest": "d", "config": "{}", "state_version": 5,
        "oldest_state_version": 4, "by": "b", "at": 6, "note": "n", "replaces": 1, "probation_until": 7,
        "savepoint": "s",
    });
    let row = json!({ "deployments": [deployment], "from_job_file": "f" }).to_string().into_bytes();
    let (store, mut changes) = (MemoryStore::default(), Changes::default());
    changes.put(&unhex("ffff 07"), &row);
    store.write(&[&changes], false).unwrap();
    assert_eq!(serde_json::to_vec(&History::load(&store).unwrap()).unwrap(), row);
}
