//! A large key's entries: a row each in the store, and in memory the parts in use.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::sync::Arc;

use anyhow::Result;
use foldhash::fast::FixedState;
use hashbrown::HashSet;

use super::entry_key::EntryKey;
use super::layout::{self, entry, just_above};
use super::ranges::Ranges;
use super::segments::{History, Segments};
use super::{Changes, Direction, Epoch, Store, Visit};
use crate::model::ShardId;

const PAGE_ENTRIES: usize = 64;
const PAGE_BYTES: usize = 256 * 1024;
/// Learning where the next entry is costs several look-ups, and spares a run of appends all of theirs.
const MISSES_BEFORE_PROBE: u64 = 8;
/// A scan goes through about this many rows in the time of one look-up.
const ROWS_PER_LOOK_UP: u64 = 16;
const MAX_FINGERPRINTS: u64 = 16 * 1024;
const REMEMBERED_MISSES: usize = 8;
const LARGE_KEY_ENTRIES: u64 = 32;
/// What a tree spends on a deletion or a range.
const NODE_BYTES: usize = 96;

pub(super) struct Spill {
    pub key: Arc<[u8]>,
    /// The start of the key of each of this key's rows.
    prefix: Vec<u8>,
    entries: Segments,
    /// Where `entries` is complete. A queue's deleted head is thus skipped once, not on every scan.
    known: Ranges,
    /// Deletions that the store does not have yet.
    deleted: BTreeMap<EntryKey, Epoch>,
    /// What the store was found to lack since the key was opened. A rule mostly reads an entry before it writes it.
    absent: Vec<EntryKey>,
    /// Of at least every stored entry that memory lacks, so that a new entry needs no look-up.
    fingerprints: Option<HashSet<u32>>,
    misses: u64,
    now: Epoch,
    has_changes: bool,
    /// How many entries the key has, in memory or not.
    size: u64,
    is_large: bool,
}

/// Keys that share one only cost a look-up.
fn fingerprint(key: &[u8]) -> u32 {
    FixedState::default().hash_one(key) as u32
}

impl Spill {
    pub fn new(shard: ShardId, key: &[u8]) -> Self {
        let (entries, known, deleted, absent, fingerprints, misses, now, has_changes, size, is_large) =
            Default::default();
        let (key, prefix) = (key.into(), layout::spilled_prefix(shard, key));
        Self { key, prefix, entries, known, deleted, absent, fingerprints, misses, now, has_changes, size, is_large }
    }

    pub fn open(&mut self, size: u64, now: Epoch) {
        (self.size, self.is_large, self.now) = (size, size >= LARGE_KEY_ENTRIES, now);
    }

    pub fn close(&mut self, size: u64) {
        (self.size, self.is_large, self.absent) = (size, size >= LARGE_KEY_ENTRIES, Vec::new());
    }

    /// Declares that the store has nothing that memory lacks.
    pub fn know_all(&mut self) {
        self.known.insert(&[], entry::END);
        self.fingerprints = Some(HashSet::new());
    }

    pub fn memory(&self) -> usize {
        let nodes = self.deleted.len() + self.known.len() + 2;
        let fingerprints = self.fingerprints.as_ref().map_or(0, HashSet::allocation_size);
        size_of::<Self>() + 2 * self.key.len() + self.entries.memory() + nodes * NODE_BYTES + fingerprints
    }

    #[inline]
    pub fn get(&mut self, store: &dyn Store, key: &[u8]) -> Result<Option<&[u8]>> {
        let mut place = self.entries.find(key);
        if !place.is_taken() && self.known.end_from(key).is_none() {
            self.look_up(store, key)?;
            place = self.entries.find(key);
        }
        Ok(self.entries.get(place, self.now).map(|(value, _)| value))
    }

    fn look_up(&mut self, store: &dyn Store, key: &[u8]) -> Result<()> {
        let wanted = EntryKey::new(key);
        let is_new = self.fingerprints.as_ref().is_some_and(|stored| !stored.contains(&fingerprint(key)));
        if is_new || self.deleted.contains_key(&wanted) || self.absent.contains(&wanted) {
            return Ok(());
        }
        if let Some(value) = store.get(&self.row_key(key))? {
            self.hold_stored(key, &value);
            return Ok(());
        }
        self.absent.truncate(REMEMBERED_MISSES - 1);
        self.absent.insert(0, wanted);
        if self.is_large && self.fingerprints.is_none() { self.learn_from_miss(store, key) } else { Ok(()) }
    }

