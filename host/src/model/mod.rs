//! The types that every other module shares. Nothing here does IO.

mod batch;
mod change;
mod dead_letter;
mod decimal;
mod faults;
mod histogram;
mod json;
mod limits;
mod log;
mod memory;
mod metrics;
mod outputs;
mod record;
mod sharding;
mod source;
mod timestamp;
pub mod wire;

pub use batch::{Batch, Item, restamp_items, split_items};
pub use change::{ChangeFacts, Marks, Truncation};
pub use dead_letter::{DeadLetter, Subject};
pub use decimal::{Decimal, RoundingMode};
pub use faults::{Fenced, StoreDamaged, Transient, is_tls_refusal};
pub use histogram::{CallTimer, Histogram};
pub use json::{compact_json, same_content};
pub use limits::Limits;
pub use log::{Level, Log, LogLine};
pub use memory::{Charge, MemoryAccount, MemoryUse};
pub use metrics::{Metric, MetricKind, Observation, RuleMetric};
pub use outputs::{DEAD_LETTER, EVENT_TIME_HEADER, LATE, MAIN, Outputs, Payload, Row, event_time};
pub use record::{Extras, Header, InputId, LookupResult, Record};
pub use sharding::ShardId;
pub use source::{Message, Partition, PartitionId, Poll, Position, Source};
pub use timestamp::{Millis, TimeDomain, Timer, Timestamp};
