//! One stage's part of a job's store. A stage's shards see the layout that a job of one stage has.

use std::sync::Arc;

use anyhow::Result;

use super::layout::{self, RowKey, STORE_END, Table};
use super::{Changes, Direction, Store, Visit};
use crate::model::ShardId;
use crate::model::wire::Damaged;

/// Where a stage's rows are. Those of the stage without a name are where they always were.
#[derive(Clone, Copy)]
pub struct StageRows<'a>(pub &'a str);

impl<'a> StageRows<'a> {
    /// The stage that a stored key belongs to, and the key as that stage knows it.
    pub fn split(stored: &'a [u8]) -> Result<Option<(Self, Vec<u8>)>, Damaged> {
        let key = RowKey::parse(stored)?;
        if !key.is_in(Table::Stage) && !key.is_in(Table::LocalStage) {
            return Ok(None);
        }
        let end = memchr::memchr(0, key.rest).ok_or(Damaged)?;
        Ok(Some((Self(layout::text(&key.rest[..end])?), [&stored[..2], &key.rest[end + 1..]].concat())))
    }

    fn with_key<T>(self, own: &[u8], work: impl FnOnce(&[&[u8]]) -> T) -> T {
        let (shard, rest) = own.split_at(2);
        let is_local = rest.first().is_some_and(|tag| *tag >= Table::TimerIndex as u8);
        let table = if is_local { Table::LocalStage } else { Table::Stage };
        if self.0.is_empty() { work(&[own]) } else { work(&[shard, &[table as u8], self.0.as_bytes(), &[0], rest]) }
    }

    pub fn key(self, own: &[u8]) -> Vec<u8> {
        self.with_key(own, |parts| parts.concat())
    }

    /// Adds one of the stage's rows to the job's changes.
    pub fn set(self, own: &[u8], value: Option<&[u8]>, all: &mut Changes) {
        self.with_key(own, |key| all.set(key, value));
    }

    pub fn wrap(self, own: Changes) -> Changes {
        if self.0.is_empty() {
            return own;
        }
        let (mut all, rows) = (Changes::default(), own.iter().len());
        all.reserve(rows, own.size() + rows * (self.0.len() + 2));
        own.iter().for_each(|(key, value)| self.set(key, value, &mut all));
        all
    }

    pub fn within(self, store: &Arc<dyn Store>, shards: u16) -> Arc<dyn Store> {
        if self.0.is_empty() {
            return store.clone();
        }
        Arc::new(StageStore { name: self.0.to_owned(), store: store.clone(), shards })
    }
}

struct StageStore {
    name: String,
    store: Arc<dyn Store>,
    shards: u16,
}

impl StageStore {
    /// Scans a range within one shard, whose rows are all local or all not. Says whether to go on.
    fn scan_part(&self, lower: &[u8], upper: &[u8], direction: Direction, visit: Visit<'_>) -> Result<bool> {
        let lower = StageRows(&self.name).key(lower);
        let head = 4 + self.name.len();
        let (upper, mut own, mut goes_on) = ([&lower[..head], &upper[2..]].concat(), lower[..2].to_vec(), true);
        self.store.scan(&lower, &upper, direction, &mut |key, value| {
            own.truncate(2);
            own.extend_from_slice(&key[head..]);
            goes_on = visit(&own, value);
            goes_on
        })?;
        Ok(goes_on)
    }
}

impl Store for StageStore {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.store.get(&StageRows(&self.name).key(key))
    }

    fn get_sorted(&self, keys: &[Vec<u8>]) -> Result<Vec<Option<Vec<u8>>>> {
        self.store.get_sorted(&Vec::from_iter(keys.iter().map(|key| StageRows(&self.name).key(key))))
    }

    /// A scan over several shards may see each at another commit.
    fn scan(&self, lower: &[u8], upper: &[u8], direction: Direction, visit: Visit<'_>) -> Result<()> {
        const LOCAL: u8 = Table::TimerIndex as u8;
        let one_shard = lower.first_chunk().filter(|shard| upper.starts_with(*shard)).copied();
        let every_shard = (0..self.shards).chain([ShardId::CONTROL.0]).map(u16::to_be_bytes);
        let shards: Vec<[u8; 2]> = one_shard.map_or_else(|| every_shard.collect(), |shard| vec![shard]);
        let parts =
            |[high, low]: [u8; 2]| [[0, LOCAL], [LOCAL, STORE_END[2]]].map(|tags| tags.map(|tag| [high, low, tag]));
        let mut parts: Vec<_> = shards.into_iter().flat_map(parts).collect();
        if direction == Direction::Descending {
            parts.reverse();
        }
        for [start, end] in &parts {
            let (lower, upper) = (lower.max(start), upper.min(end));
            if lower < upper && !self.scan_part(lower, upper, direction, visit)? {
                break;
            }
        }
        Ok(())
    }

    fn write(&self, changes: &[&Changes], sync: bool) -> Result<()> {
        let wrapped: Vec<_> = changes.iter().map(|own| StageRows(&self.name).wrap((*own).clone())).collect();
        self.store.write(&Vec::from_iter(&wrapped), sync)
    }

    fn clear(&self) -> Result<()> {
        anyhow::bail!("only a whole job's state is cleared, which is a fault in Mortise")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::wire::unhex;
    use crate::state::MemoryStore;

    #[test]
    fn format_2_is_pinned() {
        for (own, stored) in [("0002 01 6b", "0002 0b 6162 00 01 6b"), ("ffff 80 07", "ffff 84 6162 00 80 07")] {
            let (own, stored) = (unhex(own), unhex(stored));
            assert_eq!((StageRows("ab").key(&own), StageRows("").key(&own)), (stored.clone(), own.clone()));
            assert_eq!(StageRows::split(&stored).unwrap().map(|(stage, key)| (stage.0, key)), Some(("ab", own)));
        }
    }

    #[test]
    fn a_stage_sees_its_own_rows_in_order_and_no_others() {
        let whole: Arc<dyn Store> = Arc::new(MemoryStore::default());
        let keys = ["0000 01 61", "0000 80 61", "0001 00", "0001 01 62", "ffff 07"].map(unhex);
        for name in ["", "a", "ab"] {
            let mut rows = Changes::default();
            keys.iter().for_each(|key| rows.put(key, name.as_bytes()));
            StageRows(name).within(&whole, 2).write(&[&rows], false).unwrap();
        }
        let scan = |lower: &[u8], upper: &[u8], direction| {
            let mut found = Vec::new();
            let mut visit = |key: &[u8], value: &[u8]| {
                found.push(key.to_vec());
                value == b"a"
            };
            StageRows("a").within(&whole, 2).scan(lower, upper, direction, &mut visit).unwrap();
            found
        };
        assert_eq!(scan(&[], STORE_END, Direction::Ascending), keys);
        assert_eq!(scan(&keys[1], &keys[3], Direction::Descending), [keys[2].clone(), keys[1].clone()]);
    }
}
