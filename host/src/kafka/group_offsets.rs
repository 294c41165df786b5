//! The offsets that a job's consumer group is given, so that other tools can show its lag.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use rdkafka::{Offset, TopicPartitionList};

use crate::model::{PartitionId, Position};

/// Kafka forgets an offset that has not been given for days.
const REPEAT_EVERY: Duration = Duration::from_secs(600);

#[derive(Default)]
pub(super) struct GroupOffsets {
    given: BTreeMap<PartitionId, u64>,
    all_given_at: Option<Instant>,
}

impl GroupOffsets {
    /// Those that the group lacks. `topics` are by their first partitions. Where several inputs read one topic, the
    /// group shows the one that is furthest behind.
    pub fn news(
        &mut self,
        topics: &BTreeMap<PartitionId, String>,
        positions: &[(PartitionId, Position)],
    ) -> Result<TopicPartitionList> {
        if self.all_given_at.is_none_or(|at| at.elapsed() > REPEAT_EVERY) {
            *self = Self { given: BTreeMap::new(), all_given_at: Some(Instant::now()) };
        }
        let mut lowest = BTreeMap::new();
        for (partition, Position { offset, .. }) in positions {
            let number = PartitionId::within_topic(partition.number);
            if let Some(topic) = topics.get(&PartitionId { number: partition.number - number, ..*partition }) {
                let (lowest, has_moved) = lowest.entry((topic, number)).or_insert((*offset, false));
                *has_moved |= self.given.insert(*partition, *offset) != Some(*offset);
                *lowest = *offset.min(lowest);
            }
        }
        let mut offsets = TopicPartitionList::new();
        for ((topic, number), (offset, _)) in lowest.into_iter().filter(|(_, (_, has_moved))| *has_moved) {
            offsets.add_partition(topic, number as i32).set_offset(Offset::Offset(offset as i64))?;
        }
        Ok(offsets)
    }
}
