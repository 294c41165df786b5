//! Turns a savepoint into a job's state, for any number of shards.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::Savepoint;
use super::file::Blocks;
use crate::job::Plan;
use crate::model::wire::{Cursor, Damaged};
use crate::model::{Batch, Item, ShardId, Timestamp};
use crate::runtime::{Handover, Replacement, Rows, ShuffleProgress, SourceProgress};
use crate::shard::{Inbox, ShardProgress};
use crate::state::layout::{RowKey, Table};
use crate::state::{Changes, Totals};

/// A shard gives fewer sequence numbers a millisecond than this, so the clock stays ahead of them.
const SEQUENCES_PER_MILLISECOND: u64 = 4000;

impl Savepoint {
    /// The state for `plan`. `started_from` goes into its manifest, and `overrides` take the place of
    /// the savepoint's own control rows.
    pub fn replacement(
        self,
        plan: &Plan,
        started_from: Option<String>,
        overrides: Changes,
        now: Timestamp,
    ) -> Result<Replacement> {
        let mut manifest = self.manifest.clone();
        (manifest.shards, manifest.started_from) = (plan.shards, started_from);
        manifest.admit(plan).with_context(|| format!("cannot use the savepoint {}", self.name))?;
        let name = self.name.clone();
        let rows = move || {
            let mut last_rows = overrides.clone();
            manifest.save(&mut last_rows);
            let totals = vec![Totals::default(); manifest.shards.into()];
            let (progress, backlogs, handover) = Default::default();
            let (reading, places) = (self.reading.clone(), vec![None; self.manifest.shards.into()]);
            Ok(Box::new(Resharding {
                blocks: self.blocks()?,
                totals,
                progress,
                backlogs,
                places,
                reading,
                handover,
                now,
                last_rows: Some(last_rows),
            }) as Rows)
        };
        Ok(Replacement { name, rows: Box::new(rows) })
    }

    pub fn name(&self) -> &str {
        &self.name
    }
}

struct Resharding {
    blocks: Blocks,
    /// By new shard.
    totals: Vec<Totals>,
    /// By old shard, as are the backlogs.
    progress: Vec<ShardProgress>,
    backlogs: BTreeMap<ShardId, Vec<u8>>,
    /// All absent, unless a cluster ran the job.
    places: Vec<Option<ShuffleProgress>>,
    reading: SourceProgress,
    handover: Handover,
    now: Timestamp,
    last_rows: Option<Changes>,
}

impl Iterator for Resharding {
    type Item = Result<Changes>;

    fn next(&mut self) -> Option<Result<Changes>> {
        match self.blocks.next() {
            Some(block) => Some(block.and_then(|block| self.move_rows(&block))),
            None => self.last_rows.take().map(|rows| self.close(rows)),
        }
    }
}

impl Resharding {
    fn shard_of(&self, key: &[u8]) -> ShardId {
        ShardId::of(key, self.totals.len() as u16)
    }

    fn move_rows(&mut self, block: &Changes) -> Result<Changes> {
        let mut moved = Changes::default();
        for (stored_key, row) in block.iter().filter_map(|(key, row)| Some((key, row?))) {
            let key = RowKey::parse(stored_key)?;
            if key.shard == ShardId::CONTROL {
                if key.is_in(Table::Handover) {
                    self.handover = Handover::decode(row)?;
                } else if ![Table::Manifest, Table::Progress, Table::Term].into_iter().any(|table| key.is_in(table)) {
                    moved.put(stored_key, row);
                }
            } else if let Some(owner) = key.owner()? {
                let shard = self.shard_of(owner);
                self.totals[shard.index()].count_row(&key, row)?;
                moved.put(&key.moved_to(shard), row);
            } else if key.is_in(Table::ShuffleProgress) {
                *self.places.get_mut(key.shard.index()).ok_or(Damaged)? = Some(ShuffleProgress::decode(row)?);
            } else if key.is_in(Table::Backlog) {
                self.backlogs.entry(key.shard).or_default().extend_from_slice(row);
            } else {
                self.progress.push(ShardProgress::decode(row)?);
            }
        }
        Ok(moved)
    }

    /// Every new shard starts from the earliest old watermark, and works its way to the reader's.
    /// A cluster's shards may have been past that, where keys of the others must not follow yet.
    fn close(&mut self, mut rows: Changes) -> Result<Changes> {
        let (reading, handover) = std::mem::take(&mut self.handover).fold(self.reading.clone(), &self.places);
        reading.save(&mut rows);
        handover.save(&mut rows);
        let old: Vec<Inbox> = self.backlogs.values().map(|saved| Inbox::decode(saved)).collect::<Result<_, _>>()?;
        let batches = || old.iter().flat_map(|inbox| &inbox.batches);
        let watermarks = || self.progress.iter().map(|progress| progress.watermark);
        let mut steps: Vec<_> = batches().flat_map(|batch| batch.steps.iter().copied()).chain(watermarks()).collect();
        steps.iter_mut().for_each(|step| *step = reading.watermark.min(*step));
        steps.sort_unstable();
        steps.dedup();
        let steps: Arc<[Timestamp]> = steps.into();

        let mut items = Vec::new();
        for batch in batches() {
            let mut from = Cursor(&batch.items);
            while !from.is_empty() {
                items.push(Item::decode(&mut from)?);
            }
        }
        // A stable sort, which keeps each key's order.
        items.sort_by_key(|(watermark, _)| *watermark);
        let mut new = vec![Batch { items: Vec::new(), steps }; self.totals.len()];
        for (watermark, item) in items {
            item.encode(watermark.min(reading.watermark), &mut new[self.shard_of(item.key()).index()].items);
        }

        // Row versions must rise past those that the job gave after this savepoint was taken.
        let by_clock = self.now.0.unsigned_abs() * SEQUENCES_PER_MILLISECOND;
        let sequence = self.progress.iter().map(|progress| progress.sequence).fold(by_clock, u64::max);
        // A shard whose time never moved has no row, though it may have a backlog.
        let earliest = watermarks().min().filter(|_| self.progress.len() >= self.places.len());
        let watermark = earliest.unwrap_or(Timestamp::MIN).min(reading.watermark);
        for ((shard, batch), totals) in (0..).map(ShardId).zip(new).zip(&self.totals) {
            ShardProgress { watermark, sequence, totals: totals.clone() }.save(shard, &mut rows);
            let mut inbox = Inbox::default();
            inbox.batches.extend((!old.is_empty()).then_some(batch));
            inbox.save(shard, &mut rows);
        }
        Ok(rows)
    }
}
