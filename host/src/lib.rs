//! Stream joins on Kafka whose business rules are WebAssembly components.
//!
//! The library's whole interface is [`main`]: jobs are written as files, and driven over HTTP.

mod cli;
mod cluster;
mod commit;
mod deploy;
mod encode;
mod expression;
mod files;
mod format;
#[cfg(any(test, feature = "fuzz"))]
#[doc(hidden)]
pub mod fuzz;
mod graph;
mod job;
mod join;
mod kafka;
#[cfg(test)]
mod layers;
mod lookup;
mod model;
mod plugin;
mod progress;
mod rocks;
mod runtime;
mod savepoint;
mod scenario;
mod select;
mod server;
mod shard;
#[cfg(test)]
mod simulation;
mod sql;
mod state;
#[cfg(test)]
mod stored_formats;
mod time;
mod toolchain;
mod trace;

pub use cli::main;
