//! Holds what a tenant's inputs and tables have fetched to the job's `memory`. librdkafka's own limits count bytes
//! before they are decompressed, and let each partition have a whole batch however large that is.

use std::time::Duration;

use anyhow::{Result, ensure};
use indicatif::HumanBytes;

use crate::job::Plan;
use crate::model::{Charge, MemoryAccount, MemoryUse};

const MEMORY_PER_PARTITION: usize = 256 << 10;
/// This few can only take a few fetches past the limit, so a small job is spared frequent counting.
const FEW_PARTITIONS: usize = 4;

pub struct Meter {
    /// How often the fetched bytes are counted.
    pub interval: Duration,
    memory_bytes: usize,
    partitions: Charge,
    fetched: Charge,
}

impl Meter {
    pub fn new(plan: &Plan, account: &MemoryAccount, partitions: usize) -> Result<Self> {
        let mut meter = Self {
            interval: Duration::from_millis(if partitions <= FEW_PARTITIONS { 400 } else { 40 }),
            memory_bytes: plan.memory_bytes,
            partitions: account.charge(MemoryUse::Partitions),
            fetched: account.charge(MemoryUse::Fetched),
        };
        meter.count_partitions(partitions).map(|()| meter)
    }

    pub fn count_partitions(&mut self, own: usize) -> Result<()> {
        let (all, max) = (self.partitions.set(own), self.memory_bytes / MEMORY_PER_PARTITION);
        ensure!(
            all <= max,
            "the job's inputs and tables have {all} partitions, and its `memory` of {} allows {max}; read fewer, or \
             raise `memory`, for which the operator may have to raise your quota",
            HumanBytes(self.memory_bytes as u64)
        );
        Ok(())
    }

    pub fn count_fetched(&mut self, own: usize) -> Result<()> {
        ensure!(
            self.fetched.set(own) <= self.memory_bytes,
            "the batches that the job's inputs and tables have fetched take more than its `memory` of {} once they \
             are decompressed; have their producers write smaller batches, read fewer partitions, or raise `memory`, \
             for which the operator may have to raise your quota",
            HumanBytes(self.memory_bytes as u64)
        );
        Ok(())
    }
}
