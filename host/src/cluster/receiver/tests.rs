use super::*;
use crate::cluster::batch::BatchHeader;
use crate::model::{InputId, Record};

fn receiver(options: &str, input: &str) -> ShuffleReceiver {
    let text = format!(
        "name = \"job\"\ndelivery = \"event-time\"\ncluster = true\n{options}\n[kafka]\n\"bootstrap.servers\" = \"b:1\"\n\
         [[input]]\nname = \"a\"\ntopic = \"a\"\nkey = \"k\"\nidle-after = \"1s\"\n{input}"
    );
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("job.toml"), text).unwrap();
    let plan = crate::sql::load_job(&folder.path().join("job.toml")).unwrap();
    let mut receiver = ShuffleReceiver::new(Arc::new(Graph::new(&Arc::new(plan), true)), &SourceProgress::default());
    (0..2).for_each(|number| _ = receiver.expect(PartitionId { input: InputId(0), number }));
    receiver
}

/// One partition's records, by their timestamps.
struct Topic(u32, Vec<i64>);

impl Topic {
    /// Hands over the batch for these offsets, as any router would make it, and gives the watermark.
    fn send(
        &self,
        to: &mut ShuffleReceiver,
        rest: &mut SideOutputs,
        range: std::ops::Range<usize>,
        idle_at: Option<i64>,
    ) -> i64 {
        let largest = |end: usize| self.1[..end].iter().max().map_or(Timestamp::MIN, |at| Timestamp(*at));
        let mut items = Vec::new();
        for offset in range.clone() {
            let record = Record::new(InputId(0), Timestamp(self.1[offset]), b"k", Some(b"{}"));
            let record = Record { partition: self.0, offset: offset as u64, ..record };
            Item::Record(record).encode(largest(offset) - Millis::ONE, &mut items);
        }
        let (id, position) = (PartitionId { input: InputId(0), number: self.0 }, Position::default());
        let position = Position { offset: range.end as u64, fingerprint: 1, ..position };
        let end = PartitionProgress { id, position, largest: largest(range.end) };
        let ranges = vec![OffsetRange { from: range.start as u64, to: end, idle: idle_at.is_some() }];
        let header = BatchHeader { read_at: Timestamp(idle_at.unwrap_or(0)), ranges };
        to.take(ShuffleBatch { header, letters: Vec::new(), items: vec![("", &items)] }, rest).unwrap();
        to.watermark().0
    }
}

/// The partition and offset of each record for the shard. None may be at or below its watermark.
fn delivered(receiver: &mut ShuffleReceiver) -> Vec<(u32, u64)> {
    let (batch, mut found) = (receiver.batches().remove(0), Vec::new());
    let mut items = Cursor(&batch.items);
    while !items.is_empty() {
        let (watermark, Item::Record(record)) = Item::decode(&mut items).unwrap() else { panic!() };
        assert!(record.at > watermark);
        found.push((record.partition, record.offset));
    }
    found
}

#[test]
fn repeats_gaps_and_restarts_change_neither_what_is_delivered_nor_what_is_late() {
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let topics = [0, 1].map(|number| Topic(number, (0..40).map(|at| at + random.i64(0..4)).collect()));
        let (mut shard, mut rest, mut found) = (receiver("", ""), SideOutputs::default(), Vec::new());
        for _ in 0..60 {
            let from = random.usize(0..40).min(random.usize(0..40));
            topics[random.usize(0..2)].send(&mut shard, &mut rest, from..40.min(from + random.usize(0..9)), None);
            found.extend(delivered(&mut shard));
            if random.u8(..8) == 0 {
                shard = ShuffleReceiver::new(shard.graph.clone(), &shard.reading());
                (0..2).for_each(|number| _ = shard.expect(PartitionId { input: InputId(0), number }));
            }
        }
        topics.iter().for_each(|topic| _ = topic.send(&mut shard, &mut rest, 0..40, None));
        found.extend(delivered(&mut shard));
        found.sort_by_key(|(partition, _)| *partition);
        let on_time = |Topic(number, times): &Topic| {
            let offsets = (0..40).filter(|offset| times[..*offset].iter().all(|earlier| *earlier <= times[*offset]));
            offsets.map(|offset| (*number, offset as u64)).collect::<Vec<_>>()
        };
        assert_eq!(found, topics.iter().flat_map(on_time).collect::<Vec<_>>(), "seed {seed}");
        assert_eq!((rest.late.len() + found.len(), rest.messages), (80, 80), "seed {seed}");
    }
}

#[test]
fn time_passes_an_idle_partition_only_while_its_router_keeps_saying_so() {
    let (busy, quiet) = (Topic(0, vec![100, 200, 300]), Topic(1, vec![10, 150]));
    let (shard, rest) = (&mut receiver("", ""), &mut SideOutputs::default());
    quiet.send(shard, rest, 0..1, None);
    assert_eq!(busy.send(shard, rest, 0..1, None), 9);
    assert_eq!(quiet.send(shard, rest, 1..1, Some(0)), 99);
    assert_eq!(busy.send(shard, rest, 1..3, None), 99);
    // The next router finds a record that the dead one never saw.
    assert_eq!(quiet.send(shard, rest, 1..2, None), 149);
    assert!(rest.late.iter().next().is_none());
    assert_eq!(quiet.send(shard, rest, 1..1, Some(0)), 149, "a zombie is behind");
    assert_eq!(quiet.send(shard, rest, 2..2, Some(0)), 299);
}

#[test]
fn idleness_from_a_router_that_stood_still_does_not_count() {
    let (busy, quiet) = (Topic(0, vec![100]), Topic(1, vec![10]));
    let (shard, rest) = (&mut receiver("", ""), &mut SideOutputs::default());
    busy.send(shard, rest, 0..1, Some(60_000));
    assert_eq!(quiet.send(shard, rest, 0..1, Some(54_999)), 9);
    assert_eq!(quiet.send(shard, rest, 1..1, Some(55_000)), 99);
}

#[test]
fn time_follows_the_clock_of_the_router_that_spoke_least_recently_unless_the_input_is_required() {
    for (input, expected) in [("", 9000), ("required = true", 99)] {
        let (a, b) = (Topic(0, vec![100]), Topic(1, vec![10]));
        let (shard, rest) = (&mut receiver("advance-when-idle = true", input), &mut SideOutputs::default());
        a.send(shard, rest, 0..1, Some(9000));
        b.send(shard, rest, 0..1, Some(10_000));
        assert_eq!(a.send(shard, rest, 1..1, Some(12_000)), expected);
    }
}
