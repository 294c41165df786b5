//! Runs jobs. Each has a thread that reads and coordinates and one that commits; the shards of all
//! jobs share one pool of workers.

mod advice;
mod arrivals;
mod budget;
mod checkpoint;
mod commands;
mod commit_size;
mod coordinator;
mod dead_letters;
mod edges;
mod environment;
mod exchange;
mod handle;
mod handover;
mod in_process;
mod inheritance;
mod leftovers;
mod manifest;
mod observers;
mod pacing;
mod pool;
mod progress;
mod reader;
mod reporter;
mod rules;
mod shard_tasks;
mod snapshot;
mod status;
pub mod steps;
mod supervisor;
mod watermark;
mod writer;

pub use budget::Budget;
pub use commands::{Command, Edits, Replacement, Retry, RetryCounts, Rows};
pub use dead_letters::StoredDeadLetter;
pub use edges::open_source;
pub use exchange::{
    Admission, Delivery, Exchange, Frontier, InputGate, InputSample, LinkMessage, LinkProgress, LinkRows, LinkSection,
    LinkWriter, LocalShards, ReadStatus, ReaderCheckpoint, Reassigned, Round, RoundMerger, ShardInput, StageAck,
    StageItems, StageProgress, fold_links, is_backlog, last_generation,
};
pub use handle::{Job, JobSpec, LocalJob, Quota, Usage, Verdict};
pub use handover::{Handover, ShuffleProgress};
pub use in_process::InProcess;
pub use manifest::{Consequences, Manifest, StoredShape, Superseded};
pub use observers::{Attachment, Observers};
pub use pool::{CpuMeter, Pool, SchedulingGroup, lower_own_priority};
pub use progress::{PartitionProgress, ProgressRows, SourceProgress};
pub use reader::SourceReader;
pub use rules::{Committed, Peek, Recovered, RuleFactory, RuleProvider, Switch, SwitchOutcome};
pub use snapshot::Snapshot;
pub use status::{
    HotKey, InputStatus, NodeStatus, PartitionStatus, Phase, RevisitStatus, ShardLoad, StageStatus, Status, TimeStatus,
};
pub use watermark::warn_if_ahead;
#[cfg(test)]
pub use {
    budget::Allowance,
    checkpoint::{Checkpoint, CommitAssembler, CommitResult},
    commands::CommandQueue,
    commit_size::CommitSize,
    coordinator::{Coordinator, Restored, Turn},
    environment::{Clock, Environment},
    handle::JobStatus,
    manifest::stage_totals,
    pool::{Scheduler, Task},
};
