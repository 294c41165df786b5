//! Sends each decoded record to its key's shard.

use std::sync::Arc;

use anyhow::Result;

use super::handover::Handover;
use super::hot_keys::HotKeys;
use crate::format::Decoded;
use crate::job::Plan;
use crate::join::RowDirectory;
use crate::model::{Batch, Extras, Item, LATE, Outputs, PartitionId, Record, ShardId, Timestamp};
use crate::shard::{Settings, unchanged};
use crate::state::KeyedState;

/// How many records an input has had, and the key of one of them.
#[derive(Clone, Debug, Default)]
pub struct Flow {
    pub records: u64,
    pub sample_key: Vec<u8>,
}

pub struct Router {
    plan: Arc<Plan>,
    settings: Settings,
    pub needs_directory: Vec<bool>,
    pub directory: KeyedState,
    pub round: Round,
    pub late: Outputs,
    pub flows: Vec<Flow>,
    pub handover: Handover,
    /// Other processes read the other partitions, so the job's watermark is not known here.
    pub relaying: bool,
}

/// The batches being filled.
#[derive(Default)]
pub struct Round {
    items: Vec<Vec<u8>>,
    pub steps: Vec<Timestamp>,
    pub bytes: usize,
    pub(super) hot_keys: HotKeys,
}

impl Round {
    #[inline]
    pub fn push(&mut self, item: &Item<'_>, watermark: Timestamp) {
        let shard = ShardId::of(item.key(), self.items.len() as u16);
        let items = &mut self.items[shard.index()];
        let before = items.len();
        item.encode(watermark, items);
        self.bytes += items.len() - before;
        self.hot_keys.note(item.key());
    }

    /// A batch per shard, or none if nothing has happened.
    pub fn take(&mut self) -> Vec<Batch> {
        if std::mem::take(&mut self.bytes) == 0 && self.steps.is_empty() {
            return Vec::new();
        }
        let steps: Arc<[Timestamp]> = self.steps.drain(..).collect();
        let batch = |items: &mut Vec<u8>| {
            let next = Vec::with_capacity(items.len() + items.len() / 4);
            Batch { items: std::mem::replace(items, next), steps: steps.clone() }
        };
        self.items.iter_mut().map(batch).collect()
    }
}

impl Router {
    pub fn new(plan: Arc<Plan>, directory: KeyedState) -> Self {
        Self {
            settings: Settings::of(&plan),
            needs_directory: plan.inputs.iter().map(|input| RowDirectory::is_needed(&plan, input)).collect(),
            directory,
            round: Round { items: vec![Vec::new(); plan.shards.into()], ..Round::default() },
            late: Outputs::default(),
            flows: vec![Flow::default(); plan.inputs.len()],
            handover: Handover::default(),
            relaying: false,
            plan,
        }
    }

    /// `watermark` is the job's, and `own` that of the record's partition, both before this record.
    #[inline]
    pub fn route(&mut self, decoded: &Decoded<'_>, watermark: Timestamp, own: Timestamp) -> Result<()> {
        let record = &decoded.record;
        let flow = &mut self.flows[record.input.index()];
        flow.records += 1;
        if flow.records.is_power_of_two() {
            record.key.clone_into(&mut flow.sample_key);
        }
        let partition = PartitionId { input: record.input, number: record.partition };
        let Some(reached) = self.handover.admits(record.key, partition, record.offset) else { return Ok(()) };
        if self.relaying {
            self.round.push(&Item::Record(*record), own);
            return Ok(());
        }
        let own = own.max(reached);
        if self.settings.is_late(record, watermark.max(own)) {
            if self.settings.emits_at(watermark.max(own)) {
                self.late.push(unchanged(LATE, record, &Extras::decode(record.extras)?));
            }
            return Ok(());
        }
        let mut send = |record: &Record<'_>| self.round.push(&Item::Record(*record), watermark);
        if self.needs_directory[record.input.index()] {
            return RowDirectory::route(&mut self.directory, &self.plan, record, decoded.keyed, &mut send);
        }
        send(record);
        Ok(())
    }

    /// Says whether more is due.
    pub fn tend_directory(&mut self, watermark: Timestamp, now: Timestamp) -> Result<bool> {
        Ok(self.needs_directory.contains(&true) && RowDirectory::tend(&mut self.directory, watermark, now)?)
    }
}
