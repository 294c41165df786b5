//! A store for state that need not outlive the process: tests, shadows and diffs.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Included};

use anyhow::Result;
use parking_lot::RwLock;

use super::{Changes, Direction, Store, Visit};

#[derive(Default)]
pub struct MemoryStore(RwLock<BTreeMap<Vec<u8>, Vec<u8>>>);

impl Store for MemoryStore {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        Ok(self.0.read().get(key).cloned())
    }

    fn scan(&self, lower: &[u8], upper: &[u8], direction: Direction, visit: Visit<'_>) -> Result<()> {
        if lower < upper {
            let rows = self.0.read();
            let mut range = rows.range::<[u8], _>((Included(lower), Excluded(upper)));
            match direction {
                Direction::Ascending => range.all(|(key, value)| visit(key, value)),
                Direction::Descending => range.rev().all(|(key, value)| visit(key, value)),
            };
        }
        Ok(())
    }

    fn write(&self, changes: &[&Changes], _sync: bool) -> Result<()> {
        let mut rows = self.0.write();
        for (key, value) in changes.iter().flat_map(|changes| changes.iter()) {
            match value {
                Some(value) => rows.insert(key.to_vec(), value.to_vec()),
                None => rows.remove(key),
            };
        }
        Ok(())
    }

    fn clear(&self) -> Result<()> {
        self.0.write().clear();
        Ok(())
    }
}
