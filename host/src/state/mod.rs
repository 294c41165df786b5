//! Keyed state: its byte layouts, the write-back cache, and the index of what is due when.

mod cache;
mod calendar;
mod changes;
#[cfg(test)]
mod counting;
mod entry_key;
mod inline;
pub mod inspect;
mod key_timers;
mod keyed;
pub mod layout;
pub mod legend;
mod loader;
mod memory;
mod ranges;
mod segments;
mod spill;
mod spills;
mod stage;
pub mod standby;
#[cfg(test)]
mod tests;
mod timer_index;
mod values;
mod whole_key;

use anyhow::Result;

pub use cache::CleanCache;
pub use changes::Changes;
#[cfg(test)]
pub use counting::CountingStore;
pub use key_timers::Due;
pub use keyed::{Epoch, KeyExport, KeyedState, Totals};
pub use memory::MemoryStore;
pub use stage::StageRows;
pub use timer_index::index_restored_rows;
pub use values::{Clocks, Expiry, SmallEntry};

/// Takes a key and its value, and says whether to go on.
pub type Visit<'a> = &'a mut dyn FnMut(&[u8], &[u8]) -> bool;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Ascending,
    Descending,
}

/// Ordered rows that only ever hold whole commits.
pub trait Store: Send + Sync {
    /// Fails if it cannot be opened, or has been found damaged.
    fn check(&self) -> Result<()> {
        Ok(())
    }

    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>>;

    /// The rows of ascending keys.
    fn get_sorted(&self, keys: &[Vec<u8>]) -> Result<Vec<Option<Vec<u8>>>> {
        keys.iter().map(|key| self.get(key)).collect()
    }

    /// Visits the rows with `lower` <= key < `upper`, as they stood when the scan began.
    fn scan(&self, lower: &[u8], upper: &[u8], direction: Direction, visit: Visit<'_>) -> Result<()>;

    /// Applies all the changes or none. With `sync` they survive a power cut.
    fn write(&self, changes: &[&Changes], sync: bool) -> Result<()>;

    /// Deletes every row, all at once.
    fn clear(&self) -> Result<()>;
}
