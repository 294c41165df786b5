//! The timer index of a shard that only follows its changelog. No timer fires there, so nothing else would keep the
//! index from growing.

use anyhow::Result;

use super::layout::{self, Header, RowKey, Table};
use super::timer_index::{block_prefix, parse_block_id, read_block};
use super::{Changes, Direction, StageRows, Store, index_restored_rows};
use crate::model::wire::Damaged;
use crate::model::{ShardId, TimeDomain, Timestamp};

const BLOCKS_AT_ONCE: usize = 32;

fn armed(head_row: Option<&[u8]>) -> Result<[Option<Timestamp>; 2], Damaged> {
    head_row.map_or(Ok([None; 2]), |row| Ok(Header::decode(row)?.0.armed))
}

fn is_head(key: &[u8]) -> Result<bool, Damaged> {
    let staged = StageRows::split(key)?;
    Ok(RowKey::parse(staged.as_ref().map_or(key, |(_, own)| own))?.is_in(Table::Head))
}

/// The index rows for rows that are about to be written, without the wake-ups that the store has already.
pub fn index_followed_rows(rows: &Changes, store: &dyn Store) -> Result<Changes> {
    let (mut waiting, mut keys, mut rearmed) = (Changes::default(), Vec::new(), Changes::default());
    Changes::merge(&[rows], |key, row| {
        if is_head(key)? && armed(row)? != [None; 2] {
            waiting.set(&[key], row);
            keys.push(key.to_vec());
        }
        Ok::<_, Damaged>(())
    })?;
    for ((key, row), stored) in waiting.iter().zip(store.get_sorted(&keys)?) {
        if armed(row)? != armed(stored.as_deref())? {
            rearmed.set(&[key], row);
        }
    }
    Ok(index_restored_rows(&rearmed)?)
}

/// Deletes some of a stage's blocks that lie wholly at or before `passed`, and that no key expects any more.
/// Says whether there were any.
pub fn prune_index(store: &dyn Store, shard: ShardId, domain: TimeDomain, passed: Timestamp) -> Result<bool> {
    let (prefix, mut blocks, mut doomed) = (block_prefix(shard, domain), Vec::new(), Changes::default());
    store.scan(&prefix, &layout::past_prefix(&prefix), Direction::Ascending, &mut |key, block| {
        let id = parse_block_id(&key[prefix.len()..]);
        let last = id.and_then(|id| read_block(id, block, |_, _| ()));
        blocks.extend((!last.is_ok_and(|last| last > passed)).then(|| (id, key.to_vec(), block.to_vec())));
        blocks.len() < BLOCKS_AT_ONCE && id.is_ok_and(|(first, _)| first <= passed)
    })?;
    for (id, block_key, block) in blocks {
        let (mut wake_ups, mut is_expected) = (Vec::new(), false);
        read_block(id?, &block, |at, key| wake_ups.push((layout::row_key(shard, Table::Head, key), at)))?;
        wake_ups.sort_unstable();
        let (keys, times): (Vec<_>, Vec<_>) = wake_ups.into_iter().unzip();
        for (row, at) in store.get_sorted(&keys)?.into_iter().zip(times) {
            is_expected |= armed(row.as_deref())?[domain as usize] == Some(at);
        }
        if !is_expected {
            doomed.delete(&block_key);
        }
    }
    if !doomed.is_empty() {
        store.write(&[&doomed], false)?;
    }
    Ok(!doomed.is_empty())
}

#[cfg(test)]
mod tests {
    use super::super::MemoryStore;
    use super::*;

    const SHARD: ShardId = ShardId(1);

    /// Gives how many blocks it added.
    fn follow(store: &MemoryStore, rows: &[(&str, Option<i64>)]) -> usize {
        let mut changes = Changes::default();
        for (key, at) in rows {
            let mut row = Vec::new();
            Header { armed: [at.map(Timestamp), None], ..Header::default() }.encode(&mut row);
            changes.set(&[&layout::row_key(SHARD, Table::Head, key.as_bytes())], at.map(|_| &row[..]));
        }
        let index = index_followed_rows(&changes, store).unwrap();
        store.write(&[&changes, &index], false).unwrap();
        index.iter().count()
    }

    #[test]
    fn a_wake_up_is_indexed_once_and_goes_only_when_its_key_no_longer_expects_it() {
        let store = &MemoryStore::default();
        let prune = |passed| prune_index(store, SHARD, TimeDomain::EventTime, Timestamp(passed)).unwrap();
        assert_eq!(follow(store, &[("a", Some(5)), ("b", Some(7))]), 1);
        assert_eq!(follow(store, &[("a", Some(5)), ("young", Some(6)), ("young", None)]), 0);
        assert_eq!(follow(store, &[("a", Some(20))]), 1);
        assert!(!prune(30));
        follow(store, &[("b", None)]);
        assert_eq!([prune(6), prune(7), prune(30)], [false, true, false]);
    }
}
