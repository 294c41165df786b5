//! Going on in one process from where a cluster's shards stopped, each at a place of its own.
//!
//! Reading goes back to the earliest place, and records that a shard has had are passed over. So
//! whatever was in the shuffle is read again from its input.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::progress::{PartitionProgress, SourceProgress};
use crate::model::wire::Damaged;
use crate::model::{PartitionId, ShardId, Timestamp};
use crate::state::layout::{self, Table};
use crate::state::{Changes, Direction, Store};

/// How far one shard of a cluster has come. One with no such row stands at the job's [`SourceProgress`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ShuffleProgress {
    /// Where reading goes on in the shard's partition of the shuffle.
    pub offset: u64,
    pub reading: SourceProgress,
}

impl ShuffleProgress {
    pub fn key(shard: ShardId) -> [u8; 3] {
        layout::table_prefix(shard, Table::ShuffleProgress)
    }

    pub fn load(store: &dyn Store, shard: ShardId) -> Result<Option<Self>> {
        Ok(store.get(&Self::key(shard))?.map(|row| Self::decode(&row)).transpose()?)
    }

    pub fn decode(row: &[u8]) -> Result<Self, Damaged> {
        postcard::from_bytes(row).map_err(|_| Damaged)
    }

    pub fn save(&self, shard: ShardId, changes: &mut Changes) {
        changes.put(&Self::key(shard), &postcard::to_stdvec(self).expect("plain data always serialises"));
    }
}

/// What a shard has had beyond the job's [`SourceProgress`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Lead {
    watermark: Timestamp,
    offsets: BTreeMap<PartitionId, u64>,
}

/// A lead for each shard, for each time that a cluster ended. A savepoint may have changed the
/// number of shards since.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Handover(Vec<Vec<Lead>>);

impl Handover {
    pub fn key() -> [u8; 3] {
        layout::table_prefix(ShardId::CONTROL, Table::Handover)
    }

    pub fn load(store: &dyn Store) -> Result<Self> {
        Ok(store.get(&Self::key())?.map(|row| Self::decode(&row)).transpose()?.unwrap_or_default())
    }

    pub fn decode(row: &[u8]) -> Result<Self, Damaged> {
        postcard::from_bytes(row).map_err(|_| Damaged)
    }

    pub fn save(&self, changes: &mut Changes) {
        changes.put(&Self::key(), &postcard::to_stdvec(self).expect("plain data always serialises"));
    }

    /// The commit that ends a cluster's term. It is empty unless a cluster ran the job last.
    pub(super) fn from_cluster(store: &dyn Store, shards: u16) -> Result<Changes> {
        let mut changes = Changes::default();
        let (lower, upper) = layout::table_range(ShardId::CONTROL, Table::Term);
        store.scan(&lower, &upper, Direction::Ascending, &mut |key, _| {
            changes.delete(key);
            true
        })?;
        if changes.is_empty() {
            return Ok(changes);
        }
        let places =
            (0..shards).map(|shard| ShuffleProgress::load(store, ShardId(shard))).collect::<Result<Vec<_>>>()?;
        (0..shards).for_each(|shard| changes.delete(&ShuffleProgress::key(ShardId(shard))));
        let (reading, handover) = Self::load(store)?.fold(SourceProgress::load(store)?, &places);
        reading.save(&mut changes);
        handover.save(&mut changes);
        Ok(changes)
    }

    /// Gives the earliest of the places, which are by shard, and what each has had beyond it.
    pub fn fold(mut self, start: SourceProgress, places: &[Option<ShuffleProgress>]) -> (SourceProgress, Self) {
        let all = || places.iter().map(|place| place.as_ref().map_or(&start, |place| &place.reading));
        let mut earliest: BTreeMap<PartitionId, (PartitionProgress, usize)> = BTreeMap::new();
        for partition in all().flat_map(|reading| &reading.partitions) {
            let (lowest, shards) = earliest.entry(partition.id).or_insert((*partition, 0));
            *shards += 1;
            if partition.position.offset < lowest.position.offset {
                *lowest = *partition;
            }
        }
        // A partition that some shard has not heard of is new, and is read whole.
        earliest.retain(|_, (_, shards)| *shards == places.len());
        let is_ahead = |(id, offset): &(PartitionId, u64)| {
            earliest.get(id).is_none_or(|(lowest, _)| *offset > lowest.position.offset)
        };
        let lead = |reading: &SourceProgress| Lead {
            watermark: reading.watermark,
            offsets: reading.positions().map(|(id, position)| (id, position.offset)).filter(is_ahead).collect(),
        };
        self.0.push(all().map(lead).collect());
        let watermark = all().map(|reading| reading.watermark).min().unwrap_or(start.watermark);
        let reading =
            SourceProgress { watermark, partitions: earliest.values().map(|(lowest, _)| *lowest).collect(), ..start };
        let handover = self.ahead_of(&reading);
        (reading, handover)
    }

