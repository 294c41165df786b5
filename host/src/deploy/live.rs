//! A running job whose rule can be changed.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::provider::JobVersions;
use super::shadowing::Shadowing;
use super::{Candidate, Compile, ConfigChange, DeploymentView, Findings, in_stage};
use crate::cluster::Node;
use crate::commit::Routes;
use crate::job::Plan;
use crate::model::{DEAD_LETTER, LATE, Log, Millis, Timestamp};
use crate::runtime::{Exchange, InProcess, Job, JobSpec, Observers, Quota, SchedulingGroup};
use crate::savepoint::{PendingSavepoint, Savepoint, SavepointStore};
use crate::state::{Changes, Store};

/// What the process lends a job.
#[derive(Clone)]
pub struct Host {
    pub group: SchedulingGroup,
    pub workers: usize,
    pub compile: Compile,
    pub quota: Option<Arc<dyn Quota>>,
    pub log: Log,
}

pub struct Start {
    pub plan: Arc<Plan>,
    pub routes: Routes,
    pub store: Arc<dyn Store>,
    /// The store outlives the process.
    pub durable: bool,
    /// The job file's version of each stage. It runs unless a deploy has replaced this very version.
    pub candidates: Vec<Candidate>,
    pub by: String,
    pub savepoint_store: SavepointStore,
    pub from_savepoint: Option<Savepoint>,
    /// Of each stage.
    pub observers: Vec<Observers>,
    pub paused: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Deployed {
    /// Of the first stage that changed, if there are several.
    pub deployment: DeploymentView,
    /// False if this version was running already.
    pub changed: bool,
    pub warnings: Vec<String>,
    /// The stages that changed, if the job file has any.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub stages: BTreeMap<String, DeploymentView>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub config_changes: Vec<ConfigChange>,
    /// It has raised a state version, so a plain rollback is refused.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub migrates: bool,
}

/// How a deploy is made.
#[derive(Clone, Copy)]
pub struct Terms<'a> {
    pub by: &'a str,
    pub probation: Millis,
    /// Otherwise the version outlasts a restart with the job file as it was.
    pub from_job_file: bool,
    /// A new state version does not wait for its savepoint.
    pub force: bool,
}

pub struct LiveJob {
    pub job: Job,
    pub savepoint_store: SavepointStore,
    pub(super) versions: Arc<JobVersions>,
    pub(super) workers: usize,
    /// Held for the whole of a change, so that changes take turns.
    pub(super) changing: Mutex<()>,
    /// By their stages' positions.
    pub(super) shadowing: Mutex<BTreeMap<usize, Shadowing>>,
    pub(super) savepoints: Mutex<Vec<PendingSavepoint>>,
}

/// A job with no `[[output]]` would otherwise seem to write nothing.
fn announce_outputs(JobSpec { rules, routes, log, .. }: &JobSpec) {
    let mut outputs = rules.outputs();
    outputs.push(DEAD_LETTER.into());
    outputs.sort_by_key(|output| ([LATE, DEAD_LETTER].iter().position(|last| last == output), output.clone()));
    outputs.dedup();
    let places = outputs.iter().map(|output| format!("`{output}` to {}", routes.of(output)));
    log.info(format!("writing {}", Vec::from_iter(places).join(", ")));
}

impl LiveJob {
    /// Checks the version, and starts the job in the background.
    pub fn start(host: Host, start: Start) -> Result<Self> {
        let Start { plan, routes, store, durable, candidates, by, savepoint_store, from_savepoint, observers, paused } =
            start;
        plan.warnings.iter().for_each(|warning| host.log.warn(warning));
        let exchange: Arc<dyn Exchange> =
            if plan.cluster { Arc::new(Node::new(&plan, &routes)?) } else { Arc::new(InProcess) };
        let versions = Arc::new(JobVersions::new(&plan, candidates, &by, &host, &*exchange, &savepoint_store)?);
        let first_state = from_savepoint.map(|savepoint| {
            let name = savepoint.name().to_owned();
            savepoint.replacement(&plan, Some(name), Changes::default(), Timestamp::now())
        });
        let Host { group, workers, quota, log, .. } = host;
        let spec = JobSpec { plan, routes, store, durable, group, rules: versions.clone(), observers, quota, log };
        announce_outputs(&spec);
        let job = Job::start(spec, exchange, first_state.transpose()?, paused);
        let (changing, shadowing, savepoints) = Default::default();
        Ok(Self { job, savepoint_store, versions, workers, changing, shadowing, savepoints })
    }

    pub fn plan(&self) -> &Arc<Plan> {
        &self.job.spec.plan
    }

    /// The last commit. It is incomplete while the job restores it.
    pub fn store(&self) -> &dyn Store {
        &*self.job.store
    }

    /// Switches stages, given by their positions, to these candidates in one commit, and returns once that is made.
    /// `from_job_file` is the job file, if it was the source, which is refused if more than the rules have changed.
    pub fn deploy(
        &self,
        candidates: Vec<(usize, Candidate)>,
        by: &str,
        from_job_file: Option<&Plan>,
    ) -> Result<Deployed> {
        from_job_file.map(|plan| plan.live_change_from(self.plan())).transpose()?;
        let probation = from_job_file.unwrap_or(self.plan()).probation;
        self.deploy_as(candidates, Terms { by, probation, from_job_file: from_job_file.is_some(), force: false })
    }

    /// As [`Self::deploy`], on these terms.
    pub fn deploy_as(&self, candidates: Vec<(usize, Candidate)>, terms: Terms<'_>) -> Result<Deployed> {
        let _turn = self.changing.lock();
        let first = candidates.iter().find(|(_, candidate)| candidate.component.is_some()).or(candidates.first());
        let first = self.stage(first.context("there is nothing to deploy")?.0);
        let (mut changes, mut findings) = (Vec::new(), Findings::default());
        for (position, candidate) in candidates {
            let stage = self.stage(position);
            let (prepared, own) = in_stage(stage.name(), stage.prepare(candidate, terms.by, terms.probation))?;
            changes.extend(prepared);
            findings.add(stage.name(), own);
        }
        let Findings { warnings, config_changes, migrates } = findings;
        if changes.is_empty() {
            let (deployment, stages) = (first.current()?.into(), BTreeMap::new());
            return Ok(Deployed { deployment, changed: false, warnings, stages, config_changes, migrates });
        }
        let savepoint =
            if migrates && !terms.force { Some(self.save_way_back()?) } else { self.begin_deploy_savepoint()? };
        changes.iter_mut().for_each(|prepared| prepared.deployment.savepoint.clone_from(&savepoint));
        let names: Vec<_> = changes.iter().map(|change| self.stage(change.stage).name().to_owned()).collect();
        let done: Vec<DeploymentView> =
            self.switch(changes, terms.from_job_file)?.into_iter().map(Into::into).collect();
        let stages = names.into_iter().zip(done.clone()).filter(|(name, _)| !name.is_empty()).collect();
        Ok(Deployed { deployment: done[0].clone(), changed: true, warnings, stages, config_changes, migrates })
    }
}

impl Drop for LiveJob {
    fn drop(&mut self) {
        self.job.stop();
        self.finish_savepoints();
    }
}
