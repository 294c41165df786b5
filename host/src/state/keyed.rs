//! One shard's state. A key is opened, its entries are read and changed, and it is closed.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::cache::{Cache, KeyHash, SlotId};
use super::inline::{self, Inline};
use super::layout::{self, Header, SpillHeader, Table, entry};
use super::loader::Loader;
use super::spill::Spill;
use super::spills::Spills;
use super::timer_index::TimerIndex;
use super::{Changes, Direction, Store, Visit};
use crate::model::wire::{self, Cursor};
use crate::model::{ShardId, TimeDomain};

/// The stretch between two commits, counted from the last recovery.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Epoch(u32);

impl Epoch {
    pub(super) fn halfway_to(self, later: Self) -> Self {
        Self(self.0 + (later.0 - self.0).div_ceil(2))
    }
}

/// What a commit spends on a spilled entry besides its bytes.
const ENTRY_OVERHEAD: usize = 48;

/// How much a shard holds. Kept exact as entries change, and stored with each commit.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Totals {
    pub keys: u64,
    pub timers: u64,
    /// Of keys and entries, before compression.
    pub bytes: u64,
    pub keys_by_state_version: BTreeMap<u32, u64>,
}

impl Totals {
    pub fn add(&mut self, other: &Self) {
        self.keys += other.keys;
        self.timers += other.timers;
        self.bytes += other.bytes;
        for (version, keys) in &other.keys_by_state_version {
            *self.keys_by_state_version.entry(*version).or_default() += keys;
        }
    }

    /// Adds a stage's totals to a job's. The keys and timers of a stage that the job only implies are not the user's.
    pub fn add_stage(&mut self, stage: &Self, is_rule: bool) {
        if is_rule { self.add(stage) } else { self.bytes += stage.bytes }
    }

    pub(super) fn count_key(&mut self, key: &[u8], state_version: u32, change: i64) {
        self.keys = self.keys.saturating_add_signed(change);
        self.bytes = self.bytes.saturating_add_signed(change * key.len() as i64);
        let keys = self.keys_by_state_version.entry(state_version).or_default();
        *keys = keys.saturating_add_signed(change);
        if *keys == 0 {
            self.keys_by_state_version.remove(&state_version);
        }
    }
}

/// A copy of all that one key owns.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct KeyExport {
    pub(super) header: Header,
    pub(super) entries: Vec<(Vec<u8>, Vec<u8>)>,
}

impl KeyExport {
    pub fn size(&self) -> usize {
        self.entries.iter().map(|(key, value)| key.len() + value.len()).sum()
    }
}

pub struct KeyedState {
    pub(super) shard: ShardId,
    pub(super) store: Arc<dyn Store>,
    pub(super) cache: Cache,
    spills: Spills,
    spill_changed_bytes: usize,
    pub(super) timer_index: [TimerIndex; 2],
    totals: Totals,
    epoch: Epoch,
    pub(super) written: Epoch,
    pub(super) loader: Loader,
    pub(super) open: OpenKey,
    /// Room to build an entry's key and its value in.
    pub(super) scratch: (Vec<u8>, Vec<u8>),
}

#[derive(Default)]
pub(super) struct OpenKey {
    pub key: Vec<u8>,
    hash: KeyHash,
    pub header: Header,
    /// The state version that the key had when it was opened, if it existed.
    found_version: Option<u32>,
    slot: Option<SlotId>,
    /// For a key that existed, its cached row. Otherwise `spare`.
    inline: Inline,
    /// Room to build a new key's entries in.
    spare: Vec<u8>,
    spill: Option<Box<Spill>>,
    pub changed: bool,
    /// Per domain: the timer queue's first entry may differ from what `header.armed` expects.
    pub rearm: [bool; 2],
    /// The keys and earlier values of the entries changed since [`KeyedState::begin`].
    undo: Vec<u8>,
    undo_header: Header,
}

impl OpenKey {
    /// The entries as stored, unless they have spilled.
    #[inline]
    pub fn inline_bytes(&self) -> Option<&[u8]> {
        self.spill.is_none().then(|| self.inline.bytes())
    }

