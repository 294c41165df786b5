//! The row that says how far a job has read.
//!
//! A job with many partitions writes all of them only now and then, to a base row. Its usual row then starts with
//! [`FORMAT_2`], and lists those that differ from the base.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::model::wire::Damaged;
use crate::model::{PartitionId, Position, ShardId, Timestamp};
use crate::state::layout::{self, Table};
use crate::state::{Changes, Direction, Store, Totals};

/// No number of format 1 starts like this, so a release that knows only that refuses the row.
const FORMAT_2: [u8; 11] = [0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 2];
const MAX_PARTITIONS_IN_FORMAT_1: usize = 128;

/// How far the reader has come.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceProgress {
    pub watermark: Timestamp,
    pub partitions: Vec<PartitionProgress>,
    /// Of the rows that remember each change-stream row's join key.
    pub directory: Totals,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PartitionProgress {
    pub id: PartitionId,
    pub position: Position,
    pub largest: Timestamp,
}

impl Default for SourceProgress {
    fn default() -> Self {
        Self { watermark: Timestamp::MIN, partitions: Vec::new(), directory: Totals::default() }
    }
}

impl SourceProgress {
    pub fn key() -> [u8; 3] {
        layout::table_prefix(ShardId::CONTROL, Table::Progress)
    }

    pub fn load(store: &dyn Store) -> Result<Self> {
        let (mut rows, (lower, upper)) =
            (ProgressRows::default(), layout::table_range(ShardId::CONTROL, Table::Progress));
        // One scan, so that both rows are of one commit.
        store.scan(&lower, &upper, Direction::Ascending, &mut |key, row| {
            rows.take(key, row);
            true
        })?;
        Ok(rows.decode()?)
    }

    pub fn decode(row: &[u8]) -> Result<Self, Damaged> {
        postcard::from_bytes(row).map_err(|_| Damaged)
    }

    pub fn save(&self, changes: &mut Changes) {
        changes.put(&Self::key(), &postcard::to_stdvec(self).expect("plain data always serialises"));
    }

    pub fn positions(&self) -> impl Iterator<Item = (PartitionId, Position)> {
        self.partitions.iter().map(|partition| (partition.id, partition.position))
    }
}

fn base_key() -> Vec<u8> {
    layout::row_key(ShardId::CONTROL, Table::Progress, &[1])
}

/// Saves the progress of each commit from one recovery on.
#[derive(Default)]
pub struct ProgressWriter {
    base: Vec<PartitionProgress>,
}

impl ProgressWriter {
    pub fn save(&mut self, progress: &SourceProgress, changes: &mut Changes) {
        let all = &progress.partitions;
        if all.len() <= MAX_PARTITIONS_IN_FORMAT_1 {
            return progress.save(changes);
        }
        let mut moved =
            Vec::from_iter(all.iter().zip(&self.base).filter(|(now, base)| now != base).map(|(now, _)| *now));
        if moved.len() > all.len() / 4 || !all.iter().map(|own| own.id).eq(self.base.iter().map(|own| own.id)) {
            (self.base, moved) = (all.clone(), Vec::new());
            changes.put(&base_key(), &postcard::to_stdvec(all).expect("plain data always serialises"));
        }
        let recent =
            SourceProgress { watermark: progress.watermark, partitions: moved, directory: progress.directory.clone() };
        let row = postcard::to_extend(&recent, FORMAT_2.to_vec()).expect("plain data always serialises");
        changes.put(&SourceProgress::key(), &row);
    }
}

/// Picks the progress out of the control shard's rows.
#[derive(Default)]
pub struct ProgressRows {
    usual: Option<Vec<u8>>,
    base: Vec<u8>,
}

impl ProgressRows {
    pub fn take(&mut self, key: &[u8], row: &[u8]) {
        match key.strip_prefix(&SourceProgress::key()) {
            Some([]) => self.usual = Some(row.to_vec()),
            Some(_) => self.base = row.to_vec(),
            None => {}
        }
    }

    pub fn decode(self) -> Result<SourceProgress, Damaged> {
        let Some(row) = self.usual else { return Ok(SourceProgress::default()) };
        let Some(recent) = row.strip_prefix(&FORMAT_2) else { return SourceProgress::decode(&row) };
        let recent = SourceProgress::decode(recent)?;
        let moved = BTreeMap::from_iter(recent.partitions.iter().map(|own| (own.id, *own)));
        let base: Vec<PartitionProgress> = postcard::from_bytes(&self.base).map_err(|_| Damaged)?;
        let partitions = base.into_iter().map(|own| moved.get(&own.id).copied().unwrap_or(own)).collect();
        Ok(SourceProgress { partitions, ..recent })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::InputId;
    use crate::model::wire::unhex;
    use crate::state::MemoryStore;

    fn at_start(partitions: u32) -> SourceProgress {
        let id = |number| PartitionId { input: InputId(0), number };
        let start = |number| PartitionProgress { id: id(number), position: Position::default(), largest: Timestamp(0) };
        SourceProgress {
            watermark: Timestamp(0),
            partitions: (0..partitions).map(start).collect(),
            ..SourceProgress::default()
        }
    }

    #[test]
    fn format_2_is_pinned_and_no_row_of_format_1() {
        let (usual, mut rows) =
            (unhex("ffffffffffffffffffff02 d00f 01 00 01 09 00 00 04 00 00 00 00"), ProgressRows::default());
        rows.take(&unhex("ffff 00"), &usual);
        rows.take(&unhex("ffff 00 01"), &unhex("02 00 00 00 00 00 00 00 01 00 00 00 00"));
        let mut expected = SourceProgress { watermark: Timestamp(1000), ..at_start(2) };
        (expected.partitions[1].position.offset, expected.partitions[1].largest) = (9, Timestamp(2));
        assert_eq!((rows.decode(), SourceProgress::decode(&usual)), (Ok(expected), Err(Damaged)));
    }

    #[test]
    fn a_commit_in_which_one_partition_of_a_thousand_moved_writes_little_and_loses_nothing() {
        let (store, mut writer, mut progress) = (MemoryStore::default(), ProgressWriter::default(), at_start(1000));
        let mut commit = |progress: &SourceProgress| {
            let mut changes = Changes::default();
            writer.save(progress, &mut changes);
            store.write(&[&changes], false).unwrap();
            assert_eq!(SourceProgress::load(&store).unwrap(), *progress);
            changes.size()
        };
        commit(&progress);
        progress.partitions[7].position.offset = 1;
        assert!(commit(&progress) < 40);
        for moving in 0..600 {
            progress.partitions[moving].position.offset += 1;
            commit(&progress);
        }
        commit(&at_start(1001));
    }
}
