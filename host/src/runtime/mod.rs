//! Runs jobs. Each has a thread that reads and coordinates and one that commits; the shards of all
//! jobs share one pool of workers.

mod advice;
mod budget;
mod checkpoint;
mod commands;
mod control;
mod coordinator;
mod dead_letters;
mod edges;
mod environment;
mod exchange;
mod handle;
mod handover;
mod in_process;
mod observers;
mod pacing;
mod pool;
mod reader;
mod reporter;
mod rules;
mod shard_tasks;
mod snapshot;
mod status;
pub mod steps;
mod supervisor;
mod writer;

pub use budget::Budget;
pub use commands::{Command, Replacement, Retry, RetryCounts, Rows};
pub use control::{Manifest, PartitionProgress, SourceProgress};
pub use dead_letters::StoredDeadLetter;
pub use edges::open_source;
pub use exchange::{
    Exchange, InputGate, InputSample, LocalShards, ReadStatus, ReaderCheckpoint, Reassigned, ShardInput,
};
pub use handle::{Job, JobSpec, LocalJob, Quota, Usage, Verdict};
pub use handover::{Handover, ShuffleProgress};
pub use in_process::InProcess;
pub use observers::{Attachment, Observers};
pub use pool::{CpuMeter, Pool, SchedulingGroup, lower_own_priority};
pub use reader::SourceReader;
pub use rules::{Committed, Peek, Recovered, RuleFactory, RuleProvider, Switch, SwitchOutcome};
pub use snapshot::Snapshot;
pub use status::{HotKey, InputStatus, NodeStatus, PartitionStatus, Phase, ShardLoad, Status, TimeStatus};
#[cfg(test)]
pub use {
    checkpoint::{Checkpoint, CommitAssembler, CommitResult},
    commands::CommandQueue,
    coordinator::{Coordinator, Turn},
    environment::{Clock, Environment},
    handle::JobStatus,
    pool::{Scheduler, Task},
};
