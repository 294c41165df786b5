//! Any node commits a change of version to the control topic, and every node then switches its shards.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::Result;

use super::member::Member;
use crate::model::Transient;
use crate::runtime::{Command, Committed, RuleFactory, Switch, SwitchOutcome};
use crate::state::{Changes, Totals};

const FOLLOW_EVERY: Duration = Duration::from_millis(50);
/// Nodes that change the job at once take the lock from each other, so each gets several tries.
const TRIES: u32 = 5;

/// The stored bytes. Every change of version changes them.
pub(super) type HistoryRow = Option<Vec<u8>>;

/// Waits for a random while, so that one of several rivals gets through.
pub(super) fn give_way() {
    thread::sleep(Duration::from_millis(fastrand::u64(100..1500)));
}

/// Follows the control topic until the node stops.
pub(super) fn follow(member: &Member) -> Result<()> {
    while member.goes_on() {
        member.control_log.lock().follow()?;
        member.adopt()?;
        thread::sleep(FOLLOW_EVERY);
    }
    Ok(())
}

impl Member {
    /// The whole job's totals, as far as the nodes' reports tell.
    fn totals(&self) -> Result<Totals> {
        let (mut totals, is_complete) = self.gossip.reports.lock().totals(self.node.plan.shards);
        if !is_complete {
            // A shard that no node has spoken for may hold any of them.
            let ever = self.node.spec().rules.state_versions(&*self.node.spec().store)?;
            totals.keys_by_state_version.extend(ever.into_iter().map(|version| (version, 1)));
        }
        Ok(totals)
    }

    /// Commits the rows unless the history has moved on from `base`. Read the history to learn which it was.
    fn commit_on(&self, base: &HistoryRow, changes: &Changes) -> Result<()> {
        let mut tries = 1..TRIES;
        loop {
            let outcome = self.control_log.lock().commit_if(&Switch::history_key(), base.as_deref(), changes);
            match outcome {
                Err(error) if Transient::explains(&error) && tries.next().is_some() => give_way(),
                outcome => return outcome,
            }
        }
    }

    /// Commits the switch's rows for every node. Each then makes its own rule.
    pub fn commit_switch(&self, switch: &Switch) -> Result<SwitchOutcome> {
        let committed = Committed { store: &self.node.spec().store, totals: &self.totals()?, running: true };
        if let Some(refusal) = switch.refusal(&committed)? {
            return Ok(refusal);
        }
        self.commit_on(&switch.base, &switch.changes).map(|()| SwitchOutcome::Outdated)
    }

    /// Commits what a recovery asks for, such as a rollback after a failed probation, until it asks for
    /// nothing. Gives the rule to run, and the history that calls for it.
    pub fn settle(&self) -> Result<(Arc<RuleFactory>, HistoryRow)> {
        let spec = self.node.spec();
        self.control_log.lock().catch_up()?;
        loop {
            let history = spec.store.get(&Switch::history_key())?;
            let found =
                spec.rules.recover(&Committed { store: &spec.store, totals: &self.totals()?, running: true })?;
            if found.changes.is_empty() {
                return Ok((found.rule, history));
            }
            self.commit_on(&history, &found.changes)?;
        }
    }

    /// Has this node's shards switch to the version that the history calls for. They run on while it compiles.
    pub fn adopt(&self) -> Result<()> {
        let mut adopted = self.adopted.lock();
        if self.node.spec().store.get(&Switch::history_key())? == *adopted {
            return Ok(());
        }
        let (rule, base) = self.settle()?;
        adopted.clone_from(&base);
        // The node that committed the switch has checked the state versions.
        let switch = Switch { base, changes: Changes::default(), rule, readable: 0..=u32::MAX, being_written: 0 };
        // A job that does not take it has failed or ended, and any recovery reads the history anew.
        self.node.local().ask(|reply| Command::Switch(switch, reply)).ok();
        Ok(())
    }
}
