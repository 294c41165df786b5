//! Two shards that get the same batches, one for each version. Neither publishes anything.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use rustix::time::{ClockId, clock_gettime};

use super::matcher::{Emitted, Work};
use super::report::FailureExample;
use crate::deploy::{Version, rule_around};
use crate::job::{OnError, Plan};
use crate::model::wire::Cursor;
use crate::model::{Batch, DEAD_LETTER, DeadLetter, Item, Record, Row, ShardId, Timer, Timestamp};
use crate::plugin::Instance;
use crate::shard::{Call, CallResult, Rule, Settings, Shard, Slice};
use crate::state::{KeyExport, Store};

/// The versions take turns of at most this size, so that few rows wait to be compared.
const TURN_STEPS: usize = 4096;
const TURN_BYTES: usize = 2 << 20;

/// A version's rule, which notes each row with the key that emitted it.
pub(super) struct ComparedRule {
    rule: Box<dyn Rule>,
    rows: Vec<Emitted>,
}

impl ComparedRule {
    pub fn new(plan: &Plan, version: &Version) -> Result<Self> {
        // Starting an interpreter is not part of any call's cost.
        let mut instance = version.instance();
        instance.as_mut().map(Instance::warm).transpose()?;
        Ok(Self { rule: rule_around(plan, instance), rows: Vec::new() })
    }

    fn note_rows(&mut self, call: &Call<'_>) {
        self.rows.extend(call.rows().map(|row| Emitted::new(call.key(), row)));
    }
}

impl Rule for ComparedRule {
    fn on_record(&mut self, call: &mut Call<'_>, record: &Record<'_>) -> CallResult {
        self.rule.on_record(call, record).map(|()| self.note_rows(call))
    }

    fn on_timer(&mut self, call: &mut Call<'_>, timer: &Timer) -> CallResult {
        self.rule.on_timer(call, timer).map(|()| self.note_rows(call))
    }

    fn on_continue(&mut self, call: &mut Call<'_>) -> CallResult {
        self.rule.on_continue(call).map(|()| self.note_rows(call))
    }

    fn state_version(&self) -> u32 {
        self.rule.state_version()
    }

    fn migrate(&mut self, call: &mut Call<'_>, stored: u32) -> CallResult {
        self.rule.migrate(call, stored).map(|()| self.note_rows(call))
    }
}

pub(super) struct ShardPair {
    sides: [(Shard, Arc<dyn Store>); 2],
    inputs: Vec<String>,
    /// A bit for each input that the new version does not have.
    removed: u128,
    cache_bytes: usize,
}

/// The old and the new version's work in one turn each, and whether both have finished.
pub(super) struct Turn {
    pub works: [Work; 2],
    pub finished: bool,
}

impl ShardPair {
    pub fn new(plans: [&Plan; 2], id: ShardId, [old, new]: [Arc<dyn Store>; 2], cache_bytes: usize) -> Result<Self> {
        let side = |plan, store: Arc<dyn Store>| {
            let settings = Settings { on_error: OnError::DeadLetter, ..Settings::of(plan) };
            Shard::recover(id, store.clone(), settings).map(|shard| (shard, store))
        };
        let removed = Settings::of(plans[1]).removed_inputs;
        Ok(Self {
            sides: [side(plans[0], old)?, side(plans[1], new)?],
            inputs: plans[1].input_names(),
            removed,
            cache_bytes,
        })
    }

    /// Starts a key from a copy, unless either version has already made something of it.
    pub fn adopt(&mut self, key: &[u8], export: &KeyExport) -> Result<()> {
        for (shard, _) in &mut self.sides {
            shard.state().open(key, 0)?;
            let existed = shard.state().existed();
            shard.state().close()?;
            if existed {
                return Ok(());
            }
        }
        self.sides.iter_mut().try_for_each(|(shard, _)| shard.state().import(key, export))
    }

    pub fn push(&mut self, batch: Batch) -> Result<()> {
        let (mut items, mut all) = (Vec::new(), Cursor(&batch.items));
        while !all.is_empty() {
            match Item::decode(&mut all)? {
                (_, Item::Record(record)) if self.removed >> record.input.0 & 1 == 1 => {}
                (watermark, item) => item.encode(watermark, &mut items),
            }
        }
        self.push_to_new(Batch { items, steps: batch.steps.clone() });
        self.sides[0].0.push(batch);
        Ok(())
    }

    pub fn push_to_new(&mut self, batch: Batch) {
        self.sides[1].0.push(batch);
    }

    /// Roughly the memory that both versions' state would take in memory stores.
    pub fn state_bytes(&mut self) -> usize {
        const ROW_OVERHEAD_BYTES: u64 = 100;
        let totals = self.sides.iter_mut().map(|(shard, _)| shard.state().totals());
        totals.map(|all| 2 * all.bytes + (all.keys + all.timers) * ROW_OVERHEAD_BYTES).sum::<u64>() as usize
    }

    /// `give_up` is asked after every call, and ends the turn.
    pub fn take_turns(
        &mut self,
        [old, new]: &mut [ComparedRule; 2],
        now: Timestamp,
        give_up: &dyn Fn() -> bool,
    ) -> Result<Turn> {
        let (old, old_slice) = self.take_turn(0, old, now, give_up)?;
        let (new, new_slice) = self.take_turn(1, new, now, give_up)?;
        Ok(Turn { works: [old, new], finished: [old_slice, new_slice] == [Slice::Finished; 2] })
    }

    fn take_turn(
        &mut self,
        side: usize,
        rule: &mut ComparedRule,
        now: Timestamp,
        give_up: &dyn Fn() -> bool,
    ) -> Result<(Work, Slice)> {
        let ((shard, store), started, mut steps) = (&mut self.sides[side], cpu_time(), 0);
        let before = shard.pending_bytes();
        let slice = shard.run(rule, now, &mut |pending_bytes| {
            steps += 1;
            steps >= TURN_STEPS || pending_bytes > before + TURN_BYTES || give_up()
        })?;
        let (cpu, checkpoint) = (cpu_time().saturating_sub(started), shard.checkpoint());
        store.write(&[&checkpoint.changes], false)?;
        shard.state().written(checkpoint.epoch);
        if shard.state().memory() > self.cache_bytes {
            shard.state().shrink_to(self.cache_bytes / 2);
        }
        let calls = checkpoint.counters.records + checkpoint.counters.timers + checkpoint.counters.migrations;
        let cpu = if calls > 0 { cpu } else { Duration::ZERO };
        let mut work = Work { rows: std::mem::take(&mut rule.rows), failures: Vec::new(), calls, cpu };
        checkpoint.dead_letters.iter().try_for_each(|letter| note_failure(&mut work, letter, &self.inputs))?;
        Ok((work, slice))
    }
}

/// The row leaves the cause out: versions that fail on the same record agree, whatever their words.
fn note_failure(work: &mut Work, letter: &DeadLetter, inputs: &[String]) -> Result<()> {
    let mut row = letter.to_json(inputs)?;
    row.as_object_mut().map(|members| members.shift_remove("cause"));
    let key = row["key"].as_str().or(row["key_base64"].as_str()).unwrap_or_default();
    work.rows.push(Emitted::new(key.as_bytes(), Row::new(DEAD_LETTER, key.as_bytes(), row.to_string().as_bytes())));
    work.failures.push(FailureExample { key: key.to_owned(), cause: letter.cause.clone() });
    Ok(())
}

fn cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}
