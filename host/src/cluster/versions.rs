//! Any node commits a change of version to the control topic, and every node then switches its shards.

use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::member::Member;
use crate::model::{ShardId, Transient};
use crate::runtime::{Amendment, Committed};
use crate::state::layout::{self, Table};

const FOLLOW_EVERY: Duration = Duration::from_millis(50);
/// Nodes that change the job at once take the lock from each other, so each gets several tries.
const TRIES: u32 = 5;

/// The stored bytes. Every change of version changes them.
pub(super) type HistoryRow = Option<Vec<u8>>;

type Drafting<'a> = &'a mut dyn FnMut(&Committed<'_>) -> Result<Amendment>;

fn history_key() -> [u8; 3] {
    layout::table_prefix(ShardId::CONTROL, Table::History)
}

/// Waits for a random while, so that one of several rivals gets through.
pub(super) fn give_way() {
    thread::sleep(Duration::from_millis(fastrand::u64(100..1500)));
}

/// Follows the control topic until the node stops.
pub(super) fn follow(member: &Member) -> Result<()> {
    while member.goes_on() {
        member.charter.lock().follow()?;
        member.adopt()?;
        thread::sleep(FOLLOW_EVERY);
    }
    Ok(())
}

impl Member {
    /// Commits what the draft asks for, until it asks for nothing. Gives that last draft, and the
    /// history that it saw.
    pub fn settle(&self, draft: Drafting<'_>) -> Result<(Amendment, HistoryRow)> {
        let (store, key, mut tries) = (&self.node.store, history_key(), 1..TRIES);
        self.charter.lock().catch_up()?;
        loop {
            let history = store.get(&key)?;
            let (mut totals, is_complete) = self.gossip.roster.lock().totals(self.node.plan.shards);
            if !is_complete {
                // A shard that no node has spoken for may hold any of them.
                let ever = self.node.programs.state_versions(&**store)?;
                totals.keys_by_state_version.extend(ever.into_iter().map(|version| (version, 1)));
            }
            let amendment = draft(&Committed { store, totals: &totals, running: true })?;
            ensure!(
                amendment.retries.is_empty(),
                "dead letters cannot be fed back with `cluster = true`; write their records to the input again, or \
                 restart the job without `cluster`"
            );
            if amendment.changes.is_empty() {
                return Ok((amendment, history));
            }
            let outcome = self.charter.lock().commit_if(&key, history.as_deref(), &amendment.changes);
            match outcome {
                Err(error) if Transient::explains(&error) && tries.next().is_some() => give_way(),
                outcome => outcome?,
            }
        }
    }

    /// Has this node's shards switch to the version that the history calls for. They run on while it compiles.
    pub fn adopt(&self) -> Result<()> {
        let mut adopted = self.adopted.lock();
        if self.node.store.get(&history_key())? == *adopted {
            return Ok(());
        }
        let (Amendment { program, .. }, history) =
            self.settle(&mut |committed| self.node.programs.recover(committed))?;
        adopted.clone_from(&history);
        let switch = move |committed: &Committed<'_>| {
            // A recovery may have found a later version meanwhile.
            let is_current = committed.store.get(&history_key())? == history;
            Ok(Amendment { program: program.clone().filter(|_| is_current), ..Amendment::default() })
        };
        // A job that cannot take this has failed or ended, and any recovery reads the history anew.
        self.node.local().amend(Box::new(switch)).ok();
        Ok(())
    }
}
