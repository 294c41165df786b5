//! The row that says how far a job has read.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::model::wire::Damaged;
use crate::model::{PartitionId, Position, ShardId, Timestamp};
use crate::state::layout::{self, Table};
use crate::state::{Changes, Store, Totals};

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
        Ok(store.get(&Self::key())?.map(|row| Self::decode(&row)).transpose()?.unwrap_or_default())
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
