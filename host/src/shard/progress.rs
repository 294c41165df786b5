//! The row in which a shard records where it stands.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::model::wire::Damaged;
use crate::model::{ShardId, Timestamp};
use crate::state::layout::{self, Table};
use crate::state::{Changes, Store, Totals};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ShardProgress {
    pub watermark: Timestamp,
    /// The last number given by [`super::Call::next_sequence`].
    pub sequence: u64,
    pub totals: Totals,
}

impl Default for ShardProgress {
    fn default() -> Self {
        Self { watermark: Timestamp::MIN, sequence: 0, totals: Totals::default() }
    }
}

impl ShardProgress {
    pub fn load(store: &dyn Store, shard: ShardId) -> Result<Self> {
        let row = store.get(&layout::table_prefix(shard, Table::Progress))?;
        Ok(row.map(|row| Self::decode(&row)).transpose()?.unwrap_or_default())
    }

    pub fn decode(row: &[u8]) -> Result<Self, Damaged> {
        postcard::from_bytes(row).map_err(|_| Damaged)
    }

    pub fn save(&self, shard: ShardId, changes: &mut Changes) {
        let row = postcard::to_stdvec(self).expect("plain data always serialises");
        changes.put(&layout::table_prefix(shard, Table::Progress), &row);
    }
}