    #[inline]
    pub fn entry(&mut self, store: &dyn Store, key: &[u8]) -> Result<Option<&[u8]>> {
        match &mut self.spill {
            Some(spill) => spill.get(store, key),
            None => Ok(self.inline.find(key).1),
        }
    }
}

impl KeyedState {
    pub fn new(shard: ShardId, store: Arc<dyn Store>, totals: Totals) -> Self {
        Self {
            shard,
            store,
            cache: Cache::default(),
            spills: Spills::default(),
            spill_changed_bytes: 0,
            timer_index: TimeDomain::BOTH.map(|domain| TimerIndex::new(shard, domain)),
            totals,
            epoch: Epoch(1),
            written: Epoch(0),
            loader: Loader::default(),
            open: OpenKey::default(),
            scratch: Default::default(),
        }
    }

    /// The keys in memory. The store has all the others.
    pub fn cached_keys(&self) -> impl Iterator<Item = &[u8]> {
        self.cache.keys()
    }

    pub fn totals(&self) -> &Totals {
        &self.totals
    }

    /// Makes `key` the current key, until [`Self::close`]. If it has no state, it gets `state_version`.
    pub fn open(&mut self, key: &[u8], state_version: u32) -> Result<()> {
        debug_assert!(self.open.slot.is_none(), "the last key was not closed");
        let hash = self.cache.hash(key);
        let mut slot = self.cache.find(hash, key);
        if slot.is_none() && self.lacks_keys() {
            self.load(vec![key])?;
            slot = self.cache.find(hash, key);
        }
        let open = &mut self.open;
        open.key.clear();
        open.key.extend_from_slice(key);
        open.undo.clear();
        (open.hash, open.slot, open.changed, open.rearm) = (hash, slot, false, [false; 2]);
        match slot.filter(|slot| self.cache.has_row(*slot)) {
            Some(slot) => {
                let buffer = self.cache.take(slot, self.epoch);
                let (header, entries) = Header::decode(&buffer[key.len()..])?;
                (open.found_version, open.header) = (Some(header.state_version), header);
                open.inline = Inline { start: buffer.len() - entries.len(), buffer };
            }
            None => {
                (open.found_version, open.header) = (None, Header { state_version, ..Header::default() });
                open.inline = Inline { start: 0, buffer: std::mem::take(&mut open.spare) };
            }
        }
        if let Some(SpillHeader { entries, .. }) = open.header.spilled {
            self.open.spill = Some(self.take_spill(entries));
        }
        Ok(())
    }

    /// Keeps the current key's changes.
    pub fn close(&mut self) -> Result<()> {
        if self.open.changed {
            self.rearm()?;
        }
        self.save_head();
        if let Some((mut spill, header)) = self.open.spill.take().zip(self.open.header.spilled.as_ref()) {
            spill.close(header.entries);
            self.spills.put_back(spill);
        }
        Ok(())
    }

    fn save_head(&mut self) {
        /// A row may keep this much unused room, and as much again as it uses.
        const SLACK_BYTES: usize = 64;
        let (open, header, now) = (&mut self.open, &mut self.scratch.1, self.epoch);
        let (mut inline, slot) = (std::mem::take(&mut open.inline), open.slot.take());
        let entries = open.header.spilled.as_ref().map_or(inline.bytes().len() as u64, |spilled| spilled.entries);
        let version = (entries > 0).then_some(open.header.state_version);
        header.clear();
        if version.is_some() && open.changed {
            open.header.encode(header);
        }
        if let Some(slot) = slot.filter(|_| open.found_version.is_some()) {
            if open.changed {
                inline.resize(open.key.len()..inline.start, header.len()).copy_from_slice(header);
                if inline.buffer.capacity() > 2 * inline.buffer.len() + SLACK_BYTES {
                    inline.buffer.shrink_to_fit();
                }
            }
            self.cache.put_back(slot, inline.buffer, open.changed, now);
        } else {
            let emptied = slot.map(|slot| (slot, self.cache.take(slot, now)));
            if version.is_some() {
                let slot = slot.unwrap_or_else(|| self.cache.add(open.hash, open.key.len(), now));
                self.cache.put_back(slot, [&open.key, &header[..], inline.bytes()].concat(), true, now);
            } else if let Some((slot, key)) = emptied {
                self.cache.put_back(slot, key, false, now);
            }
            inline.clear();
            open.spare = inline.buffer;
        }
        if version != open.found_version {
            version.inspect(|version| self.totals.count_key(&open.key, *version, 1));
            open.found_version.inspect(|version| self.totals.count_key(&open.key, *version, -1));
        }
    }

