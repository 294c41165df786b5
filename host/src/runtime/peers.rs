//! The seam through which a job shares its shards with other processes.

use anyhow::Result;

use super::handle::Local;
use super::intake::Intake;
use super::program::Draft;
use super::status::Status;
use crate::commit::Committer;
use crate::model::ShardId;
use crate::state::Store;

/// This process now has other shards than it began with. It recovers at once, and goes on with those.
#[derive(Debug, thiserror::Error)]
#[error("shards have moved between nodes")]
pub struct Reassigned;

pub trait Peers: Send + Sync {
    /// Called once, before the job starts.
    fn attach(&self, local: Local);

    /// Its recovery restores only the shards that this process is to run.
    fn open_committer(&self) -> Result<Box<dyn Committer>>;

    /// The shards of the last recovery, in order, and what feeds them.
    fn open_intake(&self) -> Result<(Vec<ShardId>, Box<dyn Intake>)>;

    /// Commits an amendment for every process.
    fn amend(&self, draft: Draft) -> Result<()>;

    /// Makes the status of this process into that of the whole job.
    fn complete(&self, status: &mut Status);

    /// Reads the committed rows of any shard, wherever it runs.
    fn store(&self) -> &dyn Store;
}
