//! Puts the reader's and the shards' checkpoints together into one commit.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};

use super::dead_letters::{DeadLetterStore, StoredDeadLetter};
use super::exchange::{LocalShards, ReaderCheckpoint};
use super::status::RevisitStatus;
use crate::commit::Commit;
use crate::graph::{Graph, Role};
use crate::model::{DEAD_LETTER, Histogram, Outputs, Payload, Row, RuleMetric, ShardId, Timestamp};
use crate::shard::{Counters, ShardCheckpoint};
use crate::state::{Changes, Epoch, StageRows, Store, Totals};

/// Fewer failures than this never stop a job.
const TOLERATED_FAILURES: u64 = 100;
/// Calls older than about this many no longer count.
const FAILURE_WINDOW: u64 = 1000;

/// All that goes into one commit.
pub struct Checkpoint {
    pub reader: ReaderCheckpoint,
    /// By stage, and then in any order.
    pub shards: Vec<Vec<ShardCheckpoint>>,
    pub control: Changes,
    /// Of each stage of the job file.
    pub versions: Vec<String>,
    /// The most that the reader or any one shard had pending.
    pub largest_part: usize,
}

/// What a commit held.
#[derive(Default)]
pub struct CommitResult {
    pub reader_epoch: Epoch,
    pub stages: Vec<StageResult>,
    pub messages: u64,
    pub reader_counters: Counters,
    pub totals: Totals,
    pub rows_by_output: Vec<(String, u64)>,
    pub output_bytes: usize,
    pub first_failure: Option<String>,
    pub took: Duration,
    pub is_throttled: bool,
}

#[derive(Default)]
pub struct StageResult {
    pub shards: Vec<ShardResult>,
    pub counters: Counters,
    pub totals: Totals,
    pub metrics: Vec<RuleMetric>,
    pub call_times: Histogram,
    pub revisit: Option<RevisitStatus>,
}

impl StageResult {
    pub fn is_revisiting(&self) -> bool {
        self.revisit.as_ref().is_some_and(|revisit| revisit.shards_done < self.shards.len())
    }
}

pub struct ShardResult {
    pub id: ShardId,
    pub epoch: Epoch,
    pub calls: u64,
    pub keys: u64,
    pub watermark: Timestamp,
}

pub struct CommitAssembler {
    graph: Arc<Graph>,
    letters: DeadLetterStore,
    /// By stage.
    recent: Vec<RecentCalls>,
}

#[derive(Clone, Copy, Default)]
struct RecentCalls {
    all: u64,
    failed: u64,
}

impl CommitAssembler {
    pub fn new(graph: &Arc<Graph>, store: &dyn Store, shards: &LocalShards) -> Result<Self> {
        let first = shards.ids.first().map_or(0, |first| first.0);
        let letters = DeadLetterStore::load(store, first.into(), shards.dead_letter_stride.into())?;
        Ok(Self { graph: graph.clone(), letters, recent: vec![RecentCalls::default(); graph.stages.len()] })
    }

