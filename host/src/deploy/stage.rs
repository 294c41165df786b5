//! One stage of a running job, which has a history of its own.

use std::sync::Arc;

use anyhow::{Context, Result, bail};

use super::switch::Prepared;
use super::versions::Versions;
use super::{Candidate, ConfigChange, Deployment, History, LiveJob, ShapePlan, Terms, Version, components, config};
use crate::job::Plan;
use crate::model::{Millis, Timestamp};
use crate::runtime::{Command, Observers};
use crate::state::Store;

/// What whoever deploys a version should know first.
#[derive(Clone, Default)]
pub struct Findings {
    pub warnings: Vec<String>,
    pub config_changes: Vec<ConfigChange>,
    /// It raises the state version.
    pub migrates: bool,
    /// If more than plugins change.
    pub shape: Option<ShapePlan>,
}

impl Findings {
    /// Adds those of one stage to those of a job.
    pub fn add(&mut self, stage: &str, own: Self) {
        let named = |change: ConfigChange| match stage {
            "" => change,
            _ => ConfigChange { name: format!("{stage}.{}", change.name), ..change },
        };
        self.warnings.extend(own.warnings);
        self.config_changes.extend(own.config_changes.into_iter().map(named));
        self.migrates |= own.migrates;
    }
}

pub struct LiveStage<'a> {
    pub(super) live: &'a LiveJob,
    pub(super) versions: &'a Versions,
    /// Its part of the last commit, which is incomplete while the job restores it.
    pub store: Arc<dyn Store>,
}

impl LiveJob {
    /// The stage at this position in the job file.
    pub fn stage(&self, position: usize) -> LiveStage<'_> {
        let versions = &self.versions.stages[position];
        LiveStage { live: self, versions, store: versions.store(&self.job.store) }
    }

    /// The running stage whose state the one at this position of another plan would take.
    pub fn stage_like(&self, plan: &Plan, position: usize) -> Option<LiveStage<'_>> {
        let is_first_of_one = position == 0 && (plan.stages.is_empty() || self.plan().stages.is_empty());
        let namesake = self.plan().stage_names().iter().position(|name| *name == plan.stage_names()[position]);
        namesake.or(is_first_of_one.then_some(0)).map(|position| self.stage(position))
    }

    /// The stage whose versions a user means. See [`Plan::find_plugin_stage`].
    pub fn plugin_stage(&self, name: Option<&str>) -> Result<LiveStage<'_>> {
        Ok(self.stage(self.plan().find_plugin_stage(name)?))
    }
}

impl LiveStage<'_> {
    pub fn position(&self) -> usize {
        self.versions.position
    }

    pub fn name(&self) -> &str {
        &self.versions.name
    }

    pub fn plan(&self) -> &Arc<Plan> {
        &self.versions.plan
    }

    pub fn observers(&self) -> &Observers {
        &self.live.job.spec.observers[self.position()]
    }

    pub fn history(&self) -> Result<History> {
        History::load(&*self.store)
    }

    /// The history once the job has recovered and committed all that it has done so far.
    pub(super) fn settled_history(&self) -> Result<(History, Deployment)> {
        self.live.job.ask(Command::Flush)?;
        Ok((self.history()?, self.current()?))
    }

    pub(super) fn current(&self) -> Result<Deployment> {
        self.history()?.deployments.pop().context("the job's state names no version")
    }

    /// The running component and config, for a deploy that changes only one of them.
    pub fn running(&self) -> Result<Candidate> {
        components::load(&*self.store, &self.settled_history()?.1)
    }

    /// As [`Self::running`], but from the store as it stands, so that it never waits for the job.
    pub fn last_committed(&self) -> Result<Option<Candidate>> {
        self.history()?.current().map(|current| components::load(&*self.store, current)).transpose()
    }

    /// Compiles and opens a candidate, and checks it against the stage's state. Nothing changes.
    pub fn check(&self, candidate: &Candidate) -> Result<(Arc<Version>, Findings)> {
        let new = self.versions.load(candidate)?;
        self.check_against_state(&new, candidate).map(|findings| (new, findings))
    }

    pub(super) fn check_against_state(&self, new: &Version, candidate: &Candidate) -> Result<Findings> {
        let current = self.settled_history()?.1;
        let stored =
            self.live.job.status().state_versions_of(self.name()).into_iter().filter(|_| self.plan().runs_own_rule());
        Deployment::new(new, "").check_reads(stored.chain([current.state_version]))?;
        let old = self.versions.of(&current, &*self.store)?;
        if let (Some(old), Some(new)) = (old.declarations(), new.declarations()) {
            let turned = |from: &[String], to: &[String]| from.iter().find(|name| to.contains(name)).cloned();
            if let Some(name) = turned(&old.values, &new.maps).or_else(|| turned(&old.maps, &new.values)) {
                bail!("state `{name}` is a value in one version and a map in the other; give the new one another name");
            }
        }
        let (from, to) = (current.state_version, *new.readable().end());
        let warning = (to > from).then(|| {
            format!(
                "this version migrates state from version {from} to {to}, which the running one cannot read, so a plain \
                 or automatic rollback will be unsafe; `mortise rollback --with-state` returns to the state as it is now"
            )
        });
        let warnings = warning.into_iter().chain(config::surprises(&current, candidate)).collect();
        let config_changes = config::changes(&current.config, &candidate.config);
        Ok(Findings { warnings, config_changes, migrates: to > from, shape: None })
    }

    /// Makes the rule of a version that has been checked, unless it runs already and no revisit is to begin.
    pub(super) fn prepare(
        &self,
        new: &Version,
        candidate: Candidate,
        terms: Terms<'_>,
        revisits: bool,
    ) -> Result<Option<Prepared>> {
        let current = self.current()?;
        if current.version == new.label {
            return revisits.then(|| self.prepare_revisit(Some(""), terms.by)).transpose();
        }
        let probation_until = (terms.probation > Millis::ZERO).then(|| Timestamp::now() + terms.probation);
        let mut deployment = current.followed_by(Deployment {
            probation_until,
            set: candidate.set.clone(),
            ..Deployment::new(new, terms.by)
        });
        if revisits {
            deployment.revisit = Some(current.next_revisit(""));
        }
        let rule = self.versions.rule_of(&deployment, Some(&current), &*self.store, self.live.workers)?;
        Ok(Some(Prepared { stage: self.position(), base: current.id, deployment, candidate: Some(candidate), rule }))
    }
}
