//! Puts the reader's and the shards' checkpoints together into one commit.

use std::time::Duration;

use anyhow::{Result, bail};

use super::dead_letters::DeadLetterStore;
use super::exchange::{LocalShards, ReaderCheckpoint};
use super::status::Status;
use crate::commit::Commit;
use crate::job::Plan;
use crate::model::{DEAD_LETTER, DeadLetter, LATE, Outputs, Payload, Row, Timestamp};
use crate::shard::{Counters, ShardCheckpoint};
use crate::state::{Changes, Epoch, Store, Totals};

/// Fewer failures than this never stop a job.
const TOLERATED_FAILURES: u64 = 100;
/// Calls older than about this many no longer count.
const FAILURE_WINDOW: u64 = 1000;

/// All that goes into one commit.
pub struct Checkpoint {
    pub reader: ReaderCheckpoint,
    /// In any order.
    pub shards: Vec<ShardCheckpoint>,
    pub control: Changes,
    pub version: String,
}

/// What a commit held.
#[derive(Default)]
pub struct CommitResult {
    pub reader_epoch: Epoch,
    pub shards: Vec<ShardCommitResult>,
    pub messages: u64,
    pub counters: Counters,
    pub totals: Totals,
    pub rows_by_output: Vec<(String, u64)>,
    pub output_bytes: usize,
    pub first_failure: Option<String>,
    pub took: Duration,
}

pub struct ShardCommitResult {
    pub index: usize,
    pub epoch: Epoch,
    calls: u64,
    keys: u64,
}

pub struct CommitAssembler {
    inputs: Vec<String>,
    failed_percent: u64,
    letters: DeadLetterStore,
    recent_calls: u64,
    recent_failures: u64,
}

impl CommitAssembler {
    pub fn new(plan: &Plan, store: &dyn Store, shards: &LocalShards) -> Result<Self> {
        let (inputs, failed_percent) = (plan.input_names(), plan.limits.failed_percent.into());
        let first = shards.ids.first().map_or(0, |first| first.0);
        let letters = DeadLetterStore::load(store, first.into(), shards.dead_letter_stride.into())?;
        Ok(Self { inputs, failed_percent, letters, recent_calls: 0, recent_failures: 0 })
    }

    pub fn assemble(&mut self, checkpoint: Checkpoint, now: Timestamp) -> Result<(Commit, CommitResult)> {
        let Checkpoint { reader, mut shards, mut control, version } = checkpoint;
        shards.sort_unstable_by_key(|checkpoint| checkpoint.shard);
        let mut result =
            CommitResult { reader_epoch: reader.epoch, messages: reader.messages, ..CommitResult::default() };
        let mut commit = Commit { version, positions: reader.positions, ..Commit::default() };
        let mut failed = Vec::new();
        for ShardCheckpoint { shard, epoch, changes, outputs, dead_letters, counters, progress } in shards {
            let (calls, keys) = (counters.records + counters.timers, progress.totals.keys);
            result.shards.push(ShardCommitResult { index: shard.index(), epoch, calls, keys });
            result.counters.add(&counters);
            result.totals.add(&progress.totals);
            commit.changes.push(changes);
            commit.outputs.push(outputs);
            failed.extend(dead_letters);
        }
        self.judge(&result.counters, &failed)?;

        let mut letters = reader.unreadable;
        letters.extend(failed);
        result.first_failure = letters.first().map(|letter| letter.describe(&self.inputs)).transpose()?;
        commit.outputs.extend([reader.late, self.dead_letter_rows(&letters)?]);
        self.letters.keep(letters, &commit.version, now, &mut control);
        commit.changes.extend([reader.changes, control]);
        commit.changes.iter_mut().for_each(Changes::sort);
        for outputs in &commit.outputs {
            result.rows_by_output.extend(outputs.counts().map(|(name, count)| (name.to_owned(), count)));
            result.output_bytes += outputs.size();
        }
        Ok((commit, result))
    }

    /// Stops a broken rule before it drains its input into `dead-letter`.
    fn judge(&mut self, counters: &Counters, failed: &[DeadLetter]) -> Result<()> {
        if self.recent_calls > FAILURE_WINDOW {
            (self.recent_calls, self.recent_failures) = (0, 0);
        }
        // A join's records cannot fail; its merges can.
        self.recent_calls += if counters.merges > 0 { counters.merges } else { counters.records + counters.timers };
        self.recent_failures += counters.failed;
        let (calls, failures) = (self.recent_calls.max(self.recent_failures), self.recent_failures);
        if let Some(letter) = failed.last()
            && failures >= TOLERATED_FAILURES
            && failures * 100 > calls * self.failed_percent
        {
            bail!(
                "the rule failed on {failures} of its last {calls} calls, so the job stopped at its last commit. \
                 Repair the rule, or raise `limits.failed-percent`. One of them was {}",
                letter.describe(&self.inputs)?
            );
        }
        Ok(())
    }

    fn dead_letter_rows(&self, letters: &[DeadLetter]) -> Result<Outputs> {
        let mut rows = Outputs::default();
        for letter in letters {
            let row = letter.to_json(&self.inputs)?;
            let (key, value) = (row["key"].as_str().map(str::as_bytes), row.to_string());
            rows.push(Row { output: DEAD_LETTER, key, payload: Payload::Value(value.as_bytes()), headers: &[] });
        }
        Ok(rows)
    }
}

impl Status {
    pub(super) fn add(&mut self, result: &CommitResult, now: Timestamp) {
        self.records_in += result.messages;
        for (output, rows) in &result.rows_by_output {
            *self.rows_by_output.entry(output.clone()).or_default() += rows;
            *match output.as_str() {
                LATE => &mut self.late,
                DEAD_LETTER => &mut self.dead_lettered,
                _ => &mut self.rows_out,
            } += rows;
        }
        for shard in &result.shards {
            self.calls += shard.calls;
            self.shards[shard.index].calls += shard.calls;
            self.shards[shard.index].keys = shard.keys;
        }
        self.set_totals(&result.totals);
        self.key_reads += result.counters.key_reads;
        self.cache_misses += result.counters.cache_misses;
        self.commits += 1;
        self.commit_seconds += result.took.as_secs_f64();
        self.last_commit_at = Some(now);
    }

    pub fn set_totals(&mut self, totals: &Totals) {
        (self.keys, self.timers, self.state_bytes) = (totals.keys, totals.timers, totals.bytes);
        self.keys_by_state_version.clone_from(&totals.keys_by_state_version);
    }
}
