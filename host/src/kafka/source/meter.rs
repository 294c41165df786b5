//! Holds what a tenant's inputs and tables have fetched to the job's `memory`. librdkafka's own limits count bytes
//! before they are decompressed, and let each partition have a whole batch however large that is.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use indicatif::HumanBytes;

use crate::job::Plan;
use crate::model::{Charge, MemoryAccount, MemoryUse, Transient};

const MEMORY_PER_PARTITION: usize = 256 << 10;
/// This few can only take a few fetches past the limit, so a small job is spared frequent counting.
const FEW_PARTITIONS: usize = 4;

pub struct Meter {
    /// How often the fetched bytes are counted.
    pub interval: Duration,
    memory_bytes: usize,
    account: MemoryAccount,
    /// How many partitions may be fetching.
    at_once: usize,
    partitions: Charge,
    fetched: Charge,
}

impl Meter {
    pub fn new(plan: &Plan, account: &MemoryAccount, partitions: usize) -> Result<Self> {
        let mut meter = Self {
            interval: Duration::from_millis(if partitions <= FEW_PARTITIONS { 400 } else { 40 }),
            memory_bytes: plan.memory_bytes,
            account: account.clone(),
            at_once: account.ration().unwrap_or(partitions),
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

    /// Past the limit, the job recovers with fewer partitions fetching at once, for as long as there can be fewer.
    pub fn count_fetched(&mut self, own: usize) -> Result<()> {
        if self.fetched.set(own) <= self.memory_bytes {
            return Ok(());
        }
        let cause = format!(
            "the batches that the job's inputs and tables have fetched take more than its `memory` of {} once they are \
             decompressed",
            HumanBytes(self.memory_bytes as u64)
        );
        let fix = "have their producers write smaller batches, or raise `memory`, for which the operator may have to \
                   raise your quota";
        ensure!(self.at_once > 1, "{cause}; {fix}");
        let fewer = self.at_once.div_ceil(4);
        self.account.set_ration(fewer);
        bail!(Transient(format!("{cause}, so partitions now take turns, {fewer} at a time; to read faster, {fix}")))
    }
}