    fn take_spill(&mut self, entries: u64) -> Box<Spill> {
        let mut spill = self.spills.take(self.shard, &self.open.key);
        spill.open(entries, self.epoch);
        spill
    }

    /// Gives each of the current key's entries a row of its own.
    fn spill(&mut self) {
        let (mut spill, mut header) = (self.take_spill(0), SpillHeader::default());
        spill.know_all();
        for (key, value) in inline::entries(self.open.inline.bytes()) {
            spill.set(key, Some(value));
            header.entries += 1;
            header.bytes += (key.len() + value.len()) as u64;
        }
        self.spill_changed_bytes += header.bytes as usize;
        self.open.inline.clear();
        (self.open.spill, self.open.header.spilled) = (Some(spill), Some(header));
    }

    pub fn key(&self) -> &[u8] {
        &self.open.key
    }

    /// Whether the current key had any state or timer when it was opened.
    pub fn existed(&self) -> bool {
        self.open.found_version.is_some()
    }

    pub fn state_version(&self) -> u32 {
        self.open.header.state_version
    }

    pub fn set_state_version(&mut self, version: u32) {
        (self.open.header.state_version, self.open.changed) = (version, true);
    }

    /// Marks the point that [`Self::roll_back`] returns to.
    pub fn begin(&mut self) {
        self.open.undo.clear();
        self.open.undo_header.clone_from(&self.open.header);
    }

    pub fn roll_back(&mut self) -> Result<()> {
        let log = std::mem::take(&mut self.open.undo);
        let (mut from, mut earlier) = (Cursor(&log), Vec::new());
        while !from.is_empty() {
            earlier.push((from.bytes()?, from.optional()?));
        }
        for (key, value) in earlier.into_iter().rev() {
            self.set_entry(key, value)?;
        }
        let before = std::mem::take(&mut self.open.undo_header);
        self.open.header.state_version = before.state_version;
        if let Some(spilled) = &mut self.open.header.spilled {
            spilled.generations = before.spilled.map(|spilled| spilled.generations).unwrap_or_default();
        }
        self.begin();
        Ok(())
    }

    #[inline]
    pub(super) fn entry(&mut self, key: &[u8]) -> Result<Option<&[u8]>> {
        self.open.entry(&*self.store, key)
    }