    pub fn assemble(&mut self, checkpoint: Checkpoint, now: Timestamp) -> Result<(Commit, CommitResult)> {
        let (Checkpoint { mut reader, shards, mut control, versions, .. }, graph) = (checkpoint, self.graph.clone());
        let mut result = CommitResult {
            reader_epoch: reader.epoch,
            messages: reader.messages,
            reader_counters: reader.counters,
            ..CommitResult::default()
        };
        let mut commit = Commit { positions: reader.positions, links: reader.link_messages, ..Commit::default() };
        let job_version = graph.plan.version_of(&versions);
        let stored = |stage: &str, version: &str| {
            let (stage, version) = (stage.to_owned(), version.to_owned());
            move |letter| StoredDeadLetter {
                number: 0,
                failed_at: now,
                version: version.clone(),
                letter,
                stage: stage.clone(),
            }
        };
        let mut letters: Vec<_> = reader.unreadable.into_iter().map(stored("", &job_version)).collect();
        for ((index, stage), mut shards) in graph.stages.iter().enumerate().zip(shards) {
            let (mut own, version) = (StageResult::default(), &versions[stage.owner]);
            shards.sort_unstable_by_key(|checkpoint| checkpoint.shard);
            let name = graph.plan.stage_names()[stage.owner];
            for checkpoint in shards {
                let ShardCheckpoint { shard, epoch, changes, mut outputs, dead_letters, counters, progress, .. } =
                    checkpoint;
                for metric in checkpoint.metrics {
                    RuleMetric { stage: name.to_owned(), ..metric }.add_to(&mut own.metrics);
                }
                if let Some(walk) = checkpoint.revisit {
                    let fresh = RevisitStatus { stage: name.to_owned(), id: walk.id, keys: 0, shards_done: 0 };
                    let all = own.revisit.get_or_insert(fresh);
                    (all.keys, all.shards_done) =
                        (all.keys + walk.visited, all.shards_done + usize::from(walk.is_finished()));
                }
                let (calls, keys) = (counters.records + counters.timers, progress.totals.keys);
                own.shards.push(ShardResult { id: shard, epoch, calls, keys, watermark: progress.watermark });
                own.counters.add(&counters);
                own.call_times.add(&checkpoint.call_times);
                own.totals.add(&progress.totals);
                outputs.version.clone_from(version);
                commit.changes.push(StageRows(&stage.name).wrap(changes));
                commit.outputs.push(outputs);
                letters.extend(dead_letters.into_iter().map(stored(name, version)));
            }
            self.judge(index, &own.counters, letters.last())?;
            result.totals.add_stage(&own.totals, stage.role == Role::Rule);
            result.stages.push(own);
        }

        result.first_failure = letters.first().map(|letter| letter.describe(&graph.plan)).transpose()?;
        let mut dead = self.dead_letter_rows(&letters)?;
        (reader.late.version, dead.version) = (job_version.clone(), job_version);
        commit.outputs.extend([reader.late, dead]);
        self.letters.keep(letters, &mut control);
        // A cluster's savepoint knows a shard's last row of each commit by the reader's.
        commit.changes.extend([reader.link_changes, reader.changes, control]);
        commit.changes.iter_mut().for_each(Changes::sort);
        for outputs in &commit.outputs {
            result.rows_by_output.extend(outputs.counts().map(|(name, count)| (name.to_owned(), count)));
            result.output_bytes += outputs.size();
        }
        Ok((commit, result))
    }

    /// Stops a broken rule before it drains its input into `dead-letter`.
    fn judge(&mut self, stage: usize, counters: &Counters, last: Option<&StoredDeadLetter>) -> Result<()> {
        let recent = &mut self.recent[stage];
        if recent.all > FAILURE_WINDOW {
            *recent = RecentCalls::default();
        }
        // A join's records cannot fail; its merges can.
        recent.all +=
            if counters.merges > 0 { counters.merges } else { counters.records + counters.timers + counters.revisits };
        recent.failed += counters.failed;
        let (calls, failures) = (recent.all.max(recent.failed), recent.failed);
        if let Some(letter) = last.filter(|_| counters.failed > 0)
            && failures >= TOLERATED_FAILURES
            && failures * 100 > calls * u64::from(self.graph.plan.limits.failed_percent)
        {
            bail!(
                "the rule failed on {failures} of its last {calls} calls, so the job stopped at its last commit. \
                 Repair the rule, or raise `limits.failed-percent`. One of them was {}",
                letter.describe(&self.graph.plan)?
            );
        }
        Ok(())
    }

    fn dead_letter_rows(&self, letters: &[StoredDeadLetter]) -> Result<Outputs> {
        let mut rows = Outputs::default();
        for letter in letters {
            let row = letter.to_json(&self.graph.plan)?;
            let (key, value) = (row["key"].as_str().map(str::as_bytes), row.to_string());
            rows.push(Row { output: DEAD_LETTER, key, payload: Payload::Value(value.as_bytes()), headers: &[] });
        }
        Ok(rows)
    }
}
