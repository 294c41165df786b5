//! Runs jobs. Each has a thread that reads and coordinates and one that commits; the shards of all
//! jobs share one pool of workers.

mod advice;
mod attempt;
mod budget;
mod control;
mod crew;
mod edges;
mod enricher;
mod handle;
mod handover;
mod hot_keys;
mod intake;
mod ledger;
mod letters;
mod observers;
mod orders;
mod pace;
mod peers;
mod pool;
mod program;
mod reader;
mod reporter;
mod router;
mod status;
mod supervisor;
mod writer;

pub use budget::Budget;
pub use control::{Manifest, PartitionReading, Reading};
pub use edges::open_source;
pub use handle::{Gate, Job, JobSpec, Local, Usage, Verdict};
pub use handover::{Handover, Place};
pub use intake::{Inputs, Intake};
pub use letters::KeptLetter;
pub use observers::{Attachment, MakeObserver, Observers};
pub use orders::{Replacement, Rows};
pub use peers::{Peers, Reassigned};
pub use pool::{CpuMeter, Pool, Share, lower_own_priority};
pub use program::{Amendment, Committed, Draft, Peek, Program, Programs};
pub use reader::{ReaderCheckpoint, Supply};
pub use router::{Flow, Router};
pub use status::{HotKey, InputStatus, NodeStatus, PartitionStatus, Phase, ShardLoad, Status, TimeStatus};
#[cfg(test)]
pub use {ledger::Cut, ledger::Ledger, reader::Reader};
