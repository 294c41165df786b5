//! How far a store has followed the changelog: one local row for each shard.

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use super::control::Generation;
use crate::model::wire::Damaged;
use crate::model::{Millis, ShardId, Timestamp};
use crate::state::layout::{self, RowKey, Table};
use crate::state::{Changes, Direction, Store};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Replica {
    /// The id of the changelog's generation.
    pub generation: u64,
    /// The store has every change before this offset of the shard's partition.
    pub offset: u64,
    /// Every tombstone that the store still needs is younger than this.
    pub followed_at: Timestamp,
}

impl Replica {
    pub fn empty(generation: &Generation) -> Self {
        Self { generation: generation.id, offset: 0, followed_at: Timestamp::now() }
    }

    pub fn load(store: &dyn Store, shard: ShardId) -> Result<Option<Self>> {
        let row = store.get(&layout::table_prefix(shard, Table::Replica))?;
        Ok(row.map(|row| postcard::from_bytes(&row)).transpose().map_err(|_| Damaged)?)
    }

    pub fn save(&self, shard: ShardId, changes: &mut Changes) {
        let row = postcard::to_stdvec(self).expect("plain data always serialises");
        changes.put(&layout::table_prefix(shard, Table::Replica), &row);
    }

    /// Whether a partition that ends at `end` may have changes that the store lacks. Every change is
    /// followed by its transaction's marker, so a single offset holds none.
    pub fn is_behind(&self, end: u64) -> bool {
        end > self.offset + 1
    }

    /// Whether tombstones that the store needs may be gone. A tenth is left for the restore itself.
    pub fn is_stale(&self, tombstones_last: Millis) -> bool {
        Timestamp::now().since(self.followed_at).0 > tombstones_last.0 - tombstones_last.0 / 10
    }
}

/// False for a store whose state is nowhere else, since following the topics would wipe it.
pub fn is_replaceable(store: &dyn Store, generation: Option<&Generation>) -> Result<bool> {
    Ok(generation.is_some() && Replica::load(store, ShardId::CONTROL)?.is_some() || !holds_state(store)?)
}

pub fn check_replaceable(store: &dyn Store, generation: Option<&Generation>, job: &str) -> Result<()> {
    if is_replaceable(store, generation)? {
        return Ok(());
    }
    if Replica::load(store, ShardId::CONTROL)?.is_some() {
        bail!(
            "the state folder holds state of the job {job}, but its topics {job}.mortise-* are gone or empty; \
             check \"bootstrap.servers\" and the job's name, rescue the state with `mortise savepoint`, or \
             start afresh with `mortise reset`"
        );
    }
    bail!(
        "the state folder holds state that the topics {job}.mortise-* never held, as after a run whose outputs \
         were all files; carry it over with a savepoint, or use another folder"
    )
}

fn holds_state(store: &dyn Store) -> Result<bool> {
    let mut found = false;
    store.scan(&[], layout::STORE_END, Direction::Ascending, &mut |key, _| {
        found = RowKey::parse(key).is_ok_and(|key| !key.is_local());
        !found
    })?;
    Ok(found)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_1_is_pinned() {
        let mut changes = Changes::default();
        Replica { generation: 300, offset: 4, followed_at: Timestamp(5) }.save(ShardId(2), &mut changes);
        assert_eq!(Vec::from_iter(changes.iter()), [(&[0, 2, 0x81][..], Some(&[0xac, 2, 4, 10][..]))]);
    }
}
