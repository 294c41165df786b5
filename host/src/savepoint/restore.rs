//! Turns a savepoint into a job's state, for any number of shards.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;

use super::Savepoint;
use super::file::Blocks;
use crate::graph::{GENERATION_LEAP, is_materializer};
use crate::model::wire::{Cursor, Damaged};
use crate::model::{Batch, Item, Millis, ShardId, Timestamp};
use crate::runtime::{Handover, Manifest, Replacement, Rows, ShuffleProgress, SourceProgress};
use crate::shard::{Inbox, RevisitProgress, ShardProgress};
use crate::state::layout::{self, RowKey, Table};
use crate::state::{Changes, StageRows, Totals};

/// A shard gives fewer sequence numbers a millisecond than this, so the clock stays ahead of them.
const SEQUENCES_PER_MILLISECOND: u64 = 4000;

impl Savepoint {
    /// The state for so many `shards`, in the shape that it has. `started_from` goes into its manifest, and `overrides` take the place of
    /// the savepoint's own control rows.
    pub fn replacement(
        self,
        shards: u16,
        started_from: Option<String>,
        overrides: Changes,
        now: Timestamp,
    ) -> Replacement {
        let mut manifest = self.manifest.clone();
        (manifest.shards, manifest.started_from) = (shards, started_from);
        let name = self.name.clone();
        let rows = move || {
            let mut last_rows = overrides.clone();
            manifest.save(&mut last_rows);
            let (stages, handover) = Default::default();
            let (reading, places) = (self.reading.clone(), vec![None; self.manifest.shards.into()]);
            Ok(Box::new(Resharding {
                blocks: self.blocks()?,
                manifest: manifest.clone(),
                stages,
                places,
                reading,
                handover,
                now,
                last_rows: Some(last_rows),
            }) as Rows)
        };
        Replacement { name, rows: Box::new(rows) }
    }

    pub fn name(&self) -> &str {
        &self.name
    }
}

struct Resharding {
    blocks: Blocks,
    /// The new one.
    manifest: Manifest,
    stages: BTreeMap<String, StageShards>,
    /// All absent, unless a cluster ran the job.
    places: Vec<Option<ShuffleProgress>>,
    reading: SourceProgress,
    handover: Handover,
    now: Timestamp,
    last_rows: Option<Changes>,
}

struct StageShards {
    /// By new shard.
    totals: Vec<Totals>,
    /// By old shard, as are the backlogs.
    progress: Vec<ShardProgress>,
    backlogs: BTreeMap<ShardId, Vec<u8>>,
    revisits: BTreeMap<ShardId, RevisitProgress>,
    /// The reader's watermark, if this stage's is event time.
    read_to: Option<Timestamp>,
    /// The old shard whose rows are coming, and its watermark. Its progress comes before its keys.
    passed: Option<(ShardId, Timestamp)>,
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
    fn stage(&mut self, name: &str) -> &mut StageShards {
        if !self.stages.contains_key(name) {
            let totals = vec![Totals::default(); self.manifest.shards.into()];
            let (progress, backlogs, revisits, passed) = Default::default();
            let read_to = (!is_materializer(name)).then_some(self.reading.watermark);
            self.stages.insert(name.to_owned(), StageShards { totals, progress, backlogs, revisits, read_to, passed });
        }
        self.stages.get_mut(name).expect("it was just added")
    }

    fn move_rows(&mut self, block: &Changes) -> Result<Changes> {
        let mut moved = Changes::default();
        for (stored_key, row) in block.iter().filter_map(|(key, row)| Some((key, row?))) {
            let key = RowKey::parse(stored_key)?;
            if key.shard == ShardId::CONTROL {
                if key.is_in(Table::Handover) {
                    self.handover = Handover::decode(row)?;
                } else if ![Table::Manifest, Table::Progress, Table::Term, Table::ClusterOrder]
                    .into_iter()
                    .any(|table| key.is_in(table))
                {
                    moved.put(stored_key, row);
                }
            } else if key.is_in(Table::ShuffleProgress) {
                *self.places.get_mut(key.shard.index()).ok_or(Damaged)? = Some(ShuffleProgress::decode(row)?);
            } else if let Some((stage, own_key)) = StageRows::split(stored_key)? {
                // A removed stage may not have been deleted yet.
                if self.manifest.stored_stages().any(|(name, _)| name == stage.0) {
                    self.stage(stage.0).take(stage, &own_key, row, &mut moved)?;
                }
            } else if !key.is_in(Table::LinkProgress) {
                self.stage("").take(StageRows(""), stored_key, row, &mut moved)?;
            }
        }
        Ok(moved)
    }

    /// A cluster's shards may have been past the reader's watermark, where keys of the others must not follow yet.
    /// After a link they may even have been past rows that had not reached the others.
    fn close(&mut self, mut rows: Changes) -> Result<Changes> {
        let (reading, handover) = std::mem::take(&mut self.handover).fold(self.reading.clone(), &self.places);
        reading.save(&mut rows);
        handover.save(&mut rows);
        let stored = self.manifest.clone();
        for (name, _) in stored.stored_stages() {
            let (old_shards, was_cluster, now) = (self.places.len(), self.places.iter().any(Option::is_some), self.now);
            let stage = self.stage(name);
            // A shard whose time never moved has no row, though it may have a backlog.
            let earliest = stage.progress.iter().map(|progress| progress.watermark).min();
            let earliest = earliest.filter(|_| stage.progress.len() >= old_shards).unwrap_or(Timestamp::MIN);
            let ceiling = match name {
                _ if is_materializer(name) => {
                    first_generation(stage.progress.iter().map(|progress| progress.watermark))
                }
                _ if was_cluster && !stored.stages.is_empty() => earliest.min(reading.watermark),
                _ => reading.watermark,
            };
            let start = if is_materializer(name) { ceiling } else { earliest.min(ceiling) };
            let mut own = stage.close(start, ceiling, now)?;
            stage.carry_revisit(old_shards, &mut own);
            own.iter().for_each(|(key, value)| StageRows(name).set(key, value, &mut rows));
        }
        Ok(rows)
    }
}

