//! Reads the end of an output topic, as a committed reader sees it.

use anyhow::Result;

use super::client::Isolation;
use super::partition_queue::PartitionQueue;
use super::queries::{self, Bound};
use super::restore::StallGuard;
use super::settings::Settings;
use crate::job::Plan;

pub type KeyValue = (Option<Vec<u8>>, Option<Vec<u8>>);

/// A commit's marker takes an offset too, so the last rows lie this many times their count from the end, at most.
const OFFSETS_PER_ROW: u64 = 3;

/// The records from each partition's offset on, or else the last `max`, in the order of their timestamps. Also
/// gives the offsets that follow. Each partition has an equal share of `max_bytes`.
pub fn tail(
    plan: &Plan,
    topic: &str,
    from: Option<&[u64]>,
    (max, max_bytes): (usize, usize),
) -> Result<(Vec<KeyValue>, Vec<u64>)> {
    let settings = Settings::of(plan)?;
    let asking = settings.consumer(1, Isolation::Committed)?;
    let count = queries::describe(&asking, topic)?.map_or(0, |found| found.partitions);
    if count == 0 {
        return Ok(Default::default());
    }
    let partitions = Vec::from_iter((0..count).map(|number| (topic, number)));
    let firsts = queries::offsets(&asking, &partitions, Bound::Earliest)?;
    let mut next = queries::offsets(&asking, &partitions, Bound::End(Isolation::Committed))?;
    let start = |(number, (first, end)): (u32, (&u64, &u64))| {
        let latest = end.saturating_sub(max as u64 * OFFSETS_PER_ROW);
        let start = from.map_or(latest, |from| from.get(number as usize).copied().unwrap_or(0)).max(*first);
        (start < *end).then_some((number, start))
    };
    let starts = Vec::from_iter((0..).zip(firsts.iter().zip(&next)).filter_map(start));
    if starts.is_empty() {
        return Ok((Vec::new(), next));
    }
    let (consumer, mut records) = (settings.consumer(starts.len(), Isolation::Committed)?, Vec::new());
    for mut queue in PartitionQueue::start(&consumer, topic, &starts)? {
        let (end, mut guard) = (&mut next[queue.number() as usize], StallGuard::new(&consumer, topic));
        let (mut kept, mut bytes) = (std::collections::VecDeque::new(), 0);
        let is_full = |rows: usize, bytes: usize| rows > max || rows > 1 && bytes > max_bytes / starts.len();
        while queue.position() < *end {
            let Some((offset, at, record)) = queue.take()?.map(|record| {
                (record.offset(), record.timestamp(), (record.key().map(Vec::from), record.value().map(Vec::from)))
            }) else {
                guard.reached(queue.position(), [&queue])?;
                continue;
            };
            bytes += size(&record);
            if offset >= *end || from.is_some() && is_full(kept.len() + 1, bytes) {
                *end = offset.min(*end);
                break;
            }
            // A partition's rows keep their order, whatever their timestamps.
            kept.push_back((at.max(kept.back().and_then(|(before, _)| *before)), record));
            while is_full(kept.len(), bytes) {
                bytes -= kept.pop_front().map_or(0, |(_, oldest)| size(&oldest));
            }
        }
        records.extend(kept);
    }
    records.sort_by_key(|(at, _)| *at);
    let skipped = if from.is_none() { records.len().saturating_sub(max) } else { 0 };
    Ok((records.into_iter().skip(skipped).map(|(_, record)| record).collect(), next))
}

fn size((key, value): &KeyValue) -> usize {
    key.iter().chain(value).map(Vec::len).sum()
}
