//! A new version, with the one that it replaced standing by to judge its failures.

use std::sync::Arc;

use anyhow::Result;

use super::version::rule_around;
use super::{Deployment, Version};
use crate::job::Plan;
use crate::model::{Record, Timer, Timestamp};
use crate::plugin::Instance;
use crate::runtime::RuleFactory;
use crate::shard::{Call, CallError, CallResult, Match, Merge, Merged, Rule};

/// The new version failed where the old one does not. Nothing since the last commit may be kept.
#[derive(Clone, Debug, thiserror::Error)]
#[error("it failed on key {key:?}, which the version before it handles: {cause}")]
pub struct Regression {
    /// The id of the deployment.
    pub deployment: u32,
    key: String,
    cause: String,
}

#[derive(Clone)]
pub struct Probation {
    pub deployment: u32,
    pub until: Timestamp,
    pub old: Arc<Version>,
}

/// A rule with `warm` instances made ahead, so that no record waits for one.
pub fn rule(
    plan: &Arc<Plan>,
    version: &Arc<Version>,
    (deployment, probation): (&Deployment, Option<Probation>),
    warm: usize,
) -> Result<Arc<RuleFactory>> {
    // A join's migrations are the host's own, and no rollback of its plugin undoes them.
    let migrate_from =
        probation.as_ref().filter(|_| plan.runs_own_rule()).map_or(Timestamp::MIN, |probation| probation.until);
    let (plan, own_version) = (plan.clone(), version.clone());
    let around = move |new: Option<Instance>| match &probation {
        Some(probation) => {
            rule_around(&plan, new.map(|new| OnProbation { new, old: None, probation: probation.clone() }))
        }
        None => rule_around(&plan, new),
    };
    let ready = (0..warm).map(|_| {
        let mut instance = version.instance();
        instance.as_mut().map(Instance::warm).transpose()?;
        Ok(around(instance))
    });
    let ready = ready.collect::<Result<_>>()?;
    let rule = RuleFactory::new(version.label.clone(), migrate_from, ready, move || around(own_version.instance()));
    Ok(rule.revisiting(deployment.revisit()))
}

struct OnProbation {
    new: Instance,
    /// Made at the first failure, and then kept.
    old: Option<Instance>,
    probation: Probation,
}

impl Probation {
    fn regression(&self, call: &Call<'_>, cause: String) -> CallError {
        Regression { deployment: self.deployment, key: String::from_utf8_lossy(call.key()).into(), cause }.into()
    }

    /// The old version cannot be asked about a key that has been migrated past it.
    fn covers(&self, call: &Call<'_>) -> bool {
        call.now() < self.until && call.state_version() == *self.old.readable().end()
    }

    fn judge<T>(&self, call: &Call<'_>, cause: String, under_old: CallResult) -> CallResult<T> {
        match under_old {
            Ok(()) => Err(self.regression(call, cause)),
            Err(CallError::Failed(_)) => Err(CallError::Failed(cause)),
            Err(host) => Err(host),
        }
    }
}

impl OnProbation {
    fn watch(&mut self, call: &mut Call<'_>, make: impl Fn(&mut Instance, &mut Call<'_>) -> CallResult) -> CallResult {
        match (make(&mut self.new, call), &self.probation.old.plugin) {
            (Err(CallError::Failed(cause)), Some(old)) if self.probation.covers(call) => {
                call.roll_back()?;
                let under_old = make(self.old.get_or_insert_with(|| old.instance()), call);
                self.probation.judge(call, cause, under_old)
            }
            (outcome, _) => outcome,
        }
    }
}

impl Rule for OnProbation {
    fn on_record(&mut self, call: &mut Call<'_>, record: &Record<'_>) -> CallResult {
        self.watch(call, |rule, call| rule.on_record(call, record))
    }

    fn on_timer(&mut self, call: &mut Call<'_>, timer: &Timer) -> CallResult {
        self.watch(call, |rule, call| rule.on_timer(call, timer))
    }

    /// The old version's hook does another thing, so it is no judge of this one.
    fn revisit(&mut self, call: &mut Call<'_>) -> CallResult {
        self.new.revisit(call)
    }

    fn state_version(&self) -> u32 {
        self.new.state_version()
    }

    /// The old version would need no migration, so a failed one is a regression.
    fn migrate(&mut self, call: &mut Call<'_>, stored: u32) -> CallResult {
        match self.new.migrate(call, stored) {
            Err(CallError::Failed(cause)) if self.probation.covers(call) => Err(self.probation.regression(call, cause)),
            outcome => outcome,
        }
    }
}

impl Merge for OnProbation {
    fn merge(&mut self, call: &Call<'_>, matched: &Match<'_>) -> CallResult<Option<&Merged>> {
        match self.new.merge(call, matched) {
            Err(CallError::Failed(cause)) if call.now() < self.probation.until => {
                self.old = self.old.take().or_else(|| self.probation.old.instance());
                let under_old = self.old.as_mut().map_or(Ok(()), |old| old.merge(call, matched).map(drop));
                self.probation.judge(call, cause, under_old)
            }
            outcome => outcome,
        }
    }
}