/// Where a materializer's shards go on from, given where the old ones stood. A shard that has not run since the last
/// start is a leap behind the others, and the next leap must still pass every generation that they have left open.
fn first_generation(old: impl Iterator<Item = Timestamp> + Clone) -> Timestamp {
    const HALF_A_LEAP: Millis = Millis(GENERATION_LEAP.0 / 2);
    let (earliest, latest) = old.clone().min().zip(old.max()).unwrap_or((Timestamp::MIN, Timestamp::MIN));
    earliest.max(Timestamp(latest.0.saturating_sub(HALF_A_LEAP.0)))
}

impl StageShards {
    fn shard_of(&self, key: &[u8]) -> ShardId {
        ShardId::of(key, self.totals.len() as u16)
    }

    fn take(&mut self, stage: StageRows<'_>, key: &[u8], row: &[u8], moved: &mut Changes) -> Result<()> {
        let key = RowKey::parse(key)?;
        if let Some(owner) = key.owner()? {
            let shard = self.shard_of(owner);
            self.totals[shard.index()].count_row(&key, row)?;
            // Its new shard may start further back, where a timer that was set in the past would see time go backwards.
            let postponed = match self.passed.filter(|(old, _)| *old == key.shard && key.is_in(Table::Head)) {
                Some((_, watermark)) => layout::waking_no_earlier(row, watermark)?,
                None => None,
            };
            stage.set(&key.moved_to(shard), Some(postponed.as_deref().unwrap_or(row)), moved);
        } else if key.is_in(Table::Backlog) {
            self.backlogs.entry(key.shard).or_default().extend_from_slice(row);
        } else if key.is_in(Table::RevisitProgress) {
            self.revisits.insert(key.shard, RevisitProgress::decode(row)?);
        } else {
            let progress = ShardProgress::decode(row)?;
            self.passed = self.read_to.map(|read_to| (key.shard, read_to.min(progress.watermark)));
            self.progress.push(progress);
        }
        Ok(())
    }

    /// Some shards may still have the row of an earlier revisit than the others.
    fn carry_revisit(&self, old_shards: usize, rows: &mut Changes) {
        let Some(latest) = self.revisits.values().map(|own| own.id).max() else { return };
        let old = Vec::from_iter(ShardId::all(old_shards as u16).map(|shard| self.revisits.get(&shard).cloned()));
        let mut progress = RevisitProgress::resharded(latest, &old);
        for shard in ShardId::all(self.totals.len() as u16) {
            progress.save(shard, rows);
            progress.visited = 0;
        }
    }

    /// Every new shard starts from `watermark`, and works its way through the old ones' to the `ceiling` at most.
    fn close(&self, watermark: Timestamp, ceiling: Timestamp, now: Timestamp) -> Result<Changes> {
        let old: Vec<Inbox> = self.backlogs.values().map(|saved| Inbox::decode(saved)).collect::<Result<_, _>>()?;
        let steps = old.iter().flat_map(|inbox| &inbox.batches).flat_map(|batch| batch.steps.iter().copied());
        let steps = steps.chain(self.progress.iter().map(|progress| progress.watermark));
        let steps: Arc<[Timestamp]> = BTreeSet::from_iter(steps.map(|step| step.min(ceiling))).into_iter().collect();

        let mut items = Vec::new();
        for inbox in &old {
            let mut reached = Timestamp::MIN;
            for batch in &inbox.batches {
                let mut from = Cursor(&batch.items);
                while !from.is_empty() {
                    let (own, item) = Item::decode(&mut from)?;
                    reached = reached.max(own);
                    items.push((reached, item));
                }
            }
        }
        // A stable sort, which keeps each key's order.
        items.sort_by_key(|(watermark, _)| *watermark);
        let mut new = vec![Batch { items: Vec::new(), steps }; self.totals.len()];
        for (watermark, item) in items {
            let own = self.shard_of(item.key()).index();
            let to = if item.truncation().is_some() { &mut new[..] } else { &mut new[own..=own] };
            to.iter_mut().for_each(|batch| item.encode(watermark.min(ceiling), &mut batch.items));
        }

        // Row versions must rise past those that the job gave after this savepoint was taken.
        let by_clock = now.0.unsigned_abs() * SEQUENCES_PER_MILLISECOND;
        let sequence = self.progress.iter().map(|progress| progress.sequence).fold(by_clock, u64::max);
        let mut rows = Changes::default();
        for ((shard, batch), totals) in (0..).map(ShardId).zip(new).zip(&self.totals) {
            ShardProgress { watermark, sequence, totals: totals.clone() }.save(shard, &mut rows);
            let mut inbox = Inbox::default();
            inbox.batches.extend((!old.is_empty()).then_some(batch));
            inbox.save(shard, &mut rows);
        }
        Ok(rows)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_next_leap_passes_what_any_old_shard_has_left_open() {
        let (ahead, open) = (Timestamp(5) + GENERATION_LEAP, Millis(1000));
        assert_eq!(first_generation([ahead, ahead + open].into_iter()), ahead);
        let first = first_generation([Timestamp(5), ahead].into_iter());
        assert!(first < ahead && first + GENERATION_LEAP > ahead + open);
    }
}
