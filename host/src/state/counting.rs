//! A store for tests, which counts what it is asked.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use anyhow::Result;

use super::{Changes, Direction, MemoryStore, Store, Visit};

#[derive(Default)]
pub struct CountingStore {
    rows: MemoryStore,
    /// A scan is one request, and so is a read of many keys.
    pub requests: AtomicUsize,
    /// Also those that it lacks.
    pub rows_read: AtomicUsize,
}

impl Store for CountingStore {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        Ok(self.get_sorted(&[key.to_vec()])?.remove(0))
    }

    fn get_sorted(&self, keys: &[Vec<u8>]) -> Result<Vec<Option<Vec<u8>>>> {
        assert!(keys.is_sorted());
        self.requests.fetch_add(1, Relaxed);
        self.rows_read.fetch_add(keys.len(), Relaxed);
        self.rows.get_sorted(keys)
    }

    fn scan(&self, lower: &[u8], upper: &[u8], direction: Direction, visit: Visit<'_>) -> Result<()> {
        self.requests.fetch_add(1, Relaxed);
        self.rows.scan(lower, upper, direction, &mut |key, value| {
            self.rows_read.fetch_add(1, Relaxed);
            visit(key, value)
        })
    }

    fn write(&self, changes: &[&Changes], sync: bool) -> Result<()> {
        self.rows.write(changes, sync)
    }

    fn clear(&self) -> Result<()> {
        self.rows.clear()
    }
}
