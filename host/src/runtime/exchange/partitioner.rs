//! The sending end of an exchange: fills a batch for each shard.

use super::hot_keys::HotKeys;
use crate::join::DirectoryRule;
use crate::model::{Item, Record, ShardId, Timestamp};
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

    /// The encoded items of each shard.
    pub fn take(&mut self) -> Vec<Vec<u8>> {
        self.bytes = 0;
        self.items
            .iter_mut()
            .map(|items| std::mem::replace(items, Vec::with_capacity(items.len() + items.len() / 4)))
            .collect()
    }

    /// Adds a record for the row directory, under its row's id.
    pub fn push_to_directory(&mut self, record: &Record<'_>, keyed: bool, watermark: Timestamp) {
        let (key, id) = (&DirectoryRule::key_of(record), &DirectoryRule::destination(record, keyed));
        self.push(&Item::Record(Record { key, id, ..*record }), watermark);
    }
}
