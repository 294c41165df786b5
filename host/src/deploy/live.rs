//! A running job whose rule can be changed.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::probation::{self, Probation};
use super::shadowing::Shadowing;
use super::switch::Prepared;
use super::versions::Versions;
use super::{Candidate, Compile, Deployment, DeploymentView, History, Version, components};
use crate::cluster::Node;
use crate::commit::Routes;
use crate::job::Plan;
use crate::model::{Log, Millis, Timestamp};
use crate::runtime::{Command, Exchange, InProcess, Job, JobSpec, Observers, Quota, SchedulingGroup};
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
    /// The job file's version. It runs unless a deploy has replaced this very version.
    pub candidate: Candidate,
    pub by: String,
    pub savepoint_store: SavepointStore,
    pub from_savepoint: Option<Savepoint>,
    pub observers: Observers,
    pub paused: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Deployed {
    pub deployment: DeploymentView,
    /// False if this version was running already.
    pub changed: bool,
    pub warnings: Vec<String>,
}

pub struct LiveJob {
    pub job: Job,
    pub savepoint_store: SavepointStore,
    pub(super) versions: Arc<Versions>,
    pub(super) workers: usize,
    /// Held for the whole of a change, so that changes take turns.
    pub(super) changing: Mutex<()>,
    pub(super) shadowing: Mutex<Option<Shadowing>>,
    pub(super) savepoints: Mutex<Vec<PendingSavepoint>>,
}

impl LiveJob {
    /// Checks the version, and starts the job in the background.
    pub fn start(host: Host, start: Start) -> Result<Self> {
        let Start { plan, routes, store, durable, candidate, by, savepoint_store, from_savepoint, observers, paused } =
            start;
        let exchange: Arc<dyn Exchange> =
            if plan.cluster { Arc::new(Node::new(&plan, &routes)?) } else { Arc::new(InProcess) };
        let versions = Arc::new(Versions::new(plan.clone(), candidate, by, &host, &*exchange)?);
        let first_state = from_savepoint.map(|savepoint| {
            let name = savepoint.name().to_owned();
            savepoint.replacement(&plan, Some(name), Changes::default(), Timestamp::now())
        });
        let Host { group, workers, quota, log, .. } = host;
        let spec = JobSpec { plan, routes, store, durable, group, rules: versions.clone(), observers, quota, log };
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

    pub fn history(&self) -> Result<History> {
        History::load(self.store())
    }

    /// The history once the job has recovered and committed all that it has done so far.
    pub(super) fn settled_history(&self) -> Result<(History, Deployment)> {
        self.job.ask(Command::Flush)?;
        let history = self.history()?;
        let current = history.current().context("the job's state names no version")?.clone();
        Ok((history, current))
    }

    /// The running component and config, for a deploy that changes only one of them.
    pub fn running(&self) -> Result<Candidate> {
        components::load(self.store(), &self.settled_history()?.1)
    }

    /// As [`Self::running`], but from the store as it stands, so that it never waits for the job.
    pub fn last_committed(&self) -> Result<Option<Candidate>> {
        self.history()?.current().map(|current| components::load(self.store(), current)).transpose()
    }

    /// Compiles and opens a candidate, and checks it against the job's state. Nothing changes.
    /// Gives what whoever deploys it should know first.
    pub fn check(&self, candidate: &Candidate) -> Result<(Arc<Version>, Vec<String>)> {
        let new = self.versions.load(candidate)?;
        let current = self.settled_history()?.1;
        let stored = self.job.status().keys_by_state_version.into_keys().chain([current.state_version]);
        Deployment::new(&new, "").check_reads(stored)?;
        let old = self.versions.of(&current, self.store())?;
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
        Ok((new, warning.into_iter().collect()))
    }

    /// Switches to the candidate, and returns once that is committed. `from_job_file` is the job
    /// file, if it was the source, which is refused if more than the rule has changed.
    pub fn deploy(&self, candidate: Candidate, by: &str, from_job_file: Option<&Plan>) -> Result<Deployed> {
        from_job_file.map(|plan| plan.live_change_from(self.plan())).transpose()?;
        self.deploy_as(candidate, by, from_job_file.unwrap_or(self.plan()).probation, from_job_file.is_some())
    }

    /// As [`Self::deploy`], with a probation of this `span`. A version that is not `from_job_file`
    /// outlasts a restart with the job file as it was.
    pub fn deploy_as(&self, candidate: Candidate, by: &str, span: Millis, from_job_file: bool) -> Result<Deployed> {
        let _turn = self.changing.lock();
        let (new, warnings) = self.check(&candidate)?;
        let current = self.history()?.deployments.pop().context("the job's state names no version")?;
        if current.version == new.label {
            return Ok(Deployed { deployment: current.into(), changed: false, warnings });
        }
        warnings.iter().for_each(|warning| self.versions.log.warn(warning));

        let probation_until = (span > Millis::ZERO).then(|| Timestamp::now() + span);
        let deployment = Deployment { replaces: Some(current.number), probation_until, ..Deployment::new(&new, by) };
        let old = self.versions.of(&current, self.store())?;
        let probation = probation_until.map(|until| Probation { deployment: deployment.id, until, old });
        let rule = probation::rule(self.plan(), &new, probation, self.workers)?;
        let base = current.id;
        let deployment = self.switch(Prepared { base, deployment, candidate: Some(candidate), rule, from_job_file })?;
        Ok(Deployed { deployment: deployment.into(), changed: true, warnings })
    }
}

impl Drop for LiveJob {
    fn drop(&mut self) {
        self.job.stop();
        self.finish_savepoints();
    }
}
