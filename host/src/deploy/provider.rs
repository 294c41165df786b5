//! The versions of all of a job's stages, as the runtime sees them.

use std::sync::Arc;

use anyhow::{Context, Result};

use super::probation::Regression;
use super::versions::Versions;
use super::{Candidate, History, Host};
use crate::job::Plan;
use crate::runtime::{Committed, Exchange, Peek, Recovered, RuleProvider};
use crate::savepoint::SavepointStore;
use crate::state::{Changes, Store};

pub(super) struct JobVersions {
    /// In the order of the job file.
    pub stages: Vec<Versions>,
    outputs: Vec<String>,
}

/// Names the stage in an error, unless it is a job's only one.
pub fn in_stage<T>(name: &str, outcome: Result<T>) -> Result<T> {
    if name.is_empty() { outcome } else { outcome.with_context(|| format!("stage `{name}`")) }
}

impl JobVersions {
    pub fn new(
        plan: &Plan,
        candidates: Vec<Candidate>,
        by: &str,
        host: &Host,
        exchange: &dyn Exchange,
        savepoints: &SavepointStore,
    ) -> Result<Self> {
        let (mut stages, mut outputs) = (Vec::new(), Vec::new());
        for (position, candidate) in candidates.into_iter().enumerate() {
            let versions = Versions::new(plan, position, candidate, by, host, exchange, savepoints);
            let versions = in_stage(plan.stage_names()[position], versions)?;
            outputs.extend(versions.last_loaded().published(plan, position));
            stages.push(versions);
        }
        Ok(Self { stages, outputs })
    }
}

impl RuleProvider for JobVersions {
    fn outputs(&self) -> Vec<String> {
        self.outputs.clone()
    }

    fn vet(&self, peek: Peek<'_>) -> Result<()> {
        self.stages.iter().try_for_each(|stage| in_stage(&stage.name, stage.vet(peek)))
    }

    fn recover(&self, committed: &Committed<'_>) -> Result<Recovered> {
        let mut changes = Changes::default();
        let rules = self.stages.iter().map(|stage| in_stage(&stage.name, stage.recover(committed, &mut changes)));
        Ok(Recovered { rules: rules.collect::<Result<_>>()?, changes })
    }

    fn state_versions(&self, stage: usize, store: &Arc<dyn Store>) -> Result<Vec<u32>> {
        let history = History::load(&*self.stages[stage].store(store))?;
        Ok(history.deployments.iter().map(|deployment| deployment.state_version).collect())
    }

    fn mends(&self, failure: &anyhow::Error) -> bool {
        let Some(regression) = failure.downcast_ref::<Regression>() else { return false };
        self.stages.iter().for_each(|stage| stage.note(regression));
        true
    }
}