    pub(super) fn set_entry(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<()> {
        self.swap_entry(key, value, |_| ())
    }

    /// Sets an entry, and gives what `read` makes of its old value, all in one search.
    pub(super) fn swap_entry<R>(
        &mut self,
        key: &[u8],
        value: Option<&[u8]>,
        read: impl FnOnce(Option<&[u8]>) -> R,
    ) -> Result<R> {
        let open = &mut self.open;
        let (place, old) = match &mut open.spill {
            Some(spill) => (0..0, spill.get(&*self.store, key)?),
            None => open.inline.find(key),
        };
        let found = read(old);
        if old == value {
            return Ok(found);
        }
        wire::put_bytes(&mut open.undo, key);
        wire::put_optional(&mut open.undo, old);
        let size = |value: Option<&[u8]>| value.map_or(0, |value| (key.len() + value.len()) as i64);
        let (entries, bytes) = (i64::from(value.is_some()) - i64::from(old.is_some()), size(value) - size(old));
        self.totals.bytes = self.totals.bytes.saturating_add_signed(bytes);
        if let Some(domain) = layout::timer_domain(key) {
            open.rearm[domain as usize] = true;
            self.totals.timers = self.totals.timers.saturating_add_signed(entries * i64::from(layout::is_timer(key)));
        }
        open.changed = true;
        if let (Some(spill), Some(header)) = (&mut open.spill, &mut open.header.spilled) {
            spill.set(key, value);
            header.entries = header.entries.saturating_add_signed(entries);
            header.bytes = header.bytes.saturating_add_signed(bytes);
            self.spill_changed_bytes += open.key.len() + key.len() + value.map_or(0, <[u8]>::len) + ENTRY_OVERHEAD;
        } else {
            open.inline.replace(place, key, value);
            if bytes > 0 && open.inline.is_too_large() {
                self.spill();
            }
        }
        Ok(found)
    }

    pub(super) fn scan_entries(
        &mut self,
        lower: &[u8],
        upper: &[u8],
        direction: Direction,
        visit: Visit<'_>,
    ) -> Result<()> {
        match &mut self.open.spill {
            Some(spill) => spill.scan(&*self.store, lower, upper, direction, visit)?,
            None => self.open.inline.scan(lower, upper, direction, visit),
        }
        Ok(())
    }

    /// Copies the current key, unless it holds more than `max_bytes`.
    pub fn export(&mut self, max_bytes: usize) -> Result<Option<KeyExport>> {
        let header = self.open.header.clone();
        if header.spilled.as_ref().is_some_and(|spilled| spilled.bytes > max_bytes as u64) {
            return Ok(None);
        }
        let mut entries = Vec::new();
        self.scan_entries(&[], entry::END, Direction::Ascending, &mut |key, value| {
            entries.push((key.to_vec(), value.to_vec()));
            true
        })?;
        Ok(Some(KeyExport { header, entries }))
    }

    /// Gives a key that has no state the contents of `export`.
    pub fn import(&mut self, key: &[u8], export: &KeyExport) -> Result<()> {
        self.open(key, export.header.state_version)?;
        self.open.header.chain = export.header.chain;
        if let Some(exported) = &export.header.spilled {
            self.spill();
            self.open.header.spilled.get_or_insert_default().generations.clone_from(&exported.generations);
        }
        for (key, value) in &export.entries {
            self.set_entry(key, Some(value))?;
        }
        self.close()
    }

    /// Roughly the size of the next commit's changes.
    pub fn changed_bytes(&self) -> usize {
        self.cache.changed_bytes() + self.spill_changed_bytes
    }

    /// Ends the epoch and gives its changes. Memory keeps them until [`Self::written`] is called.
    pub fn end_epoch(&mut self) -> (Epoch, Changes) {
        let (epoch, mut changes) = (self.epoch, Changes::default());
        self.cache.collect(epoch, &layout::table_prefix(self.shard, Table::Head), &mut changes);
        self.spills.collect(epoch, &mut changes);
        self.timer_index.iter_mut().for_each(|timer_index| timer_index.collect(epoch, &mut changes));
        self.spill_changed_bytes = 0;
        self.epoch = Epoch(epoch.0 + 1);
        (epoch, changes)
    }

    /// Notes that the store has every epoch up to `epoch`.
    pub fn written(&mut self, epoch: Epoch) {
        self.written = epoch;
        self.cache.written(epoch);
        self.spills.written(epoch);
    }

    pub fn memory(&self) -> usize {
        self.cache.memory() + self.spills.memory() + self.timer_index.iter().map(TimerIndex::memory).sum::<usize>()
    }

    /// Forgets what the store can give back, until about `target` bytes are left.
    pub fn shrink_to(&mut self, target: usize) {
        self.timer_index.iter_mut().for_each(|timer_index| timer_index.evict(target / 8, self.written));
        let left_for_spills = target.saturating_sub(self.memory() - self.spills.memory()).max(target / 4);
        self.spills.shrink_to(left_for_spills, self.written, self.epoch);
        if let Some(excess) = self.memory().checked_sub(target) {
            self.cache.evict(excess, self.written);
            self.loader.note_eviction();
        }
    }
}
