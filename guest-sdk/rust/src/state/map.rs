//! State that is many entries per key. No operation costs more than the entries that it touches.

use std::marker::PhantomData;
use std::ops::{Bound, RangeBounds};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{MapKey, Scan, State, decode};
use crate::error::parse;
use crate::{Context, Host, Result};

/// Most scans want only an entry or two, so pages start small and grow.
const FIRST_PAGE: u32 = 2;
const LARGEST_PAGE: u32 = 512;

/// One ordered map per key.
pub struct Map<K, V> {
    id: u32,
    content: PhantomData<fn() -> (K, V)>,
}

impl<K, V> Map<K, V> {
    pub(crate) fn new(id: u32) -> Self {
        Self { id, content: PhantomData }
    }
}

impl<K: MapKey, V: Serialize + DeserializeOwned> Map<K, V> {
    /// Reads one entry.
    #[track_caller]
    pub fn get(&self, ctx: &Context, key: &K) -> Result<Option<V>> {
        decode(self.get_bytes(ctx, key))
    }

    /// Whether there is an entry for `key`.
    pub fn contains(&self, ctx: &Context, key: &K) -> bool {
        self.get_bytes(ctx, key).is_some()
    }

    /// Adds or replaces one entry.
    #[track_caller]
    pub fn insert(&self, ctx: &Context, key: &K, value: &V) -> Result {
        ctx.with_json(value, |json| ctx.host().map_put(self.id, &key.encode(), json))
    }

    /// Reads one entry's stored bytes, for an encoding other than JSON.
    pub fn get_bytes(&self, ctx: &Context, key: &K) -> Option<Vec<u8>> {
        ctx.host().map_get(self.id, &key.encode())
    }

    /// Stores these bytes as they are.
    pub fn insert_bytes(&self, ctx: &Context, key: &K, value: &[u8]) {
        ctx.host().map_put(self.id, &key.encode(), value);
    }

    /// Removes one entry, if it is there.
    pub fn remove(&self, ctx: &Context, key: &K) {
        ctx.host().map_remove(self.id, &key.encode());
    }

    /// Removes every entry.
    pub fn clear(&self, ctx: &Context) {
        ctx.host().clear(self.id);
    }

    /// Whether there is no entry.
    pub fn is_empty(&self, ctx: &Context) -> bool {
        self.iter(ctx).next().is_none()
    }

    /// Every entry, from the lowest key.
    pub fn iter<'c>(&self, ctx: &'c Context) -> Entries<'c, K, V> {
        self.range(ctx, ..)
    }

    /// The entries whose keys are in `range`, from the lowest.
    pub fn range<'c>(&self, ctx: &'c Context, range: impl RangeBounds<K>) -> Entries<'c, K, V> {
        self.scan(ctx.host(), range, false)
    }

    /// The entries whose keys are in `range`, from the highest.
    pub fn range_rev<'c>(&self, ctx: &'c Context, range: impl RangeBounds<K>) -> Entries<'c, K, V> {
        self.scan(ctx.host(), range, true)
    }

    fn scan<'c>(&self, host: &'c Host, range: impl RangeBounds<K>, descending: bool) -> Entries<'c, K, V> {
        let lower = match range.start_bound() {
            Bound::Included(key) => Some(key.encode().into_owned()),
            Bound::Excluded(key) => Some(just_above(&key.encode())),
            Bound::Unbounded => None,
        };
        let upper = match range.end_bound() {
            Bound::Included(key) => Some(just_above(&key.encode())),
            Bound::Excluded(key) => Some(key.encode().into_owned()),
            Bound::Unbounded => None,
        };
        let rest = Some(Scan { lower, upper, descending, limit: FIRST_PAGE });
        Entries { host, map: Self::new(self.id), page: Vec::new().into_iter(), rest }
    }
}

impl<K, V> State for Map<K, V> {
    fn id(&self) -> u32 {
        self.id
    }
}

/// The lowest key that is above `key`.
fn just_above(key: &[u8]) -> Vec<u8> {
    [key, &[0]].concat()
}

/// A map's entries, fetched a page at a time. Those already yielded may be changed or removed
/// meanwhile; a change further on may or may not be seen.
pub struct Entries<'c, K, V> {
    host: &'c Host,
    map: Map<K, V>,
    page: std::vec::IntoIter<(Vec<u8>, Vec<u8>)>,
    rest: Option<Scan>,
}

impl<K, V> Entries<'_, K, V> {
    fn fetch(&mut self, mut scan: Scan) {
        let (entries, more) = self.host.map_scan(self.map.id, &scan);
        if let Some((last, _)) = entries.last().filter(|_| more) {
            if scan.descending {
                scan.upper = Some(last.clone());
            } else {
                scan.lower = Some(just_above(last));
            }
            scan.limit = (scan.limit * 4).min(LARGEST_PAGE);
            self.rest = Some(scan);
        }
        self.page = entries.into_iter();
    }
}

impl<K: MapKey, V: DeserializeOwned> Iterator for Entries<'_, K, V> {
    type Item = Result<(K, V)>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.page.len() == 0 {
            let scan = self.rest.take()?;
            self.fetch(scan);
        }
        let (key, json) = self.page.next()?;
        Some(K::decode(&key).and_then(|key| Ok((key, parse(&json, "stored state")?))))
    }
}

/// One list per key.
pub struct List<T>(Map<u64, T>);

impl<T> List<T> {
    pub(crate) fn new(map: Map<u64, T>) -> Self {
        Self(map)
    }
}

impl<T: Serialize + DeserializeOwned> List<T> {
    /// Adds an item at the end.
    #[track_caller]
    pub fn push(&self, ctx: &Context, item: &T) -> Result {
        ctx.with_json(item, |json| ctx.host().map_append(self.0.id, json))
    }

    /// Removes and returns the oldest item.
    pub fn pop_front(&self, ctx: &Context) -> Result<Option<T>> {
        let Some((index, item)) = self.0.iter(ctx).next().transpose()? else {
            return Ok(None);
        };
        self.0.remove(ctx, &index);
        Ok(Some(item))
    }

    /// Every item, from the oldest.
    pub fn iter(&self, ctx: &Context) -> impl Iterator<Item = Result<T>> {
        self.0.iter(ctx).map(|entry| entry.map(|(_, item)| item))
    }

    /// Whether there is no item.
    pub fn is_empty(&self, ctx: &Context) -> bool {
        self.0.is_empty(ctx)
    }

    /// Removes every item.
    pub fn clear(&self, ctx: &Context) {
        self.0.clear(ctx);
    }
}

impl<T> State for List<T> {
    fn id(&self) -> u32 {
        self.0.id
    }
}
