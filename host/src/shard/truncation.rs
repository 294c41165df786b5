//! Takes a truncation to each of a shard's keys in turn. The shard's later records wait.
//!
//! Its place is not stored. After a recovery it begins again, and finds gone what it has removed.

use anyhow::Result;

use crate::model::{ShardId, Truncation};
use crate::state::{KeyedState, Store, inspect};

const PAGE: usize = 256;

pub(super) struct KeyWalk {
    pub truncation: Truncation,
    /// Last first.
    keys: Vec<Vec<u8>>,
    /// Where the stored keys go on, and the keys that were in memory at the start, sorted.
    next_page: Option<Vec<u8>>,
    cached: Vec<Vec<u8>>,
    /// Where the rule goes on within the last of `keys`.
    pub position: Vec<u8>,
}

impl KeyWalk {
    pub fn new(truncation: Truncation, state: &KeyedState) -> Self {
        let mut cached = Vec::from_iter(state.cached_keys().filter(|key| truncation.covers_key(key)).map(Vec::from));
        cached.sort_unstable();
        Self {
            keys: cached.iter().rev().cloned().collect(),
            next_page: Some(Vec::new()),
            cached,
            position: Vec::new(),
            truncation,
        }
    }

    /// The key whose turn it is.
    pub fn key(&mut self, store: &dyn Store, shard: ShardId) -> Result<Option<Vec<u8>>> {
        while self.keys.is_empty()
            && let Some(first) = self.next_page.take()
        {
            let inspect::Outdated { keys, next } = inspect::outdated_keys(store, shard, &first, u32::MAX, PAGE)?;
            let is_new = |key: &Vec<u8>| self.truncation.covers_key(key) && self.cached.binary_search(key).is_err();
            (self.keys, self.next_page) = (keys.into_iter().rev().filter(is_new).collect(), next);
        }
        Ok(self.keys.last().cloned())
    }

    /// Stays with the key if the rule has named a place to go on from.
    pub fn advance(&mut self, resume_at: Option<Vec<u8>>) {
        if resume_at.is_none() {
            self.keys.pop();
        }
        self.position = resume_at.unwrap_or_default();
    }
}
