//! The seam between a job's readers and its shards: in memory in one process, a shuffle topic in a cluster.

mod gate;
mod hot_keys;
mod partitioner;

use std::sync::Arc;

use anyhow::Result;

pub use gate::InputGate;
pub use partitioner::Partitioner;

use super::commands::Command;
use super::handle::{JobSpec, LocalJob};
use super::snapshot::Snapshot;
use super::status::{HotKey, Status, TimeStatus};
use crate::commit::Committer;
use crate::model::{Batch, DeadLetter, Outputs, PartitionId, Position, ShardId, Timestamp};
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
    fn open_input(&self, spec: &JobSpec) -> Result<LocalShards>;

    /// Carries out a command for the whole job. The answer goes to the command's sender.
    fn execute(&self, job: &LocalJob, command: Command);

    /// All that the job has committed so far, however long that takes to collect.
    fn export(&self, job: &LocalJob) -> Result<Snapshot>;

    /// Refuses if the state of the running job cannot be replaced.
    fn check_replaceable(&self) -> Result<()>;

    /// Whether another process may have run a newer job file than this one has.
    fn job_file_may_lag(&self) -> bool;

    /// Makes the status of this process into that of the whole job.
    fn complete(&self, status: &mut Status);

    /// Reads the committed rows of any shard, wherever it runs.
    fn store(self: Arc<Self>, spec: &JobSpec) -> Arc<dyn Store>;
}

pub struct LocalShards {
    /// In ascending order.
    pub ids: Vec<ShardId>,
    pub input: Box<dyn ShardInput>,
    /// This process numbers dead letters in steps of this size, so that no other uses the same number.
    pub dead_letter_stride: u16,
}

/// The receiving end of an exchange.
pub trait ShardInput {
    /// Reads up to `max` messages, and gives a batch per shard unless nothing happened.
    fn read_round(&mut self, max: usize, now: Timestamp) -> Result<(Vec<Batch>, ReadStatus)>;

    /// Gives the batches that hand dead letters to the rule again.
    fn retry(&mut self, letters: &[DeadLetter]) -> Result<Vec<Batch>>;

    /// Roughly the size of what the next checkpoint would give.
    fn pending_bytes(&self) -> usize;

    /// Whether there is anything to commit.
    fn has_moved(&mut self) -> Result<bool>;

    /// Every batch so far must be part of the same commit.
    fn checkpoint(&mut self) -> Result<ReaderCheckpoint>;

    /// Notes that the last checkpoint, of this epoch, is committed.
    fn committed(&mut self, epoch: Epoch, memory_bytes: usize);

    fn samples(&self) -> &[InputSample];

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
pub struct ReaderCheckpoint {
    pub epoch: Epoch,
    pub changes: Changes,
    pub positions: Vec<(PartitionId, Position)>,
    pub late: Outputs,
    pub unreadable: Vec<DeadLetter>,
    pub messages: u64,
}

/// How many records an input has had, and the key of one of them.
#[derive(Clone, Debug, Default)]
pub struct InputSample {
    pub records: u64,
    pub sample_key: Vec<u8>,
}
