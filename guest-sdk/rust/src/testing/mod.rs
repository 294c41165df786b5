//! Runs a plugin in a plain `cargo test`, with the host's rules for calls, time and state.
//!
//! [`Harness`] drives a [`Rule`](crate::Rule), and [`MergeHarness`] a [`Merge`](crate::Merge).
//! [`Job`] opens either with named inputs and lookups. Times are epoch milliseconds.

mod element;
mod harness;
pub(crate) mod host;
mod inspect;
mod job;
mod merge;
mod metrics;
mod store;

pub use element::Element;
pub use harness::Harness;
pub use job::Job;
pub use merge::{Candidate, MergeHarness, Merged};
pub use serde_json::{Value as Json, json};
