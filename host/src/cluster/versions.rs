//! Any node commits a change of version to the control topic, and every node then switches its shards.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use anyhow::Result;

use super::member::Member;
use super::starts::fix_starts;
use crate::graph::Stage;
use crate::model::Transient;
use crate::runtime::{Command, Committed, Manifest, RuleFactory, StoredShape, Switch, SwitchOutcome};
use crate::state::{Changes, Totals};

const FOLLOW_EVERY: Duration = Duration::from_millis(50);
/// Nodes that change the job at once take the lock from each other, so each gets several tries.
const TRIES: u32 = 5;

/// A key of the control shard, with the bytes that it had.
pub(super) type StoredRow = (Vec<u8>, Option<Vec<u8>>);

/// Waits for a random while, so that one of several rivals gets through.
pub(super) fn give_way() {
    thread::sleep(Duration::from_millis(fastrand::u64(100..1500)));
}

/// Follows the control topic until the node stops.
pub(super) fn follow(member: &Member) -> Result<()> {
    while member.goes_on() {
        member.control_log.lock().follow()?;
        member.obey_pause()?;
        member.has_finished.store(member.has_run_finished()?, Relaxed);
        member.adopt()?;
        thread::sleep(FOLLOW_EVERY);
    }
    Ok(())
}

impl Member {
    /// The totals of each stage of the job file, as far as the nodes' reports tell.
    fn totals(&self) -> Result<Vec<Totals>> {
        let (spec, reports) = (self.node.spec(), self.gossip.reports.lock());
        let of_stage = |(index, stage): (usize, &Stage)| {
            let (mut totals, shards) = reports.totals(self.graph.has_links().then_some(index));
            if shards < self.node.plan.shards.into() {
                // A shard that no node has spoken for may hold any of them.
                let ever = spec.rules.state_versions(stage.owner, &spec.store)?;
                totals.keys_by_state_version.extend(ever.into_iter().map(|version| (version, 1)));
            }
            Ok(totals)
        };
        self.graph.rules().map(of_stage).collect()
    }

    fn read(&self, key: Vec<u8>) -> Result<StoredRow> {
        self.node.spec().store.get(&key).map(|row| (key, row))
    }

    /// Of each stage of the job file. Every change of version changes one.
    fn histories(&self) -> Result<Vec<StoredRow>> {
        self.graph.rules().map(|(_, stage)| self.read(Switch::history_key(&self.node.plan, stage.owner))).collect()
    }

    /// Commits the rows unless any of `base` has moved on. Read those to learn which it was.
    pub fn commit_on(&self, base: &[StoredRow], changes: &Changes) -> Result<()> {
        let mut tries = 1..TRIES;
        loop {
            let outcome = self.control_log.lock().commit_if(base, changes);
            match outcome {
                Err(error) if Transient::explains(&error) && tries.next().is_some() => give_way(),
                outcome => return outcome,
            }
        }
    }

    /// Commits the switches' rows for every node. Each then makes its own rules.
    pub fn commit_switch(&self, switches: &[Switch]) -> Result<SwitchOutcome> {
        let (plan, store) = (&self.node.plan, &self.node.spec().store);
        if let Some(refusal) =
            Switch::refusal(switches, &Committed { plan, store, totals: &self.totals()?, running: true })?
        {
            return Ok(refusal);
        }
        let base = switches.iter().map(|switch| (Switch::history_key(plan, switch.stage), switch.base.clone()));
        self.commit_on(&Vec::from_iter(base), &Switch::changes_of(switches)).map(|()| SwitchOutcome::Outdated)
    }

    /// Commits what a recovery asks for, such as a rollback after a failed probation, until it asks for
    /// nothing. Gives the rules to run, and the histories that call for them.
    pub fn settle(&self) -> Result<(Vec<Arc<RuleFactory>>, Vec<StoredRow>)> {
        let (spec, plan) = (self.node.spec(), &self.node.plan);
        self.control_log.lock().catch_up()?;
        loop {
            let shape = [Manifest::key(), StoredShape::key()].into_iter().map(|key| self.read(key.into()));
            let (shape, histories) = (shape.collect::<Result<Vec<_>>>()?, self.histories()?);
            let mut changes = StoredShape::load(&*spec.store)?.update(plan)?;
            if !changes.is_empty() {
                fix_starts(&self.node, &mut changes)?;
            }
            let found =
                spec.rules.recover(&Committed { plan, store: &spec.store, totals: &self.totals()?, running: true })?;
            found.changes.iter().for_each(|(key, value)| changes.set(&[key], value));
            if changes.is_empty() {
                return Ok((found.rules, histories));
            }
            self.commit_on(&[shape, histories].concat(), &changes)?;
        }
    }

    /// Has this node's shards switch to the versions that the histories call for. They run on while those compile.
    pub fn adopt(&self) -> Result<()> {
        let mut adopted = self.adopted.lock();
        if adopted.is_empty() && self.histories()?.iter().all(|(_, row)| row.is_none()) || self.histories()? == *adopted
        {
            return Ok(());
        }
        let (rules, histories) = self.settle()?;
        adopted.clone_from(&histories);
        // The node that committed the switch has checked the state versions.
        let switch = |(stage, (rule, (_, base)))| Switch {
            stage,
            base,
            changes: Changes::default(),
            rule,
            readable: 0..=u32::MAX,
            being_written: 0,
        };
        let switches = rules.into_iter().zip(histories).enumerate().map(switch).collect();
        // A job that does not take it has failed or ended, and any recovery reads the histories anew.
        let (reply, answer) = crossbeam_channel::bounded(1);
        self.node.local().send(Command::Switch(switches, reply));
        // A recovery that makes the node join anew waits for this thread, and answers only afterwards.
        while self.goes_on() && answer.recv_timeout(Duration::from_millis(50)).is_err_and(|error| error.is_timeout()) {}
        Ok(())
    }
}