    fn learn_from_miss(&mut self, store: &dyn Store, key: &[u8]) -> Result<()> {
        self.misses += 1;
        if self.size <= MAX_FINGERPRINTS / 2 && self.misses > 2 * MISSES_BEFORE_PROBE + self.size / ROWS_PER_LOOK_UP {
            self.take_fingerprints(store)?;
        } else if self.misses >= MISSES_BEFORE_PROBE && self.misses.is_power_of_two() {
            // Ever more seldom, since it is of no use if the new entries are scattered.
            self.load_upwards(store, key, &just_above(key))?;
        }
        Ok(())
    }

    fn take_fingerprints(&mut self, store: &dyn Store) -> Result<()> {
        let mut stored = HashSet::new();
        store.scan(&self.prefix, &self.row_key(entry::END), Direction::Ascending, &mut |row_key, _| {
            stored.insert(fingerprint(&row_key[self.prefix.len()..]));
            true
        })?;
        (self.fingerprints, self.misses) = (Some(stored), 0);
        Ok(())
    }

    /// Changes an entry whose present value [`Self::get`] has brought into memory.
    pub fn set(&mut self, key: &[u8], value: Option<&[u8]>) {
        let (place, now) = (self.entries.find(key), self.now);
        let was_stored = self.entries.get(place, now).map(|(_, old)| old.changed != now || old.was_stored);
        self.has_changes = true;
        let Some(value) = value else {
            self.entries.remove(place);
            return self.deleted.extend((was_stored == Some(true)).then(|| (EntryKey::new(key), now)));
        };
        let was_stored = was_stored.unwrap_or_else(|| self.undo_deletion(key));
        self.entries.put(place, (key, value), History { changed: now, used: now, was_stored });
    }

    /// An earlier epoch's deletion stays, to hide the store's row if the new one goes too.
    fn undo_deletion(&mut self, key: &[u8]) -> bool {
        if self.deleted.is_empty() {
            return false;
        }
        let key = EntryKey::new(key);
        self.deleted.get(&key) == Some(&self.now) && self.deleted.remove(&key).is_some()
    }

    /// Keeps a row of the store, unless memory knows better.
    fn hold_stored(&mut self, key: &[u8], value: &[u8]) {
        let place = self.entries.find(key);
        if !place.is_taken() && !self.deleted.contains_key(&EntryKey::new(key)) {
            self.entries.put(
                place,
                (key, value),
                History { changed: Epoch::default(), used: self.now, was_stored: true },
            );
        }
    }

    fn row_key(&self, key: &[u8]) -> Vec<u8> {
        [&self.prefix, key].concat()
    }

    pub fn scan(
        &mut self,
        store: &dyn Store,
        lower: &[u8],
        upper: &[u8],
        direction: Direction,
        visit: Visit<'_>,
    ) -> Result<()> {
        let (mut lower, mut upper) = (Cow::from(lower), Cow::from(upper));
        while lower < upper {
            let part = match direction {
                Direction::Ascending => self.known.end_from(&lower).map(|end| (&*lower, end.min(&upper))),
                Direction::Descending => self.known.start_below(&upper).map(|start| (start.max(&lower), &*upper)),
            };
            let Some((start, end)) = part else {
                match direction {
                    Direction::Ascending => self.load_upwards(store, &lower, &upper)?,
                    Direction::Descending => self.load_downwards(store, &lower, &upper)?,
                }
                continue;
            };
            let goes_on = self.entries.scan((start, end), direction, self.now, visit);
            match direction {
                Direction::Ascending if goes_on && end < &*upper => lower = end.to_vec().into(),
                Direction::Descending if goes_on && start > &*lower => upper = start.to_vec().into(),
                _ => break,
            }
        }
        Ok(())
    }

