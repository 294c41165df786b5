//! Stream joins on Kafka whose business rules are WebAssembly components.

pub mod job;
pub mod model;
pub mod shard;
pub mod state;
pub mod toolchain;
