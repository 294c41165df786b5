//! What a job runs, and how that is changed from outside.

use std::ops::RangeInclusive;
use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;

use crate::graph::Graph;
use crate::job::Plan;
use crate::model::{ShardId, Timestamp};
use crate::shard::{Revisit, Rule};
use crate::state::layout::{self, Table};
use crate::state::{Changes, StageRows, Store, Totals};

/// One version of a job's rule. Shards borrow an instance for a slice, so there are never more
/// instances than workers.
pub struct RuleFactory {
    /// Empty for a job with no plugin.
    pub version: String,
    /// When keys of an older state version start to be migrated in the background.
    pub migrate_from: Timestamp,
    /// The one that the stage has been asked for last.
    pub revisit: Option<Revisit>,
    make: Box<dyn Fn() -> Box<dyn Rule> + Send + Sync>,
    spare: Mutex<Vec<Box<dyn Rule>>>,
}

impl RuleFactory {
    /// The `ready` instances are used before `make` is asked for one.
    pub fn new(
        version: String,
        migrate_from: Timestamp,
        ready: Vec<Box<dyn Rule>>,
        make: impl Fn() -> Box<dyn Rule> + Send + Sync + 'static,
    ) -> Self {
        Self { version, migrate_from, revisit: None, make: Box::new(make), spare: Mutex::new(ready) }
    }

    /// For a stage that the job file only implies.
    pub(super) fn implied(graph: &Arc<Graph>, stage: usize) -> Self {
        let graph = graph.clone();
        let make = move || graph.implied_rule(stage).expect("it is no rule's stage");
        Self::new(String::new(), Timestamp::MIN, Vec::new(), make)
    }

    pub fn revisiting(self, revisit: Option<Revisit>) -> Arc<Self> {
        Arc::new(Self { revisit, ..self })
    }

    /// An instance whose work ended in an error is not used again.
    pub fn lend<T>(&self, work: impl FnOnce(&mut dyn Rule) -> Result<T>) -> Result<T> {
        let spare = self.spare.lock().pop();
        let mut rule = spare.unwrap_or_else(&self.make);
        let outcome = work(&mut *rule)?;
        self.spare.lock().push(rule);
        Ok(outcome)
    }
}

/// A job's last commit, at a moment when no other is on its way.
pub struct Committed<'a> {
    pub plan: &'a Plan,
    pub store: &'a Arc<dyn Store>,
    /// Of each stage of the job file.
    pub totals: &'a [Totals],
    /// Shards have gone on since, so they may hold keys that `totals` does not count.
    pub running: bool,
}

impl Committed<'_> {
    /// The state versions that a stage's keys may have, while its plugin writes `being_written`. Those of a join or
    /// an aggregate are the host's own affair.
    pub fn state_versions(&self, stage: usize, being_written: u32) -> impl Iterator<Item = u32> {
        let (stored, is_plugins) =
            (self.totals[stage].keys_by_state_version.keys(), self.plan.stage_alone(stage).runs_own_rule());
        stored.copied().filter(move |_| is_plugins).chain(self.running.then_some(being_written))
    }
}

/// Goes on with another rule from one commit, which also records that in the history.
pub struct Switch {
    /// Its position in the job file.
    pub stage: usize,
    /// The history's row that `changes` were made from.
    pub base: Option<Vec<u8>>,
    /// Rows of the control shard.
    pub changes: Changes,
    pub rule: Arc<RuleFactory>,
    /// The state versions that the new rule reads.
    pub readable: RangeInclusive<u32>,
    /// The state version that the running rule writes.
    pub being_written: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SwitchOutcome {
    Committed,
    /// The history is not, or may no longer be, the switch's base. It says whether the switch was committed.
    Outdated,
    /// Keys of the stage may have this state version, which its new rule cannot read.
    Unreadable {
        stage: usize,
        version: u32,
    },
}

impl Switch {
    pub fn history_key(plan: &Plan, stage: usize) -> Vec<u8> {
        StageRows(plan.stored_name(stage)).key(&layout::table_prefix(ShardId::CONTROL, Table::History))
    }

    /// Why these switches cannot all follow this commit.
    pub fn refusal(switches: &[Self], committed: &Committed<'_>) -> Result<Option<SwitchOutcome>> {
        for Self { stage, base, readable, being_written, .. } in switches {
            if committed.store.get(&Self::history_key(committed.plan, *stage))? != *base {
                return Ok(Some(SwitchOutcome::Outdated));
            }
            let mut stored = committed.state_versions(*stage, *being_written);
            if let Some(version) = stored.find(|version| !readable.contains(version)) {
                return Ok(Some(SwitchOutcome::Unreadable { stage: *stage, version }));
            }
        }
        Ok(None)
    }

    pub fn changes_of(switches: &[Self]) -> Changes {
        let mut all = Changes::default();
        switches.iter().flat_map(|switch| switch.changes.iter()).for_each(|(key, value)| all.set(&[key], value));
        all
    }
}

/// The rule that a job's stored state calls for, and the rows to commit before it runs.
pub struct Recovered {
    pub changes: Changes,
    /// Of each stage of the job file.
    pub rules: Vec<Arc<RuleFactory>>,
}

/// Reads a committed row of the control shard.
pub type Peek<'a> = &'a mut dyn FnMut(&[u8]) -> Result<Option<Vec<u8>>>;

/// Knows which version a job's stored state calls for.
pub trait RuleProvider: Send + Sync {
    /// The outputs of the version that the job starts with.
    fn outputs(&self) -> Vec<String>;

    /// Refuses a start before it takes the job from another process.
    fn vet(&self, peek: Peek<'_>) -> Result<()>;

    /// Asked after every recovery.
    fn recover(&self, committed: &Committed<'_>) -> Result<Recovered>;

    /// Every state version that a stage is known to have written.
    fn state_versions(&self, stage: usize, store: &Arc<dyn Store>) -> Result<Vec<u32>>;

    /// Says whether recovering at once will mend this failure, by going on with another rule.
    fn mends(&self, failure: &anyhow::Error) -> bool;
}
