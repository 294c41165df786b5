//! What a job says about itself.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::advice;
use crate::job::Plan;
use crate::model::{Histogram, RuleMetric, Timestamp};
use crate::state::Totals;
use crate::time::Activity;

pub(super) const PAUSED_BY_REQUEST: &str = "paused by request";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Phase {
    /// Taking the job over and restoring its state.
    #[default]
    Starting,
    Running,
    /// Waiting for an outage to end.
    Waiting,
    /// By request, by a quota or by `on-error`.
    Paused,
    /// It goes on from its last commit when it is resumed or given a new version.
    Failed,
    /// Every input has ended.
    Finished,
    Stopped,
}

/// Counts are of committed work, since this process started the job.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Status {
    pub phase: Phase,
    /// Why the job waits, is paused or throttled, or has failed.
    pub cause: Option<String>,
    /// The share of the changelog that has been restored, from 0 to 1.
    pub restored: Option<f64>,
    pub version: String,
    /// When the counts began.
    #[serde(default)]
    pub counting_since: Option<Timestamp>,
    /// Includes those that a shard has stored and not yet handed to the rule.
    pub records_in: u64,
    /// Without `late` and `dead-letter`.
    pub rows_out: u64,
    pub late: u64,
    pub dead_lettered: u64,
    /// Those that the job keeps, whenever they failed. Absent until it has restored its state.
    #[serde(default)]
    pub dead_letters_waiting: Option<u64>,
    /// Changes that were dropped because their row had a later `version`.
    #[serde(default)]
    pub stale_changes: u64,
    /// Tombstones that found no row to delete.
    #[serde(default)]
    pub unmatched_tombstones: u64,
    pub rows_by_output: BTreeMap<String, u64>,
    pub time: TimeStatus,
    /// Nothing in the job waits for the watermark.
    #[serde(default)]
    pub ignores_event_time: bool,
    pub keys: u64,
    pub timers: u64,
    pub state_bytes: u64,
    pub keys_by_state_version: BTreeMap<u32, u64>,
    pub hot_keys: Vec<HotKey>,
    /// Says that records sample on two inputs of a join and none match.
    pub warning: Option<String>,
    /// Calls of the rule, for records and timers.
    pub calls: u64,
    pub key_reads: u64,
    pub cache_misses: u64,
    pub shards: Vec<ShardLoad>,
    pub commits: u64,
    pub commit_failures: u64,
    /// Of all commits together.
    pub commit_seconds: f64,
    pub last_commit_at: Option<Timestamp>,
    /// Of a sample, where calls are many.
    #[serde(default)]
    pub call_times: Histogram,
    #[serde(default)]
    pub commit_times: Histogram,
    /// From the reading of each batch of records to the end of its commit.
    #[serde(default)]
    pub input_to_commit_times: Histogram,
    /// Why the job has undone a deploy by itself, for each stage that has had no deploy since.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub automatic_rollbacks: Vec<String>,
    /// The longest that a shard stood still at the last swap.
    pub switch_pause_seconds: Option<f64>,
    /// The processes that share the job, if it has `cluster = true`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub nodes: Vec<NodeStatus>,
    /// If the job has more than one. They include those of row directories and keyed outputs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stages: Vec<StageStatus>,
    /// The last of each stage, unless it was cancelled.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub revisits: Vec<RevisitStatus>,
    /// Those that have been observed under the running version.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rule_metrics: Vec<RuleMetric>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct RevisitStatus {
    pub stage: String,
    pub id: u32,
    /// That have been revisited.
    pub keys: u64,
    /// It has finished once this is the number of shards.
    pub shards_done: usize,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct StageStatus {
    pub name: String,
    pub version: String,
    /// The job's inputs that it reads.
    pub inputs: Vec<String>,
    /// Of a directory: the job's inputs that pass through it, on the way to the stage that reads them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub directs: Vec<String>,
    /// The stages that it reads.
    #[serde(default)]
    pub upstream: Vec<String>,
    /// Of its slowest shard. The stage of a keyed output has none.
    pub watermark: Option<Timestamp>,
    pub keys: u64,
    pub timers: u64,
    pub state_bytes: u64,
    pub keys_by_state_version: BTreeMap<u32, u64>,
    pub calls: u64,
    pub busy_seconds: f64,
    /// As `busy_seconds`, with each commit counting for a tenth less than the next.
    pub recent_busy_seconds: f64,
    /// It had work left at the last commit.
    pub behind: bool,
    /// It is the first that is behind or, if none is, the first that reads the partition which holds the watermark.
    pub holds_time: bool,
    /// It has lately taken more of the workers' time than any other.
    pub bottleneck: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct NodeStatus {
    pub name: String,
    pub phase: Phase,
    pub cause: Option<String>,
    pub version: String,
    pub shards: Vec<u16>,
    /// Shards that it has been given, and is restoring.
    pub restoring: Vec<u16>,
    /// Other nodes' shards of which it has a copy that has caught up.
    #[serde(default)]
    pub standby: Vec<u16>,
    /// How many partitions of the inputs it reads.
    pub partitions: usize,
}

impl Status {
    pub(super) fn at_start(plan: &Plan) -> Self {
        Self {
            shards: vec![ShardLoad::default(); plan.shards.into()],
            counting_since: Some(Timestamp::now()),
            ignores_event_time: !advice::waits_for_event_time(plan),
            ..Self::default()
        }
    }

    pub fn set_totals(&mut self, totals: &Totals) {
        (self.keys, self.timers, self.state_bytes) = (totals.keys, totals.timers, totals.bytes);
        self.keys_by_state_version.clone_from(&totals.keys_by_state_version);
    }

    /// Adds the work of another node.
    pub fn add_counts(&mut self, other: &Self) {
        self.records_in += other.records_in;
        self.rows_out += other.rows_out;
        self.late += other.late;
        self.dead_lettered += other.dead_lettered;
        self.stale_changes += other.stale_changes;
        self.unmatched_tombstones += other.unmatched_tombstones;
        self.calls += other.calls;
        self.key_reads += other.key_reads;
        self.cache_misses += other.cache_misses;
        self.commits += other.commits;
        self.commit_failures += other.commit_failures;
        self.commit_seconds += other.commit_seconds;
        self.call_times.add(&other.call_times);
        self.commit_times.add(&other.commit_times);
        self.input_to_commit_times.add(&other.input_to_commit_times);
        self.counting_since = self.counting_since.into_iter().chain(other.counting_since).min();
        self.last_commit_at = self.last_commit_at.max(other.last_commit_at);
        for (output, rows) in &other.rows_by_output {
            *self.rows_by_output.entry(output.clone()).or_default() += rows;
        }
        other.rule_metrics.iter().for_each(|metric| metric.clone().add_to(&mut self.rule_metrics));
        for revisit in &other.revisits {
            match self.revisits.iter_mut().find(|own| own.id == revisit.id && own.stage == revisit.stage) {
                Some(own) => {
                    (own.keys, own.shards_done) = (own.keys + revisit.keys, own.shards_done + revisit.shards_done)
                }
                None => self.revisits.push(revisit.clone()),
            }
        }
        let keeps_time = other.shards.iter().any(|shard| shard.busy_seconds > 0.0);
        for (all, other) in self.stages.iter_mut().zip(&other.stages) {
            all.calls += other.calls;
            all.busy_seconds += other.busy_seconds;
            all.recent_busy_seconds += other.recent_busy_seconds;
            all.behind |= other.behind;
            all.watermark = if keeps_time { all.watermark.min(other.watermark) } else { all.watermark };
        }
        for (all, other) in self.shards.iter_mut().zip(&other.shards) {
            all.calls += other.calls;
            all.busy_seconds += other.busy_seconds;
        }
    }

    /// Marks the stage that holds time back, and the bottleneck.
    pub(super) fn compare_stages(&mut self) {
        let holder = self.time.inputs.iter().find(|input| input.partitions.iter().any(|one| one.holds_watermark));
        let reads_holder = |stage: &StageStatus| holder.is_some_and(|input| stage.inputs.contains(&input.name));
        let holds = self.stages.iter().position(|stage| stage.behind).or(self.stages.iter().position(reads_holder));
        let busiest = self.stages.iter().map(|stage| stage.recent_busy_seconds).fold(f64::MIN_POSITIVE, f64::max);
        for (index, stage) in self.stages.iter_mut().enumerate() {
            (stage.holds_time, stage.bottleneck) = (holds == Some(index), stage.recent_busy_seconds == busiest);
        }
        // Some partition is always the lowest. It holds nothing back while time moves, or the job does not.
        self.time.held_because.take_if(|_| matches!(self.phase, Phase::Paused | Phase::Failed));
        for partition in self.time.inputs.iter_mut().flat_map(|input| &mut input.partitions) {
            partition.holds_watermark &= self.time.held_because.is_some();
        }
    }

    /// Whether the stage is worth pointing out: time is stuck there, and does not merely pass through it first.
    pub fn is_held_by(&self, stage: &StageStatus) -> bool {
        stage.holds_time && !self.ignores_event_time && (stage.behind || self.time.held_because.is_some())
    }

    /// The state versions that the keys of a stage of the job file have.
    pub fn state_versions_of(&self, stage: &str) -> Vec<u32> {
        let own = self.stages.iter().find(|own| own.name == stage);
        own.map_or(&self.keys_by_state_version, |own| &own.keys_by_state_version).keys().copied().collect()
    }

    pub fn is_paused_by_request(&self) -> bool {
        self.phase == Phase::Paused && self.cause.as_deref() == Some(PAUSED_BY_REQUEST)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct TimeStatus {
    /// Absent until every partition has had a record or gone idle.
    pub watermark: Option<Timestamp>,
    /// What has kept the watermark where it is for some seconds, and which option would help.
    pub held_because: Option<String>,
    pub inputs: Vec<InputStatus>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct InputStatus {
    pub name: String,
    /// An `out-of-order` that would cover 99% of recent records.
    pub disorder_p99_ms: Option<i64>,
    pub partitions: Vec<PartitionStatus>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct PartitionStatus {
    /// If the input has several.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub topic: Option<String>,
    pub number: u32,
    pub activity: Activity,
    pub watermark: Option<Timestamp>,
    pub holds_watermark: bool,
    /// Unread records of a topic, or unread bytes of a file.
    pub lag: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct HotKey {
    pub key: String,
    /// Of recent records, from 0 to 1.
    pub share: f64,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct ShardLoad {
    pub calls: u64,
    pub busy_seconds: f64,
    pub keys: u64,
}

impl StageStatus {
    pub fn set_totals(&mut self, totals: &Totals) {
        (self.keys, self.timers, self.state_bytes) = (totals.keys, totals.timers, totals.bytes);
        self.keys_by_state_version.clone_from(&totals.keys_by_state_version);
    }
}
