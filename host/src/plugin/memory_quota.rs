//! Memory that many guests draw on together.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use indicatif::HumanBytes;

use crate::model::Transient;

/// Running out of it is no record's fault, so the job waits instead of failing the call.
#[derive(Default)]
pub struct MemoryQuota {
    used: AtomicUsize,
    max: AtomicUsize,
}

impl MemoryQuota {
    pub fn set_max(&self, bytes: usize) {
        self.max.store(bytes, Relaxed);
    }

    pub fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    pub(super) fn take(&self, bytes: usize) -> Result<(), Transient> {
        let max = self.max.load(Relaxed);
        let taken = self.used.try_update(Relaxed, Relaxed, |used| used.checked_add(bytes).filter(|sum| *sum <= max));
        taken.map(drop).map_err(|_| {
            Transient(format!(
                "the tenant's plugins need more than its guest-memory quota of {}; make them use less, or ask the \
                 operator for more",
                HumanBytes(max as u64)
            ))
        })
    }

    pub(super) fn give_back(&self, bytes: usize) {
        self.used.fetch_sub(bytes, Relaxed);
    }
}
