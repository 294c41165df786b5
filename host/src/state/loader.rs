//! Brings keys from the store into the cache: those about to be opened in one read, and all of them if they fit.

use anyhow::Result;

use super::layout::{self, Header, Table};
use super::{CleanCache, Direction, KeyedState, inline};
use crate::model::wire::Damaged;

/// Each read of the store brings this many more keys along, so that a start waits for none of them.
const PRELOAD_KEYS: usize = 2048;

#[derive(Default)]
pub(super) struct Loader {
    misses: u64,
    /// The memory within which preloading stays.
    room: usize,
    /// The key at which preloading goes on, unless it has been through all.
    next: Option<Vec<u8>>,
}

impl Loader {
    pub fn note_eviction(&mut self) {
        self.next.get_or_insert_default();
    }
}

fn checked(row: &[u8]) -> Result<&[u8], Damaged> {
    inline::check(Header::decode(row)?.1).map(|()| row)
}

impl KeyedState {
    /// Lets keys be loaded before they are needed, if all of them fit in this much memory.
    pub fn preload_within(&mut self, room: usize) {
        (self.loader.room, self.loader.next) = (room, Some(Vec::new()));
    }

    /// Leaves the cache empty, so nothing more may be done with this state.
    pub fn take_clean_cache(&mut self) -> CleanCache {
        std::mem::take(&mut self.cache).into_clean(self.written)
    }

    /// Before any key is opened. Nobody else may have changed the shard's rows since the cache was taken.
    pub fn start_with(&mut self, CleanCache(cache): CleanCache) {
        self.cache = cache;
    }

    /// How many keys had to be asked of the store since this was last called.
    pub fn take_cache_misses(&mut self) -> u64 {
        std::mem::take(&mut self.loader.misses)
    }

    /// While the cache holds every key, a new one needs no look-up.
    #[inline]
    pub(super) fn lacks_keys(&self) -> bool {
        self.cache.rows() < self.totals().keys
    }

    /// Says which keys are about to be opened.
    #[inline]
    pub fn expect<'a>(&mut self, keys: impl Iterator<Item = &'a [u8]> + Clone) -> Result<()> {
        self.cache.warm(keys.clone());
        if self.lacks_keys() { self.load(keys.collect()) } else { Ok(()) }
    }

    /// Afterwards the cache knows each of the keys, or holds every key that there is.
    pub(super) fn load(&mut self, mut keys: Vec<&[u8]>) -> Result<()> {
        keys.retain(|key| !self.cache.knows(key));
        if keys.is_empty() {
            return Ok(());
        }
        keys.sort_unstable();
        keys.dedup();
        self.loader.misses += keys.len() as u64;
        let row_keys = Vec::from_iter(keys.iter().map(|key| layout::row_key(self.shard, Table::Head, key)));
        for (key, row) in keys.iter().zip(self.store.get_sorted(&row_keys)?) {
            self.cache.load(key, row.as_deref().map_or(Ok(&[][..]), checked)?, self.written);
        }
        self.preload()
    }

    fn preload(&mut self) -> Result<()> {
        let per_key = self.cache.memory() as u64 / self.cache.rows().max(1);
        let needed = self.memory() as u64 + per_key * self.totals().keys.saturating_sub(self.cache.rows());
        let may_go_on =
            self.lacks_keys() && (needed <= self.loader.room as u64 || self.cache.rows() == 0 && self.loader.room > 0);
        let Some(first) = self.loader.next.take_if(|_| may_go_on) else { return Ok(()) };
        let (prefix, end) = layout::table_range(self.shard, Table::Head);
        let (mut count, mut outcome) = (0, Ok(()));
        self.store.scan(&[&prefix, &first[..]].concat(), &end, Direction::Ascending, &mut |key, row| {
            let key = &key[prefix.len()..];
            count += 1;
            let stops = count > PRELOAD_KEYS || self.cache.memory() > self.loader.room;
            if stops {
                self.loader.next = Some(key.to_vec());
            } else if !self.cache.knows(key) {
                outcome = checked(row).map(|row| self.cache.load(key, row, self.written));
            }
            !stops && outcome.is_ok()
        })?;
        Ok(outcome?)
    }
}
