//! Stream joins on Kafka whose business rules are WebAssembly components.
//!
//! The library's whole interface is [`main`]: jobs are written as files, and driven over HTTP.

pub mod cli;
pub mod cluster;
pub mod commit;
pub mod deploy;
pub mod expression;
pub mod files;
pub mod format;
pub mod job;
pub mod join;
pub mod kafka;
pub mod lookup;
pub mod model;
pub mod plugin;
pub mod rocks;
pub mod runtime;
pub mod savepoint;
pub mod scenario;
pub mod select;
pub mod server;
pub mod shard;
#[cfg(test)]
mod simulation;
pub mod sql;
pub mod state;
pub mod time;
pub mod toolchain;
pub mod trace;

pub use cli::main;
