//! The versions of all of a job's stages, as the runtime sees them.

use std::sync::Arc;

use anyhow::{Context, Result};

use super::probation::Regression;
use super::versions::{Given, News, Versions};
use super::{History, Host};
use crate::job::Plan;
use crate::runtime::{Committed, Exchange, Peek, Recovered, RuleProvider, StoredShape};
use crate::savepoint::SavepointStore;
use crate::state::{Changes, Store};

pub(super) struct JobVersions {
    /// In the order of the job file.
    pub stages: Vec<Versions>,
    outputs: Vec<String>,
    news: News,
}

/// Names the stage in an error, unless it is a job's only one.
pub fn in_stage<T>(name: &str, outcome: Result<T>) -> Result<T> {
    if name.is_empty() { outcome } else { outcome.with_context(|| format!("stage `{name}`")) }
}

impl JobVersions {
    pub fn new(
        plan: &Plan,
        (given, news): (Vec<Option<Given>>, News),
        host: &Host,
        exchange: &dyn Exchange,
        savepoints: &SavepointStore,
    ) -> Self {
        let of_stage =
            |(position, given)| Versions::new(plan, position, given, host, exchange.job_file_may_lag(), savepoints);
        let stages = Vec::from_iter(given.into_iter().enumerate().map(of_stage));
        let outputs = stages.iter().filter_map(|stage| Some(stage.last_loaded()?.published(plan, stage.position)));
        Self { outputs: outputs.flatten().collect(), stages, news }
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
        let (mut changes, mut news) = (Changes::default(), self.news.clone());
        if news.discards_state && !StoredShape::load(&**committed.store)?.update(committed.plan)?.is_empty() {
            news.savepoint = self.stages[0].save_way_back(committed, "change deletes")?;
        }
        let rules =
            self.stages.iter().map(|stage| in_stage(&stage.name, stage.recover(committed, &news, &mut changes)));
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
