//! Where a job's shards get their batches.

use std::sync::Arc;

use anyhow::Result;

use super::control::Reading;
use super::edges;
use super::enricher::Enricher;
use super::handover::Handover;
use super::reader::{Reader, ReaderCheckpoint, Supply};
use super::router::Flow;
use super::status::{HotKey, TimeStatus};
use crate::job::Plan;
use crate::kafka::SourceOptions;
use crate::model::{Batch, DeadLetter, Log, Timestamp};
use crate::state::{Epoch, Store};

/// Each function does what the [`Reader`]'s of the same name does.
pub trait Intake {
    fn read_round(&mut self, most: usize, now: Timestamp) -> Result<(Vec<Batch>, Supply)>;
    fn retry(&mut self, letters: &[DeadLetter]) -> Result<Vec<Batch>>;
    fn pending_bytes(&self) -> usize;
    fn has_moved(&mut self) -> Result<bool>;
    fn checkpoint(&mut self) -> Result<ReaderCheckpoint>;
    fn committed(&mut self, epoch: Epoch, memory_bytes: usize);
    fn flows(&self) -> &[Flow];
    fn hot_keys(&self) -> Vec<HotKey>;
    fn time_status(&self) -> TimeStatus;

    /// Records have been read and not yet given out, so nothing may be committed.
    fn holds_round(&self) -> bool {
        false
    }

    /// Why a round is held, if a server is failing.
    fn outage(&self) -> Option<String> {
        None
    }
}

/// The job's own inputs, with their lookups.
pub struct Inputs {
    pub reader: Reader,
    enricher: Option<Enricher>,
}

impl Inputs {
    pub fn open(
        plan: &Arc<Plan>,
        reading: Reading,
        options: SourceOptions,
        store: &Arc<dyn Store>,
        log: &Log,
    ) -> Result<Self> {
        let source = edges::open_source(plan, &reading.positions().collect(), options, log)?;
        let handover = Handover::load(&**store)?.ahead_of(&reading);
        let mut reader = Reader::new(plan.clone(), reading, source, store.clone(), log.clone());
        reader.take_over(handover);
        Ok(Self { reader, enricher: Enricher::open(plan, log)? })
    }
}

impl Intake for Inputs {
    fn read_round(&mut self, most: usize, now: Timestamp) -> Result<(Vec<Batch>, Supply)> {
        match &mut self.enricher {
            None => self.reader.read_round(most, now),
            Some(enricher) => enricher.read_round(&mut self.reader, most, now),
        }
    }

    fn retry(&mut self, letters: &[DeadLetter]) -> Result<Vec<Batch>> {
        self.reader.retry(letters)
    }

    fn pending_bytes(&self) -> usize {
        self.reader.pending_bytes()
    }

    fn has_moved(&mut self) -> Result<bool> {
        self.reader.has_moved()
    }

    fn checkpoint(&mut self) -> Result<ReaderCheckpoint> {
        self.reader.checkpoint()
    }

    fn committed(&mut self, epoch: Epoch, memory_bytes: usize) {
        self.reader.committed(epoch, memory_bytes);
    }

    fn flows(&self) -> &[Flow] {
        self.reader.flows()
    }

    fn hot_keys(&self) -> Vec<HotKey> {
        self.reader.hot_keys()
    }

    fn time_status(&self) -> TimeStatus {
        self.reader.time_status()
    }

    fn holds_round(&self) -> bool {
        self.enricher.as_ref().is_some_and(Enricher::holds_round)
    }

    fn outage(&self) -> Option<String> {
        self.enricher.as_ref()?.outage()
    }
}
