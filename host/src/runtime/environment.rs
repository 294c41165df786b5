//! What the coordinator and the shard tasks run on, so that a simulation can supply its own.

use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use crossbeam_channel::{Receiver, Sender};

use super::budget::{Allowance, Budget};
use super::checkpoint::{Checkpoint, CommitResult};
use super::commit_size::CommitSize;
use super::pool::Scheduler;
use crate::model::Timestamp;

pub struct Environment {
    pub clock: Arc<dyn Clock>,
    pub scheduler: Arc<dyn Scheduler>,
    pub budget: Budget,
    pub caches: Arc<Allowance>,
    /// For what shards hold for the next commit.
    pub pending: Arc<Allowance>,
    pub commit_size: Arc<CommitSize>,
    /// To whatever commits, and back.
    pub checkpoints: Sender<Checkpoint>,
    pub results: Receiver<Result<CommitResult>>,
}

pub trait Clock: Send + Sync {
    /// Processing time.
    fn now(&self) -> Timestamp;

    /// For deadlines and durations. It never goes back.
    fn instant(&self) -> Instant;
}

pub struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Timestamp {
        Timestamp::now()
    }

    fn instant(&self) -> Instant {
        Instant::now()
    }
}
