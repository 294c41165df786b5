//! Topics as inputs and outputs, and as the home of a job's state.
//!
//! From the bottom up: `login`, `settings`, `client`, `queries` and `partition_queue` wrap librdkafka. `topics` and
//! `writer` administer and write. `control`, `rows`, `replica` and `restore` define what the internal topics
//! and the store hold. `source`, `committer`, `offline` and `tail` are what the rest of the host sees.

mod client;
pub mod cluster;
mod committer;
mod control;
mod fragments;
mod generations;
mod group_offsets;
mod login;
mod offline;
mod outputs;
mod ownership;
mod partition_queue;
mod queries;
mod replica;
mod restore;
mod retention;
mod rows;
mod settings;
mod source;
mod statistics;
mod tail;
mod topics;
mod writer;

pub use committer::TopicCommitter;
pub use login::check;
pub use offline::{follow, owned_by, peek, reset};
pub use retention::retentions;
pub use source::{PartitionsAdded, SourceOptions, TopicSource};
pub use tail::{KeyValue, tail};
