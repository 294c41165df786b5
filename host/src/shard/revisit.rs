//! A walk over a shard's committed keys, in their order. Its place is committed with what it has done, so no key
//! is revisited twice.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::model::wire::Damaged;
use crate::model::{ShardId, Timestamp};
use crate::state::layout::{self, Table};
use crate::state::{Changes, Store, inspect};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Revisit {
    /// Counts from 1 in each stage.
    pub id: u32,
    /// Of the keys to revisit.
    pub prefix: Vec<u8>,
    pub began: Timestamp,
}

/// The key that a walk goes on from, unless it has ended.
type Place = Option<Vec<u8>>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RevisitProgress {
    pub id: u32,
    pub visited: u64,
    next: Place,
    /// For each savepoint that the walk has come through, where each of its shards stood.
    earlier: Vec<Vec<Place>>,
}

impl RevisitProgress {
    pub fn begin(id: u32) -> Self {
        Self { id, visited: 0, next: Some(Vec::new()), earlier: Vec::new() }
    }

    pub fn is_finished(&self) -> bool {
        self.next.is_none()
    }

    pub fn load(store: &dyn Store, shard: ShardId) -> Result<Option<Self>> {
        let row = store.get(&layout::table_prefix(shard, Table::RevisitProgress))?;
        Ok(row.map(|row| Self::decode(&row)).transpose()?)
    }

    pub fn decode(row: &[u8]) -> Result<Self, Damaged> {
        postcard::from_bytes(row).map_err(|_| Damaged)
    }

    pub fn save(&self, shard: ShardId, changes: &mut Changes) {
        let row = postcard::to_stdvec(self).expect("plain data always serialises");
        changes.put(&layout::table_prefix(shard, Table::RevisitProgress), &row);
    }

    /// Where every new shard goes on from in the revisit of this `id`, given where each old one stood.
    pub fn resharded(id: u32, old: &[Option<Self>]) -> Self {
        let fresh = Self::begin(id);
        let old = Vec::from_iter(old.iter().map(|own| own.as_ref().filter(|own| own.id == id).unwrap_or(&fresh)));
        let next = old.iter().filter_map(|own| own.next.clone()).min();
        let mut earlier = old.iter().map(|own| own.earlier.clone()).max_by_key(Vec::len).unwrap_or_default();
        earlier.push(old.iter().map(|own| own.next.clone()).collect());
        earlier.retain(|_| next.is_some());
        Self { id, visited: old.iter().map(|own| own.visited).sum(), next, earlier }
    }

    /// Up to `max` keys whose turn it is, and the place after them.
    pub(super) fn page(
        &self,
        store: &dyn Store,
        shard: ShardId,
        prefix: &[u8],
        max: usize,
    ) -> Result<(Vec<Vec<u8>>, Place)> {
        let Some(first) = &self.next else { return Ok((Vec::new(), None)) };
        let inspect::Outdated { mut keys, next } =
            inspect::outdated_keys(store, shard, prefix.max(first), u32::MAX, max)?;
        let is_ahead_of = |key: &[u8], places: &[Place]| {
            places[ShardId::of(key, places.len() as u16).index()].as_deref().is_some_and(|next| key >= next)
        };
        keys.retain(|key| key.starts_with(prefix) && self.earlier.iter().all(|places| is_ahead_of(key, places)));
        Ok((keys, next.filter(|next| next.starts_with(prefix))))
    }

    pub(super) fn move_to(&mut self, next: Place) {
        self.earlier.retain(|_| next.is_some());
        self.next = next;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::wire::unhex;

    #[test]
    fn format_3_is_pinned() {
        let progress = RevisitProgress { id: 7, visited: 2, next: Some(b"k".into()), earlier: vec![vec![None]] };
        let mut rows = Changes::default();
        progress.save(ShardId(2), &mut rows);
        assert_eq!(Vec::from_iter(rows.iter()), [(&[0, 2, 14][..], Some(&unhex("07 02 01016b 010100")[..]))]);
    }
}
