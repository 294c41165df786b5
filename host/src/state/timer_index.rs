//! Which key to wake next. The index is local, and derived from the head rows' `armed` times.
//!
//! Each commit writes its new wake-ups as sorted blocks, so the store sees one row for hundreds of
//! timers. Nothing is ever taken out of a block: a wake-up that its key no longer expects is ignored.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use anyhow::Result;
use foldhash::quality::FixedState;

use super::calendar::{Calendar, IndexEntry, SmallKey};
use super::layout::{self, Header, RowKey, Table};
use super::{Changes, Direction, Epoch, StageRows, Store};
use crate::model::wire::{self, Cursor, Damaged};
use crate::model::{Millis, ShardId, TimeDomain, Timestamp};

const BLOCK_BYTES: usize = 8 * 1024;
/// An open block stays in memory until its last wake-up, so it must not reach far ahead.
const BLOCK_SPAN: Millis = Millis(60_000);
const BLOCKS_PER_LOAD: usize = 16;
const BLOCK_OVERHEAD: usize = 96;
const LOOK_AHEAD: usize = 64;
const LOOK_AHEAD_EVERY: usize = 16;

/// A block's first timestamp, and a hash of its content. Equal blocks can share a row, as one stands for both.
type BlockId = (Timestamp, u64);

pub(super) struct TimerIndex {
    prefix: [u8; 4],
    /// Added in this epoch.
    fresh: Calendar,
    /// From opened blocks.
    ready: Calendar,
    /// Opened blocks with their last timestamps; each is deleted once that has been taken.
    opened: Vec<(BlockId, Timestamp)>,
    /// Unopened blocks, with the epoch that writes them.
    blocks: BTreeMap<BlockId, (Vec<u8>, Epoch)>,
    block_bytes: usize,
    /// From here on the store may have blocks that memory lacks.
    unloaded_from: Option<BlockId>,
    /// No wake-up is earlier than this.
    floor: Timestamp,
    taken: usize,
}

impl TimerIndex {
    pub fn new(shard: ShardId, domain: TimeDomain) -> Self {
        Self {
            prefix: block_prefix(shard, domain),
            fresh: Calendar::default(),
            ready: Calendar::default(),
            opened: Vec::new(),
            blocks: BTreeMap::new(),
            block_bytes: 0,
            unloaded_from: Some((Timestamp::MIN, 0)),
            floor: Timestamp::MIN,
            taken: 0,
        }
    }

    pub fn add(&mut self, at: Timestamp, key: &[u8]) {
        self.floor = self.floor.min(at);
        self.fresh.push(IndexEntry(at, SmallKey::new(key)));
    }

    /// The time of the first wake-up, if it is at or before `limit`.
    #[inline]
    pub fn first_by(&mut self, limit: Timestamp, store: &dyn Store) -> Result<Option<Timestamp>> {
        if limit < self.floor { Ok(None) } else { self.find_first(limit, store) }
    }

    fn find_first(&mut self, limit: Timestamp, store: &dyn Store) -> Result<Option<Timestamp>> {
        loop {
            let in_calendars = self.fresh.first().into_iter().chain(self.ready.first()).min();
            let in_memory = self.blocks.first_key_value().map(|(id, _)| *id);
            let block = in_memory.into_iter().chain(self.unloaded_from).min();
            // On a tie the calendars go first, so a storm opens one block at a time.
            let Some(block) = block.filter(|(at, _)| in_calendars.is_none_or(|first| *at < first)) else {
                self.floor = in_calendars.unwrap_or(Timestamp::MAX);
                return Ok(in_calendars.filter(|first| *first <= limit));
            };
            if block.0 > limit {
                self.floor = block.0;
                return Ok(None);
            }
            if self.unloaded_from == Some(block) { self.load(block, store)? } else { self.open_first()? }
        }
    }

    fn is_fresh_first(&self) -> bool {
        self.fresh.first().is_some_and(|at| self.ready.first().is_none_or(|other| at < other))
    }

    /// Roughly the keys that are to be woken next.
    pub fn upcoming(&self) -> impl Iterator<Item = &[u8]> {
        let calendar = if self.is_fresh_first() { &self.fresh } else { &self.ready };
        calendar.upcoming().take(LOOK_AHEAD).map(|IndexEntry(_, key)| key.bytes())
    }

