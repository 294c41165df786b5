//! The thread that commits, so that reading and processing go on meanwhile.

use std::time::{Duration, Instant};

use anyhow::Result;
use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};

use super::ledger::{Cut, Ledger, Receipt};
use super::pool::{CpuMeter, Share};
use crate::commit::Committer;
use crate::model::Timestamp;

const IDLE_CHECK: Duration = Duration::from_secs(1);

/// Commits each cut, until there are no more or one fails.
pub(super) fn write(
    committer: &mut dyn Committer,
    mut ledger: Ledger,
    share: &Share,
    cuts: &Receiver<Cut>,
    receipts: &Sender<Result<Receipt>>,
) {
    let mut meter = CpuMeter::start();
    let mut next = || match cuts.recv_timeout(IDLE_CHECK) {
        Ok(cut) => {
            let started = Instant::now();
            let (commit, receipt) = ledger.assemble(cut, Timestamp::now())?;
            committer.commit(commit)?;
            meter.charge(share);
            Ok(receipts.send(Ok(Receipt { took: started.elapsed(), ..receipt })).is_ok())
        }
        Err(RecvTimeoutError::Timeout) => committer.idle().map(|()| true),
        Err(RecvTimeoutError::Disconnected) => Ok(false),
    };
    loop {
        match next() {
            Ok(true) => {}
            Ok(false) => return,
            Err(error) => return drop(receipts.send(Err(error))),
        }
    }
}
