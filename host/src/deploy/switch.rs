//! Committing a change of version.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

use super::{Candidate, Deployment, History, LiveJob, components};
use crate::runtime::{Command, RuleFactory, Switch, SwitchOutcome};
use crate::state::Changes;

/// A version that is compiled and checked.
pub(super) struct Prepared {
    /// The id of the deployment that it was checked against.
    pub base: u32,
    pub deployment: Deployment,
    /// Absent for a rollback, whose component is stored already.
    pub candidate: Option<Candidate>,
    pub rule: Arc<RuleFactory>,
    pub from_job_file: bool,
}

impl LiveJob {
    /// Returns once the switch is committed.
    pub(super) fn switch(&self, mut prepared: Prepared) -> Result<Deployment> {
        if prepared.candidate.is_some() {
            prepared.deployment.savepoint = self.begin_deploy_savepoint()?;
        }
        let (id, mut outcome) = (prepared.deployment.id, SwitchOutcome::Outdated);
        loop {
            let row = self.store().get(&History::key())?;
            let history = History::decode(row.as_deref())?;
            if let Some(done) = history.deployments.iter().find(|known| known.id == id) {
                self.shadowing.lock().take();
                self.versions.log.info(format!("now running version {}", done.version));
                return Ok(done.clone());
            }
            ensure!(outcome != SwitchOutcome::Committed, "the job's state was replaced meanwhile");
            if let Some(regression) = self.versions.regression_of(id) {
                bail!("version {} was rolled back at once, because {regression}", prepared.deployment.version);
            }
            let switch = self.switch_from(row, history, &prepared)?;
            outcome = self.job.ask(|reply| Command::Switch(switch, reply))?;
            if let SwitchOutcome::Unreadable(version) = outcome {
                prepared.deployment.check_reads([version])?;
            }
        }
    }

    /// `base` is the stored row of `history`.
    fn switch_from(&self, base: Option<Vec<u8>>, mut history: History, prepared: &Prepared) -> Result<Switch> {
        let (Prepared { deployment, candidate, rule, .. }, mut changes) = (prepared, Changes::default());
        let current = history.current().filter(|current| current.id == prepared.base);
        let current = current.context("the job changed its version meanwhile; look at its history, and try again")?;
        let being_written = current.state_version;
        if let Some(candidate) = candidate {
            components::save(self.store(), &deployment.digest, candidate, &mut changes)?;
        }
        if prepared.from_job_file {
            self.versions.forget_given();
            history.from_job_file = Some(deployment.version.clone());
        }
        components::delete(self.store(), &history.push(deployment.clone()), &mut changes)?;
        history.save(&mut changes);
        Ok(Switch { base, changes, rule: rule.clone(), readable: deployment.readable(), being_written })
    }
}
