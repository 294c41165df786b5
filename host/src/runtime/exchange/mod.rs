//! The seam between a job's readers and its shards: in memory in one process, a shuffle topic in a cluster.

mod gate;
mod hot_keys;
mod link_format;
mod link_writer;
mod partitioner;
mod publisher;
mod rounds;

use std::sync::Arc;

use anyhow::Result;

pub use gate::{Admission, InputGate, is_backlog};
pub use link_format::{Frontier, LinkMessage, LinkProgress, LinkSection, StageProgress, fold_links};
pub use link_writer::LinkWriter;
pub use partitioner::Partitioner;
pub use rounds::{RoundMerger, last_generation};

use super::commands::Command;
use super::handle::{JobSpec, LocalJob};
use super::snapshot::Snapshot;
use super::status::{HotKey, Status, TimeStatus};
use crate::commit::Committer;
use crate::graph::Graph;
use crate::model::{Batch, DeadLetter, Outputs, PartitionId, Position, ShardId, Timestamp};
use crate::shard::Counters;
use crate::state::{Changes, Epoch, Store};

/// This process now has other shards than it began with. It recovers at once, and goes on with those.
#[derive(Debug, thiserror::Error)]
#[error("shards have moved between nodes")]
pub struct Reassigned;

/// Decides which shards run in this process, how records reach them, and how commands do.
pub trait Exchange: Send + Sync {
    /// Called once, before the job starts.
    fn attach(&self, job: &LocalJob);

    /// Its recovery restores the shards that this process is to run.
    fn open_committer(&self, spec: &JobSpec) -> Result<Box<dyn Committer>>;

    /// Rows to commit after a recovery, so that reading goes on from where another kind of exchange stopped.
    fn take_over(&self, spec: &JobSpec) -> Result<Changes>;

    /// The shards of the last recovery, and their input.
    fn open_input(&self, spec: &JobSpec, graph: &Arc<Graph>) -> Result<LocalShards>;

    /// Carries out a command for the whole job. The answer goes to the command's sender.
    fn execute(&self, job: &LocalJob, command: Command);

    /// All that the job has committed so far, however long that takes to collect.
    fn export(&self, job: &LocalJob) -> Result<Snapshot>;

    /// Whether another process may have run a newer job file than this one has.
    fn job_file_may_lag(&self) -> bool;

    /// Makes the status of this process into that of the whole job.
    fn complete(&self, status: &mut Status);

    /// Makes the status of the whole job into this process's part, such that all the parts add up to it.
    fn narrow(&self, _status: &mut Status) {}

    /// Reads the committed rows of any shard, wherever it runs.
    fn store(self: Arc<Self>, spec: &JobSpec) -> Arc<dyn Store>;
}

pub struct LocalShards {
    /// In ascending order.
    pub ids: Vec<ShardId>,
    /// For each shard, a number that stays the same for as long as no other process has had it.
    pub tenures: Vec<u64>,
    pub input: Box<dyn ShardInput>,
    /// This process numbers dead letters in steps of this size, so that no other uses the same number.
    pub dead_letter_stride: u16,
}

/// The receiving end of an exchange.
pub trait ShardInput {
    /// Reads up to `max` messages, for [`Self::deliveries`].
    fn read_round(&mut self, max: usize, now: Timestamp) -> Result<ReadStatus>;

    /// Takes rows on their way from one stage to later ones.
    fn forward(&mut self, rows: LinkRows);

    /// What is ready for the shards. A stage that is `flushed` gets all that is held for it, ready or not.
    fn deliveries(&mut self, flushed: Option<usize>) -> Result<Vec<Delivery>>;

    /// Roughly the size of what the next checkpoint would give.
    fn pending_bytes(&self) -> usize;

    /// Whether there is anything to commit.
    fn has_moved(&mut self) -> Result<bool>;

    /// Every batch so far must be part of the same commit.
    fn checkpoint(&mut self) -> Result<ReaderCheckpoint>;

    /// Completes the checkpoint once every stage has passed the barrier. With links, nothing was read in between.
    fn seal(&mut self, _checkpoint: &mut ReaderCheckpoint, _stages: &[StageAck]) -> Result<()> {
        Ok(())
    }

    /// Notes that the last checkpoint, of this epoch, is committed.
    fn committed(&mut self, epoch: Epoch, memory_bytes: usize);

    /// What each input of a stage has had from the reader, if this process sees all of that.
    fn samples(&self, stage: usize) -> Option<&[InputSample]>;

    fn hot_keys(&self) -> Vec<HotKey>;

    fn time_status(&self) -> TimeStatus;

    /// Records have been read and not yet given out, so nothing may be committed.
    fn holds_round(&self) -> bool {
        false
    }

    /// Whether a stage is walking its keys in another process.
    fn others_are_revisiting(&self) -> bool {
        false
    }

    /// Why a round is held, if a server is failing.
    fn outage(&self) -> Option<String> {
        None
    }
}

/// Encoded items for one stage, by shard.
pub struct StageItems {
    pub stage: usize,
    pub items: Vec<Vec<u8>>,
}

/// What a reader has read in one go.
#[derive(Default)]
pub struct Round {
    pub items: Vec<StageItems>,
    /// Every value that the job's watermark took.
    pub steps: Arc<[Timestamp]>,
}

/// A batch for each of one stage's shards in this process.
pub struct Delivery {
    pub stage: usize,
    pub batches: Vec<Batch>,
    /// Nothing more of the round is to come.
    pub ends_round: bool,
}

/// Rows that one shard has emitted for later stages.
pub struct LinkRows {
    pub from: (usize, ShardId),
    pub items: Vec<StageItems>,
    /// With these, the shard has finished one more round.
    pub ends_round: bool,
}

/// Where a stage's shards in this process stood at a barrier.
#[derive(Clone, Copy)]
pub struct StageAck {
    /// They left no work for later.
    pub drained: bool,
    /// No later row of theirs carries a watermark below this.
    pub settled: Timestamp,
}

/// Why a round of reading ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReadStatus {
    MoreAvailable,
    /// Records are on their way.
    Awaited,
    NothingAvailable,
    EndOfInput,
}

/// The input's part in one commit.
#[derive(Default)]
pub struct ReaderCheckpoint {
    pub epoch: Epoch,
    pub changes: Changes,
    pub positions: Vec<(PartitionId, Position)>,
    pub late: Outputs,
    pub unreadable: Vec<DeadLetter>,
    pub messages: u64,
    pub counters: Counters,
    /// Rows for stages on other nodes, by shard, and how far those from other nodes have been read.
    pub link_messages: Vec<(ShardId, Vec<u8>)>,
    pub link_changes: Changes,
}

/// How many records an input has had, and the key of one of them.
#[derive(Clone, Debug, Default)]
pub struct InputSample {
    pub records: u64,
    pub sample_key: Vec<u8>,
}

impl InputSample {
    #[inline]
    pub fn add(&mut self, key: &[u8]) {
        self.records += 1;
        if self.records.is_power_of_two() {
            key.clone_into(&mut self.sample_key);
        }
    }
}