    pub fn is_time_to_look_ahead(&self) -> bool {
        self.taken.is_multiple_of(LOOK_AHEAD_EVERY)
    }

    /// Takes the wake-up that [`Self::first_by`] has just found.
    pub fn take_first(&mut self) -> Option<(Timestamp, SmallKey)> {
        self.taken += 1;
        if self.is_fresh_first() { self.fresh.pop() } else { self.ready.pop() }.map(|IndexEntry(at, key)| (at, key))
    }

    fn open_first(&mut self) -> Result<(), Damaged> {
        let Some((id, (block, _))) = self.blocks.pop_first() else { return Ok(()) };
        self.block_bytes -= block.len() + BLOCK_OVERHEAD;
        let last = read_block(id, &block, |at, key| self.ready.push(IndexEntry(at, SmallKey::new(key))))?;
        self.opened.push((id, last));
        Ok(())
    }

    fn load(&mut self, first: BlockId, store: &dyn Store) -> Result<()> {
        let mut found = Vec::new();
        let (lower, upper) = (block_key(self.prefix, first), layout::past_prefix(&self.prefix));
        store.scan(&lower, &upper, Direction::Ascending, &mut |key, block| {
            found.push((parse_block_id(&key[self.prefix.len()..]), block.to_vec()));
            found.len() <= BLOCKS_PER_LOAD
        })?;
        let next = if found.len() > BLOCKS_PER_LOAD { found.pop() } else { None };
        self.unloaded_from = next.map(|(id, _)| id).transpose()?;
        for (id, block) in found {
            self.hold(id?, block, Epoch::default());
        }
        Ok(())
    }

    fn hold(&mut self, id: BlockId, block: Vec<u8>, epoch: Epoch) {
        let (_, written_in) = self.blocks.entry(id).or_insert_with(|| {
            self.block_bytes += block.len() + BLOCK_OVERHEAD;
            (block, epoch)
        });
        *written_in = epoch.max(*written_in);
    }

    /// Adds this epoch's new blocks, and deletes those that are used up.
    pub fn collect(&mut self, epoch: Epoch, changes: &mut Changes) {
        let waiting = self.ready.first();
        for (id, _) in self.opened.extract_if(.., |(_, last)| waiting.is_none_or(|first| *last < first)) {
            changes.delete(&block_key(self.prefix, id));
        }
        for (id, block) in into_blocks(std::mem::take(&mut self.fresh)) {
            changes.put(&block_key(self.prefix, id), &block);
            // The row of an equal block that is open now belongs to this one, and must outlast that.
            self.opened.retain(|(open, _)| *open != id);
            self.hold(id, block, epoch);
        }
    }

    pub fn memory(&self) -> usize {
        self.block_bytes + (self.fresh.len() + self.ready.len()) * size_of::<IndexEntry>()
    }

    /// Forgets the latest blocks that the store has, until the rest fit in `budget` bytes.
    pub fn evict(&mut self, budget: usize, written: Epoch) {
        let mut evicted = Vec::new();
        for (id, (block, _)) in self.blocks.iter().rev().filter(|(_, (_, epoch))| *epoch <= written) {
            if self.block_bytes <= budget {
                break;
            }
            self.block_bytes -= block.len() + BLOCK_OVERHEAD;
            evicted.push(*id);
        }
        for id in evicted {
            self.blocks.remove(&id);
            self.unloaded_from = Some(self.unloaded_from.map_or(id, |from| from.min(id)));
        }
    }
}

pub(super) fn block_prefix(shard: ShardId, domain: TimeDomain) -> [u8; 4] {
    let [high, low, table] = layout::table_prefix(shard, Table::TimerIndex);
    [high, low, table, domain as u8]
}

fn block_key(prefix: [u8; 4], (first, number): BlockId) -> Vec<u8> {
    [&prefix[..], &wire::time_bytes(first), &number.to_be_bytes()].concat()
}

/// Visits a block's wake-ups, and gives the time of the last.
#[inline]
pub(super) fn read_block<'a>(
    (mut at, _): BlockId,
    block: &'a [u8],
    mut visit: impl FnMut(Timestamp, &'a [u8]),
) -> Result<Timestamp, Damaged> {
    let mut from = Cursor(block);
    while !from.is_empty() {
        at = at + Millis(from.small()?);
        visit(at, from.bytes()?);
    }
    Ok(at)
}