    pub(super) fn no_later_than(mut self, at: Timestamp) -> Self {
        self.0.iter_mut().flatten().for_each(|lead| lead.watermark = lead.watermark.min(at));
        self
    }

    /// Forgets the leads that `reading` has caught up with.
    pub(super) fn ahead_of(mut self, reading: &SourceProgress) -> Self {
        if self.0.is_empty() {
            return self;
        }
        let read: BTreeMap<_, _> = reading.positions().collect();
        let is_ahead = |lead: &Lead| {
            lead.watermark > reading.watermark
                || lead.offsets.iter().any(|(id, offset)| *offset > read.get(id).map_or(0, |position| position.offset))
        };
        self.0.retain(|leads| leads.iter().any(is_ahead));
        self
    }

    /// Gives nothing for a message that the key's shard has had, and else the watermark that it reached.
    #[inline]
    pub(super) fn admits(&self, key: &[u8], partition: PartitionId, offset: u64) -> Option<Timestamp> {
        self.0.iter().try_fold(Timestamp::MIN, |reached, leads| {
            let lead = &leads[ShardId::of(key, leads.len() as u16).index()];
            lead.offsets.get(&partition).is_none_or(|next| offset >= *next).then_some(reached.max(lead.watermark))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{InputId, Position};

    fn partition(number: u32) -> PartitionId {
        PartitionId { input: InputId(0), number }
    }

    /// Each partition's largest timestamp is ten times its offset.
    fn reading(watermark: i64, offsets: &[u64]) -> SourceProgress {
        let partitions = (0..).zip(offsets).map(|(number, offset)| PartitionProgress {
            id: partition(number),
            position: Position { offset: *offset, ..Position::default() },
            largest: Timestamp(*offset as i64 * 10),
        });
        SourceProgress {
            watermark: Timestamp(watermark),
            partitions: partitions.collect(),
            ..SourceProgress::default()
        }
    }

    fn key_of(shard: u16) -> [u8; 1] {
        (0..).map(|byte| [byte]).find(|key| ShardId::of(key, 2) == ShardId(shard)).unwrap()
    }

    #[test]
    fn each_shard_gets_exactly_what_it_has_not_had() {
        let places =
            [reading(30, &[5, 9, 2]), reading(40, &[8, 4])].map(|reading| Some(ShuffleProgress { offset: 0, reading }));
        let (start, handover) = Handover::default().fold(reading(0, &[1, 1]), &places);
        assert_eq!(start, reading(30, &[5, 4]));
        let first = |shard, number, from| {
            (from..).find_map(|offset| Some((offset, handover.admits(&key_of(shard), partition(number), offset)?.0)))
        };
        assert_eq!([first(0, 0, 5), first(0, 1, 4), first(0, 2, 0)], [(5, 30), (9, 30), (2, 30)].map(Some));
        assert_eq!([first(1, 0, 5), first(1, 1, 4), first(1, 2, 0)], [(8, 40), (4, 40), (0, 40)].map(Some));
        assert_ne!(handover.clone().ahead_of(&reading(40, &[8, 9, 1])), Handover::default());
        assert_eq!(handover.ahead_of(&reading(40, &[8, 9, 2])), Handover::default());
    }

    #[test]
    fn a_shard_that_never_committed_stands_at_the_start() {
        let places = [Some(ShuffleProgress { offset: 7, reading: reading(30, &[5]) }), None];
        assert_eq!(Handover::default().fold(reading(0, &[1]), &places).0, reading(0, &[1]));
    }

    #[test]
    fn format_1_is_pinned() {
        let handover = Handover(vec![vec![Lead { watermark: Timestamp(5), offsets: [(partition(2), 7)].into() }]]);
        let (row, mut changes) = (crate::model::wire::unhex("01 01 0a 01 0002 07"), Changes::default());
        handover.save(&mut changes);
        assert_eq!(Vec::from_iter(changes.iter()), [(&[0xff, 0xff, 10][..], Some(&row[..]))]);
        assert_eq!(Handover::decode(&row), Ok(handover));
    }
}