    /// Makes a page of entries known from `lower` on. A large key reads on in that map or queue past `upper`, since a
    /// join's next scan reaches a little further than its last. Small keys are too many to keep more than was asked for.
    fn load_upwards(&mut self, store: &dyn Store, lower: &[u8], upper: &[u8]) -> Result<()> {
        let end = [layout::collection(lower), entry::END].concat();
        let upper = if self.is_large { upper.max(&end) } else { upper };
        let last = self.load_page(store, (lower, upper), Direction::Ascending)?;
        self.known.insert(lower, &last.map_or(upper.to_vec(), |last| just_above(&last)));
        Ok(())
    }

    fn load_downwards(&mut self, store: &dyn Store, lower: &[u8], upper: &[u8]) -> Result<()> {
        if self.is_large && upper < entry::END && self.known.end_from(upper).is_none() {
            self.load_upwards(store, upper, &just_above(upper))?;
        }
        let last = self.load_page(store, (lower, upper), Direction::Descending)?;
        self.known.insert(last.as_deref().unwrap_or(lower), upper);
        Ok(())
    }

    /// Gives the key at which it stopped, unless the range ended.
    fn load_page(
        &mut self,
        store: &dyn Store,
        (lower, upper): (&[u8], &[u8]),
        direction: Direction,
    ) -> Result<Option<Vec<u8>>> {
        let (mut count, mut bytes, mut stopped_at) = (0, 0, None);
        store.scan(&self.row_key(lower), &self.row_key(upper), direction, &mut |row_key, value| {
            let key = &row_key[self.prefix.len()..];
            self.hold_stored(key, value);
            (count, bytes) = (count + 1, bytes + value.len());
            stopped_at = (count >= PAGE_ENTRIES || bytes >= PAGE_BYTES).then(|| key.to_vec());
            stopped_at.is_none()
        })?;
        Ok(stopped_at)
    }

    /// Whether this epoch has changed it.
    pub fn has_changes(&self) -> bool {
        self.has_changes
    }

    /// Adds the changes of `epoch`, which ends here.
    pub fn collect(&mut self, epoch: Epoch, changes: &mut Changes) {
        if std::mem::take(&mut self.has_changes) {
            self.entries.changed_in(epoch).for_each(|(key, value)| changes.set(&[&self.prefix, key], Some(value)));
            for (key, _) in self.deleted.iter().filter(|(_, deleted_in)| **deleted_in == epoch) {
                changes.set(&[&self.prefix, key.bytes()], None);
            }
        }
    }

    pub fn has_deletions(&self) -> bool {
        !self.deleted.is_empty()
    }

    /// Notes that the store has every epoch up to `written`.
    pub fn written(&mut self, written: Epoch) {
        self.deleted.retain(|_, epoch| *epoch > written);
    }

    /// Forgets what the store can give back and was last used at or before `horizon`. The key still knows where each of
    /// its maps and queues begins and ends, since the store would find that only by skipping all that was deleted there.
    pub fn evict(&mut self, written: Epoch, horizon: Epoch) {
        // With no entries left to give, it gives up its fingerprints, and the next time its bounds.
        self.is_large &= !self.entries.is_empty() || self.fingerprints.take().is_some();
        let mut spans = Vec::<[EntryKey; 2]>::new();
        self.entries.retain(|key, history| {
            if history.changed > written || history.used > horizon {
                return true;
            }
            self.fingerprints.iter_mut().for_each(|stored| _ = stored.insert(fingerprint(key)));
            match spans.last_mut() {
                Some([_, last]) if layout::collection(last.bytes()) == layout::collection(key) => {
                    *last = EntryKey::new(key)
                }
                _ => spans.push([EntryKey::new(key), EntryKey::new(key)]),
            }
            false
        });
        // Those of deleted entries stay, until they are all taken afresh.
        self.fingerprints
            .take_if(|stored| stored.len() as u64 > MAX_FINGERPRINTS.min(2 * self.size + LARGE_KEY_ENTRIES));
        if !self.holds_nothing() {
            spans.iter().for_each(|[first, last]| self.known.remove(first.bytes(), &just_above(last.bytes())));
        }
    }

    /// What a large key knows of the store is worth keeping without any entry.
    pub fn holds_nothing(&self) -> bool {
        self.entries.is_empty() && self.deleted.is_empty() && !self.is_large
    }
}
