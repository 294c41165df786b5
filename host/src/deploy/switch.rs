//! Committing a change of version.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

use super::{Candidate, Deployment, History, LiveJob, LiveStage, components, in_stage, shadow_order};
use crate::runtime::{Command, RuleFactory, Switch, SwitchOutcome};
use crate::state::{Changes, StageRows};

/// A version that is compiled and checked.
pub(super) struct Prepared {
    /// Its position in the job file.
    pub stage: usize,
    /// The id of the deployment that it was checked against.
    pub base: u32,
    pub deployment: Deployment,
    /// Absent for a rollback or a revisit, whose component is stored already.
    pub candidate: Option<Candidate>,
    pub rule: Arc<RuleFactory>,
}

impl LiveJob {
    /// Returns once the switch of all these stages is committed.
    pub(super) fn switch(&self, all: Vec<Prepared>, from_job_file: bool) -> Result<Vec<Deployment>> {
        let mut outcome = SwitchOutcome::Outdated;
        loop {
            let (mut done, mut pending) = (Vec::new(), Vec::new());
            for prepared in &all {
                let stage = self.stage(prepared.stage);
                let row = stage.store.get(&History::key())?;
                let history = History::decode(row.as_deref())?;
                match history.deployments.iter().find(|known| known.id == prepared.deployment.id) {
                    Some(deployment) => done.push((stage, deployment.clone())),
                    None => pending.push((stage, row, history, prepared)),
                }
            }
            if pending.is_empty() {
                return Ok(done.into_iter().map(|(stage, deployment)| stage.switched(deployment)).collect());
            }
            if !done.is_empty() {
                // The commit came between two of the reads.
                self.job.ask(Command::Flush)?;
                continue;
            }
            ensure!(outcome != SwitchOutcome::Committed, "the job's state was replaced meanwhile");
            let switch = |(stage, row, history, prepared): (LiveStage<'_>, _, _, _)| {
                in_stage(stage.name(), stage.switch_from(row, history, prepared, from_job_file))
            };
            let switches = pending.into_iter().map(switch).collect::<Result<_>>()?;
            outcome = self.job.ask(|reply| Command::Switch(switches, reply))?;
            if let SwitchOutcome::Unreadable { stage, version } = outcome
                && let Some(prepared) = all.iter().find(|prepared| prepared.stage == stage)
            {
                in_stage(self.stage(stage).name(), prepared.deployment.check_reads([version]))?;
            }
        }
    }
}

impl LiveStage<'_> {
    fn switched(&self, deployment: Deployment) -> Deployment {
        self.live.shadowing.lock().remove(&self.position());
        let note = deployment.note.as_ref().map_or(String::new(), |note| format!(": {note}"));
        self.versions.log.info(format!("now running version {}{note}", deployment.version));
        deployment
    }

    /// `base` is the stored row of `history`.
    fn switch_from(
        &self,
        base: Option<Vec<u8>>,
        mut history: History,
        prepared: &Prepared,
        from_job_file: bool,
    ) -> Result<Switch> {
        let (Prepared { deployment, candidate, rule, .. }, mut changes) = (prepared, Changes::default());
        if let Some(regression) = self.versions.regression_of(deployment.id) {
            bail!("version {} was rolled back at once, because {regression}", deployment.version);
        }
        let current = history.current().filter(|current| current.id == prepared.base);
        let current = current.context("the job changed its version meanwhile; look at its history, and try again")?;
        let being_written = current.state_version;
        if let Some(candidate) = candidate {
            components::save(&*self.store, &deployment.digest, candidate, &mut changes)?;
        }
        if from_job_file {
            self.versions.forget_given();
            history.from_job_file = Some(deployment.version.clone());
        }
        components::delete(&*self.store, &history.push(deployment.clone()), &mut changes)?;
        history.save(&mut changes);
        let (stage, mut changes) = (self.position(), StageRows(&self.versions.stored_as).wrap(changes));
        shadow_order::withdraw(&*self.live.job.spec.store, stage, &mut changes)?;
        Ok(Switch { stage, base, changes, rule: rule.clone(), readable: deployment.readable(), being_written })
    }
}
