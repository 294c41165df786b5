//! The sending end of an exchange: fills a batch for each shard.

use std::sync::Arc;

use super::hot_keys::HotKeys;
use crate::model::{Batch, Item, ShardId, Timestamp};
use crate::runtime::status::HotKey;

pub struct Partitioner {
    items: Vec<Vec<u8>>,
    bytes: usize,
    hot_keys: HotKeys,
}

impl Partitioner {
    pub fn new(shards: u16) -> Self {
        Self { items: vec![Vec::new(); shards.into()], bytes: 0, hot_keys: HotKeys::default() }
    }

    #[inline]
    pub fn shard_of(&self, key: &[u8]) -> ShardId {
        ShardId::of(key, self.items.len() as u16)
    }

    #[inline]
    pub fn push(&mut self, item: &Item<'_>, watermark: Timestamp) {
        let shard = self.shard_of(item.key());
        let items = &mut self.items[shard.index()];
        let before = items.len();
        item.encode(watermark, items);
        self.bytes += items.len() - before;
        self.hot_keys.note(item.key());
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn hot_keys(&self) -> Vec<HotKey> {
        self.hot_keys.heaviest()
    }

    /// A batch per shard, or none if there is neither an item nor a step of the watermark.
    pub fn take(&mut self, steps: Arc<[Timestamp]>) -> Vec<Batch> {
        if std::mem::take(&mut self.bytes) == 0 && steps.is_empty() {
            return Vec::new();
        }
        let batch = |items: &mut Vec<u8>| {
            let next = Vec::with_capacity(items.len() + items.len() / 4);
            Batch { items: std::mem::replace(items, next), steps: steps.clone() }
        };
        self.items.iter_mut().map(batch).collect()
    }
}
