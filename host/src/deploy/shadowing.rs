//! Trying a version on a live job before it is deployed.

use anyhow::{Context, Result, ensure};

use super::compare::Shadow;
use super::{Candidate, Comparison, Deployed, LiveJob, Version, components};
use crate::model::Log;

const NO_SHADOW: &str = "the job has no shadow; start one with `mortise deploy --shadow`";

/// A job has at most one, and it does not outlive the process.
pub(super) struct Shadowing {
    shadow: Shadow,
    candidate: Candidate,
}

impl LiveJob {
    /// Checks the candidate as a deploy would, and runs it as the job's shadow in place of any
    /// other. Gives the warnings that its deploy will have.
    pub fn start_shadow(&self, candidate: Candidate) -> Result<Vec<String>> {
        let _turn = self.changing.lock();
        let (new, warnings) = self.check(&candidate)?;
        let running = components::load(self.store(), &self.settled_history()?.1)?;
        // The live job already logs all that its version has to say.
        let old = Version::load(&running, self.plan(), &self.versions.compile, &Log::default())?;
        *self.shadowing.lock() = Some(Shadowing { shadow: Shadow::start(&self.job.spec, &old, &new)?, candidate });
        self.versions.log.info(format!("version {} is now a shadow of version {}", new.label, old.label));
        Ok(warnings)
    }

    /// What the shadow has found so far. A shadow ends when the job leaves the version that it was
    /// compared with.
    pub fn shadow_report(&self) -> Result<Option<Comparison>> {
        let (mut slot, history) = (self.shadowing.lock(), self.history()?);
        let report = slot.as_ref().map(|shadowing| shadowing.shadow.report());
        let outdated =
            report.as_ref().zip(history.current()).is_some_and(|(report, live)| report.old.version != live.version);
        slot.take_if(|_| outdated);
        Ok(report.filter(|_| !outdated))
    }

    /// Deploys the shadow's version. If that is refused, the shadow goes on.
    pub fn promote_shadow(&self, by: &str) -> Result<Deployed> {
        ensure!(self.shadow_report()?.is_some(), NO_SHADOW);
        let candidate = self.shadowing.lock().as_ref().context(NO_SHADOW)?.candidate.clone();
        let deployed = self.deploy(candidate, by, None)?;
        self.shadowing.lock().take();
        Ok(deployed)
    }

    /// Stops the shadow, and gives its last report.
    pub fn discard_shadow(&self) -> Result<Comparison> {
        Ok(self.shadowing.lock().take().context(NO_SHADOW)?.shadow.report())
    }
}
