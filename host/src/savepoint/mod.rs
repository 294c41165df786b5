//! Savepoints: a job's whole state at one commit, as one file in a folder or an S3 bucket.

mod file;
mod keys;
mod restore;
mod store;

pub use file::Savepoint;
pub use store::{KEPT_FOR_DEPLOYS, PendingSavepoint, Reason, SavepointInfo, SavepointStore};