pub(super) fn parse_block_id(bytes: &[u8]) -> Result<BlockId, Damaged> {
    let mut from = Cursor(bytes);
    Ok((from.time()?, u64::from_be_bytes(from.array()?)))
}

/// A block is a run of (milliseconds since the previous wake-up, key).
fn into_blocks(calendar: Calendar) -> Vec<(BlockId, Vec<u8>)> {
    let mut blocks: Vec<(BlockId, Vec<u8>)> = Vec::new();
    let mut previous = Timestamp::MIN;
    for IndexEntry(at, key) in calendar.into_sorted() {
        let has_room = |(id, block): &(BlockId, Vec<u8>)| block.len() < BLOCK_BYTES && at.since(id.0) <= BLOCK_SPAN;
        if !blocks.last().is_some_and(has_room) {
            blocks.push(((at, 0), Vec::new()));
            previous = at;
        }
        let (_, block) = blocks.last_mut().expect("a block was just added");
        wire::put_number(block, at.since(previous).0 as u64);
        wire::put_bytes(block, key.bytes());
        previous = at;
    }
    blocks.iter_mut().for_each(|((_, digest), block)| *digest = FixedState::default().hash_one(&*block));
    blocks
}

/// The index rows for head rows that come from a changelog or a savepoint.
pub fn index_restored_rows(restored: &Changes) -> Result<Changes, Damaged> {
    let mut timer_index: BTreeMap<(&str, [u8; 4]), Calendar> = BTreeMap::new();
    for (key, row) in restored.iter() {
        let staged = StageRows::split(key)?;
        let (stage, key) = staged.as_ref().map_or(("", key), |(stage, own)| (stage.0, own));
        let key = RowKey::parse(key)?;
        let Some(row) = row.filter(|_| key.is_in(Table::Head)) else { continue };
        for (domain, armed) in TimeDomain::BOTH.into_iter().zip(Header::decode(row)?.0.armed) {
            if let Some(at) = armed {
                timer_index
                    .entry((stage, block_prefix(key.shard, domain)))
                    .or_default()
                    .push(IndexEntry(at, SmallKey::new(key.rest)));
            }
        }
    }
    let mut index = Changes::default();
    for ((stage, prefix), timer_index) in timer_index {
        into_blocks(timer_index)
            .iter()
            .for_each(|(id, block)| StageRows(stage).set(&block_key(prefix, *id), Some(block), &mut index));
    }
    Ok(index)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_1_is_pinned() {
        let mut calendar = Calendar::default();
        for (at, key) in [(7, b"b"), (5, b"a")] {
            calendar.push(IndexEntry(Timestamp(at), SmallKey::new(key)));
        }
        let [((first, _), block)] = &into_blocks(calendar)[..] else { panic!("one block is expected") };
        assert_eq!(*block, wire::unhex("00 0161 02 0162"));
        let key = block_key(block_prefix(ShardId(2), TimeDomain::ProcessingTime), (*first, 9));
        assert_eq!(key, wire::unhex("0002 80 01 8000000000000005 0000000000000009"));
    }

    #[test]
    fn a_block_outlasts_an_equal_one_that_was_open() {
        let (store, mut index) =
            (super::super::MemoryStore::default(), TimerIndex::new(ShardId(0), TimeDomain::EventTime));
        let commit = |index: &mut TimerIndex| {
            let mut changes = Changes::default();
            index.collect(Epoch::default(), &mut changes);
            store.write(&[&changes], false).unwrap();
        };
        let add_both = |index: &mut TimerIndex| [1, 2].map(|at| index.add(Timestamp(at), b"k"));
        add_both(&mut index);
        commit(&mut index);
        assert_eq!(index.first_by(Timestamp(1), &store).unwrap(), Some(Timestamp(1)));
        index.take_first();
        add_both(&mut index);
        commit(&mut index);
        // Uses up the first block, and leaves the second unopened.
        index.take_first();
        commit(&mut index);
        let mut recovered = TimerIndex::new(ShardId(0), TimeDomain::EventTime);
        assert_eq!(recovered.first_by(Timestamp::MAX, &store).unwrap(), Some(Timestamp(1)));
    }
}
