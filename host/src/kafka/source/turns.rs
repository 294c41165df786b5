//! Where a batch of every partition would not fit a tenant's memory, the partitions take turns to fetch.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// From the first record. What is fetched and unread when a turn ends is fetched again.
const TURN_LASTS: Duration = Duration::from_secs(1);

/// How many turns are free.
#[derive(Clone)]
pub struct Turns(Arc<AtomicUsize>);

/// It is free again when this is dropped.
pub struct Turn {
    of: Turns,
    first_read: Option<Instant>,
}

impl Turns {
    pub fn new(at_once: usize) -> Self {
        Self(Arc::new(at_once.into()))
    }

    pub fn take(&self) -> Option<Turn> {
        let was_free = self.0.fetch_update(Relaxed, Relaxed, |free| free.checked_sub(1)).is_ok();
        was_free.then(|| Turn { of: self.clone(), first_read: None })
    }
}

impl Turn {
    /// Notes that a record has been read.
    pub fn is_over(&mut self) -> bool {
        self.first_read.get_or_insert_with(Instant::now).elapsed() > TURN_LASTS
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.of.0.fetch_add(1, Relaxed);
    }
}
