//! Trying a version on a live job before it is deployed.

use anyhow::{Context, Result, ensure};

use super::compare::{Shadow, Shadowed};
use super::{Candidate, Comparison, Deployed, Findings, LiveStage, Version, components};
use crate::model::Log;

const NO_SHADOW: &str = "the job has no shadow; start one with `mortise deploy --shadow`";

/// A stage has at most one, and it does not outlive the process.
pub(super) struct Shadowing {
    shadow: Shadow,
    candidate: Candidate,
}

impl LiveStage<'_> {
    /// Checks the candidate as a deploy would, and runs it as the stage's shadow in place of any
    /// other. Gives what its deploy will find.
    pub fn start_shadow(&self, candidate: Candidate) -> Result<Findings> {
        let _turn = self.live.changing.lock();
        let (new, findings) = self.check(&candidate)?;
        let running = components::load(&*self.store, &self.settled_history()?.1)?;
        // The live job already logs all that its version has to say.
        let old = Version::load(&running, self.plan(), &self.versions.compile, &Log::default())?;
        let shadow = Shadow::start(self.shadowed(), &old, &new)?;
        self.live.shadowing.lock().insert(self.position(), Shadowing { shadow, candidate });
        self.versions.log.info(format!("version {} is now a shadow of version {}", new.label, old.label));
        Ok(findings)
    }

    fn shadowed(&self) -> Shadowed {
        let (job, plan) = (&self.live.job.spec, self.plan().clone());
        let (store, observers) = (self.versions.store(&job.store), self.observers().clone());
        Shadowed { plan, store, observers, group: job.group.clone(), log: self.versions.log.clone() }
    }

    /// What the shadow has found so far. A shadow ends when the job leaves the version that it was
    /// compared with.
    pub fn shadow_report(&self) -> Result<Option<Comparison>> {
        let (mut all, history) = (self.live.shadowing.lock(), self.history()?);
        let report = all.get(&self.position()).map(|shadowing| shadowing.shadow.report());
        let outdated =
            report.as_ref().zip(history.current()).is_some_and(|(report, live)| report.old.version != live.version);
        all.retain(|stage, _| !(outdated && *stage == self.position()));
        Ok(report.filter(|_| !outdated))
    }

    /// Deploys the shadow's version. If that is refused, the shadow goes on.
    pub fn promote_shadow(&self, by: &str) -> Result<Deployed> {
        ensure!(self.shadow_report()?.is_some(), NO_SHADOW);
        let candidate = self.live.shadowing.lock().get(&self.position()).context(NO_SHADOW)?.candidate.clone();
        let deployed = self.live.deploy(vec![(self.position(), candidate)], by, None)?;
        self.live.shadowing.lock().remove(&self.position());
        Ok(deployed)
    }

    /// Stops the shadow, and gives its last report.
    pub fn discard_shadow(&self) -> Result<Comparison> {
        Ok(self.live.shadowing.lock().remove(&self.position()).context(NO_SHADOW)?.shadow.report())
    }
}
