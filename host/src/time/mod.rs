//! The rules by which partitions move event time. Nothing here does IO or reads a clock.

mod disorder;
mod tournament;
mod valve;

pub use disorder::Disorder;
pub use tournament::Tournament;
pub use valve::{Activity, PartitionClock, TimeRules, Valve};
