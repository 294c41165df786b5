//! What a job's inputs and tables hold together, however many clients and stages they are spread over.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

#[derive(Clone, Copy, Debug)]
pub enum MemoryUse {
    /// How many are being read.
    Partitions,
    /// Bytes of records that have been fetched and decompressed, and not yet read.
    Fetched,
    Tables,
}

#[derive(Clone, Debug, Default)]
pub struct MemoryAccount {
    sums: Arc<[AtomicUsize; 3]>,
    /// How many of a source's partitions may fetch at once, where not all of them fit. It outlasts a recovery.
    ration: Arc<Mutex<Option<usize>>>,
}

/// One holder's part of a sum. It is given back when this is dropped.
pub struct Charge {
    account: MemoryAccount,
    kind: MemoryUse,
    amount: usize,
}

impl MemoryAccount {
    pub fn charge(&self, kind: MemoryUse) -> Charge {
        Charge { account: self.clone(), kind, amount: 0 }
    }

    pub fn ration(&self) -> Option<usize> {
        *self.ration.lock()
    }

    pub fn set_ration(&self, partitions: usize) {
        *self.ration.lock() = Some(partitions);
    }
}

impl Charge {
    /// Gives the sum over all holders.
    pub fn set(&mut self, amount: usize) -> usize {
        let change = amount.wrapping_sub(std::mem::replace(&mut self.amount, amount));
        self.account.sums[self.kind as usize].fetch_add(change, Relaxed).wrapping_add(change)
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.set(0);
    }
}
