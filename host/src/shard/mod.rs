//! A shard: batches and the time go in; state changes and outputs come out. It does no IO of its
//! own beyond reading its store, and reads no clock, so a simulation can stop it at any step.

mod call;
mod caller;
mod edit;
mod inbox;
mod keeping;
mod large_columns;
mod machine;
mod observer;
mod progress;
mod revisit;
mod rule;
mod truncation;

pub use call::{Call, MAX_EFFECTS, Ttl, unchanged};
pub use edit::{Content, Edit, KeyEdit, NewState};
pub use inbox::Inbox;
pub use keeping::Keeping;
pub use large_columns::{Completed, complete_large_columns};
pub use machine::{Shard, ShardCheckpoint, Slice};
pub use observer::{CallReport, Effect, MakeObserver, Observer, Trigger};
pub use progress::ShardProgress;
pub use revisit::{Revisit, RevisitProgress};
pub use rule::{CallError, CallResult, Match, MatchRow, Merge, Merged, Rule};

use std::cell::RefCell;

use crate::job::{Delivery, JoinKind, OnError, Plan};
use crate::model::{DeadLetter, Limits, Millis, Observation, Outputs, RuleMetric, Timestamp};

/// The part of a job that its shards need.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Settings {
    pub delivery: Delivery,
    pub on_error: OnError,
    pub emit_from: Option<Timestamp>,
    pub row_bytes: usize,
    pub timer_chain: u32,
    /// Each row is kept with its [`RowTime`], for whoever takes the rows on.
    pub times_rows: bool,
    /// Each key is one row, as in a row directory.
    pub keys_are_rows: bool,
    /// How long the stage keeps a row that is not written again.
    pub row_ttl: Option<Millis>,
    /// A bit for each input that has been removed, by its id.
    pub removed_inputs: u128,
}

impl Settings {
    pub fn of(plan: &Plan) -> Self {
        Self {
            delivery: plan.delivery,
            on_error: plan.on_error,
            emit_from: plan.emit_from,
            row_bytes: plan.limits.row_bytes,
            // A join's chains end by themselves, when the key's rows run out.
            timer_chain: if plan.runs_own_rule() { plan.limits.timer_chain } else { u32::MAX },
            times_rows: false,
            keys_are_rows: false,
            row_ttl: plan
                .join
                .as_ref()
                .and_then(|join| if let JoinKind::Regular { ttl } = join.kind { ttl } else { None }),
            removed_inputs: plan.inputs.iter().rfold(0, |bits, input| bits << 1 | u128::from(input.is_removed())),
        }
    }

    pub fn emits_at(&self, event_time: Timestamp) -> bool {
        self.emit_from.is_none_or(|first| event_time >= first)
    }
}

impl Default for Settings {
    fn default() -> Self {
        let Limits { row_bytes, timer_chain, .. } = Limits::default();
        Self {
            delivery: Delivery::default(),
            on_error: OnError::default(),
            emit_from: None,
            row_bytes,
            timer_chain,
            times_rows: false,
            keys_are_rows: false,
            row_ttl: None,
            removed_inputs: 0,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RowTime {
    pub at: Timestamp,
    /// When the row was emitted, the shard had done all that was due up to here.
    pub watermark: Timestamp,
    /// A snapshot row caused it, so its time says nothing of how far the stream has come.
    pub snapshot: bool,
}

/// What a shard with [`Settings::times_rows`] has emitted.
#[derive(Default)]
pub struct TimedRows {
    pub outputs: Outputs,
    pub times: Vec<RowTime>,
    /// How many rows there were when each batch was finished.
    pub batch_ends: Vec<usize>,
}

/// A call failed under `on-error = "pause"`.
#[derive(Debug, thiserror::Error)]
#[error("the rule failed on key {key:?}: {cause}")]
pub struct Paused {
    pub key: String,
    pub cause: String,
}

/// What a shard did since its last checkpoint.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    pub records: u64,
    pub timers: u64,
    pub migrations: u64,
    pub revisits: u64,
    pub merges: u64,
    pub matches: u64,
    /// Calls and merges that went to `dead-letter`.
    pub failed: u64,
    pub key_reads: u64,
    pub cache_misses: u64,
    pub stale_changes: u64,
    pub unmatched_tombstones: u64,
}

impl Counters {
    pub fn add(&mut self, other: &Self) {
        self.records += other.records;
        self.timers += other.timers;
        self.migrations += other.migrations;
        self.revisits += other.revisits;
        self.merges += other.merges;
        self.matches += other.matches;
        self.failed += other.failed;
        self.key_reads += other.key_reads;
        self.cache_misses += other.cache_misses;
        self.stale_changes += other.stale_changes;
        self.unmatched_tombstones += other.unmatched_tombstones;
    }
}

/// What calls have produced, besides state, since the last checkpoint.
#[derive(Default)]
struct Pending {
    outputs: Outputs,
    times: Vec<RowTime>,
    /// How many rows there were when each batch was finished.
    batch_ends: Vec<usize>,
    /// The record being handled, or last handled before a continuation, is from a snapshot.
    snapshot: bool,
    dead_letters: Vec<DeadLetter>,
    dead_letter_bytes: usize,
    counters: Counters,
    sequence: u64,
    /// See [`Call::resume_truncation_at`].
    resume_at: Option<Vec<u8>>,
    /// Of the call in progress. A merge makes them too, and cannot change the call.
    observations: RefCell<Vec<Observation>>,
    metrics: Vec<RuleMetric>,
    keys_walked: usize,
    call_timer: crate::model::CallTimer,
}

impl Pending {
    fn size(&self) -> usize {
        self.outputs.size() + self.dead_letter_bytes
    }

    fn dead_letter(&mut self, letter: DeadLetter) {
        self.dead_letter_bytes += letter.size();
        self.dead_letters.push(letter);
    }
}
