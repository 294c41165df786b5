//! The thread that commits, so that reading and processing go on meanwhile.

use std::time::{Duration, Instant};

use anyhow::Result;
use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};

use super::checkpoint::{Checkpoint, CommitAssembler, CommitResult};
use super::commit_size::CommitSize;
use super::pool::{CpuMeter, SchedulingGroup};
use crate::commit::Committer;
use crate::model::Timestamp;

pub(super) const IDLE_CHECK: Duration = Duration::from_secs(1);

/// Commits each checkpoint, until there are no more or one fails.
pub(super) fn write(
    committer: &mut dyn Committer,
    mut assembler: CommitAssembler,
    (group, size): (&SchedulingGroup, &CommitSize),
    checkpoints: &Receiver<Checkpoint>,
    results: &Sender<Result<CommitResult>>,
) {
    let mut meter = CpuMeter::start();
    let mut next = || match checkpoints.recv_timeout(IDLE_CHECK) {
        Ok(checkpoint) => {
            let (started, largest) = (Instant::now(), checkpoint.largest_part);
            let (commit, result) = assembler.assemble(checkpoint, Timestamp::now())?;
            let committed = committer.commit(commit);
            let is_throttled = committer.is_throttled();
            size.note(largest, committed.is_ok().then(|| started.elapsed()), is_throttled);
            committed?;
            meter.charge(group);
            Ok(results.send(Ok(CommitResult { took: started.elapsed(), is_throttled, ..result })).is_ok())
        }
        Err(RecvTimeoutError::Timeout) => committer.idle().map(|()| true),
        Err(RecvTimeoutError::Disconnected) => Ok(false),
    };
    loop {
        match next() {
            Ok(true) => {}
            Ok(false) => return,
            Err(error) => return drop(results.send(Err(error))),
        }
    }
}
