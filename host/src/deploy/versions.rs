//! Decides, after every recovery, which version a stage runs.

use std::sync::{Arc, Weak};

use anyhow::{Context, Result};
use parking_lot::Mutex;

use super::probation::{self, Probation, Regression};
use super::{Candidate, Compile, Deployment, History, Host, Version, components, config, savepoints};
use crate::job::Plan;
use crate::model::{Log, LogLine, Timestamp};
use crate::runtime::{Committed, Peek, RuleFactory, Snapshot};
use crate::savepoint::SavepointStore;
use crate::state::{Changes, StageRows, Store};

pub(super) const HOST: &str = "mortise";

pub(super) struct Versions {
    /// In the job file.
    pub position: usize,
    pub name: String,
    pub stored_as: String,
    /// The stage's own.
    pub plan: Arc<Plan>,
    pub compile: Compile,
    pub log: Log,
    /// What the job was started with. It counts for as long as no commit is known to have seen it.
    given: Mutex<Option<Given>>,
    job_file_may_lag: bool,
    savepoints: SavepointStore,
    /// A version lives as long as a rule uses it.
    loaded: Mutex<Vec<Weak<Version>>>,
    /// The last one loaded also outlives a recovery, which then need not open it again.
    last_loaded: Mutex<Option<Arc<Version>>>,
    regression: Mutex<Option<Regression>>,
}

/// The version that a stage starts with.
#[derive(Clone)]
pub(super) struct Given {
    pub candidate: Candidate,
    pub version: Arc<Version>,
    pub by: String,
    /// Without one it is the job file's, and runs unless a deploy has replaced this very version.
    pub order: Option<Order>,
}

/// A stage's part in a deploy or a rollback that changes the job's shape.
#[derive(Clone)]
pub(super) struct Order {
    pub deployment: Deployment,
    pub from_job_file: bool,
}

/// What a start with a changed job file does to the job's shape.
#[derive(Clone, Default)]
pub(super) struct News {
    pub changes: Vec<String>,
    pub discards_state: bool,
    /// Of the state before.
    pub savepoint: Option<String>,
}

pub(super) fn log_of(stage: &str, job: Log) -> Log {
    if stage.is_empty() {
        return job;
    }
    let stage = stage.to_owned();
    Log::to(move |line| job.write(LogLine { message: format!("stage `{stage}`: {}", line.message), ..line }))
}

impl Versions {
    pub fn new(
        job: &Plan,
        position: usize,
        given: Option<Given>,
        host: &Host,
        job_file_may_lag: bool,
        savepoints: &SavepointStore,
    ) -> Self {
        let (name, version) =
            (job.stage_names()[position].to_owned(), given.as_ref().map(|given| given.version.clone()));
        Self {
            position,
            stored_as: job.stored_name(position).to_owned(),
            plan: Arc::new(job.stage(position)),
            compile: host.compile.clone(),
            log: log_of(&name, host.log.clone()),
            name,
            loaded: Mutex::new(version.iter().map(Arc::downgrade).collect()),
            last_loaded: Mutex::new(version),
            given: Mutex::new(given),
            regression: Mutex::default(),
            job_file_may_lag,
            savepoints: savepoints.clone(),
        }
    }

    /// The stage's part of the job's store.
    pub fn store(&self, whole: &Arc<dyn Store>) -> Arc<dyn Store> {
        StageRows(&self.stored_as).within(whole, self.plan.shards)
    }

    pub fn last_loaded(&self) -> Option<Arc<Version>> {
        self.last_loaded.lock().clone()
    }

    pub fn load(&self, candidate: &Candidate) -> Result<Arc<Version>> {
        let version = Version::load(candidate, &self.plan, &self.compile, &self.log)?;
        let mut known = self.loaded.lock();
        known.retain(|version| version.strong_count() > 0);
        known.push(Arc::downgrade(&version));
        *self.last_loaded.lock() = Some(version.clone());
        Ok(version)
    }

    /// The version that a deployment ran.
    pub fn of(&self, deployment: &Deployment, store: &dyn Store) -> Result<Arc<Version>> {
        // Two builds of one source may share a label.
        let is_it = |known: &Arc<Version>| known.label == deployment.version && known.digest == deployment.digest;
        let known = self.loaded.lock().iter().filter_map(Weak::upgrade).find(is_it);
        known.map_or_else(|| self.load(&components::load(store, deployment)?), Ok)
    }

    /// Why the deployment of this id failed its probation, if it has.
    pub fn regression_of(&self, id: u32) -> Option<Regression> {
        self.regression.lock().clone().filter(|regression| regression.deployment == id)
    }

    /// The job file has changed since the start, so no later recovery may take the start's version for news.
    pub fn forget_given(&self) {
        self.given.lock().take();
    }

    /// Whether the job file's version is nothing new. One node's file may be older than another's.
    fn has_seen(&self, history: &History, version: &Version) -> bool {
        history.from_job_file.as_ref() == Some(&version.label)
            || self.job_file_may_lag && history.deployments.iter().any(|known| known.version == version.label)
    }

    /// Deploys the version that the job was started with, if the job file has changed since it last ran.
    fn adopt_given(
        &self,
        history: &mut History,
        (committed, news): (&Committed<'_>, &News),
        changes: &mut Changes,
    ) -> Result<bool> {
        let mut slot = self.given.lock();
        let Some(Given { candidate, version, by, order }) = &*slot else { return Ok(false) };
        if let Some(Order { deployment, from_job_file }) = order {
            if history.deployments.iter().any(|known| known.id == deployment.id) {
                *slot = None;
                return Ok(false);
            }
            if *from_job_file {
                history.from_job_file = Some(version.label.clone());
            }
            return self.push(history, (deployment.clone(), candidate), committed, changes).map(|()| true);
        }
        let running = history.current().map(|current| (current.number, current.version.clone()));
        if self.has_seen(history, version) {
            if let Some((_, deployed)) = running.filter(|(_, deployed)| *deployed != version.label) {
                self.log.info(format!("going on with version {deployed}, which was deployed over the job file's"));
            }
            *slot = None;
            return Ok(false);
        }
        history.from_job_file = Some(version.label.clone());
        if running.as_ref().is_none_or(|(_, deployed)| *deployed != version.label) {
            let new = Deployment { set: candidate.set.clone(), ..Deployment::new(version, by) };
            let mut deployment = history.current().map_or(new.clone(), |current| self.reshaped(current, new, news));
            let writing = history.current().map_or(deployment.state_version, |current| current.state_version);
            deployment.check_reads(committed.state_versions(self.position, writing))?;
            if writing < deployment.state_version && deployment.savepoint.is_none() {
                deployment.savepoint = self.save_way_back(committed, "version migrates")?;
            }
            let surprises = history.current().map(|current| config::surprises(current, candidate));
            surprises.into_iter().flatten().for_each(|warning| self.log.warn(warning));
            self.push(history, (deployment, candidate), committed, changes)?;
        }
        Ok(true)
    }

    fn push(
        &self,
        history: &mut History,
        (deployment, candidate): (Deployment, &Candidate),
        committed: &Committed<'_>,
        changes: &mut Changes,
    ) -> Result<()> {
        let store = self.store(committed.store);
        components::save(&*store, &deployment.digest, candidate, changes)?;
        components::delete(&*store, &history.push(deployment), changes)
    }

    /// The deployment that follows `current` at this start.
    fn reshaped(&self, current: &Deployment, next: Deployment, news: &News) -> Deployment {
        let News { changes, discards_state, savepoint } = news.clone();
        let shape = Some(self.plan.definition.digest.clone());
        Deployment { shape, shape_changes: changes, discards_state, savepoint, ..current.followed_by(next) }
    }

    /// Notes that the running version goes on in another shape. One from before shapes were kept just gets its name.
    fn adopt_shape(&self, history: &mut History, news: &News) -> bool {
        let (digest, current) = (&self.plan.definition.digest, history.deployments.last_mut());
        let Some(current) = current.filter(|current| current.shape.as_ref() != Some(digest)) else { return false };
        if current.shape.is_none() {
            current.shape = Some(digest.clone());
        } else {
            let next = current.repeated(HOST, "started with a changed job file".to_owned());
            let next = self.reshaped(current, next, news);
            history.push(next);
        }
        true
    }

    /// Saves the state before a start `does` something to it. A node of a cluster has only a part of it.
    pub fn save_way_back(&self, Committed { plan, store, .. }: &Committed<'_>, does: &str) -> Result<Option<String>> {
        let advice = "start the old version, and deploy the new one";
        if plan.cluster {
            self.log.warn(format!("the job file's {does} state with no savepoint; `mortise deploy` would take one"));
            return Ok(None);
        }
        let snapshot = Snapshot::begin(Arc::clone(store))?;
        let saved = savepoints::take_for_deploy(&self.savepoints, snapshot, (plan, store), Log::default())?.finish();
        let saved = saved.with_context(|| {
            format!(
                "the job file's {does} state, and there would be no way back; repair the place of the \
                 savepoints, or {advice} with --force"
            )
        })?;
        self.log.info(format!("the state before this change is in {}", saved.location));
        Ok(Some(saved.name))
    }

    /// Rolls back a version that has failed its probation or, if that is unsafe, ends the probation.
    fn answer_regression(
        &self,
        history: &mut History,
        committed: &Committed<'_>,
        changes: &mut Changes,
    ) -> Result<bool> {
        let on_probation = history.current().filter(|current| current.probation_until.is_some());
        let (Some(current), Some(previous)) = (on_probation, history.previous()) else { return Ok(false) };
        let Some(regression) = self.regression_of(current.id) else { return Ok(false) };
        let (new, old) = (&current.version, &previous.version);
        if let Err(unsafe_because) =
            previous.check_reads(committed.state_versions(self.position, current.state_version))
        {
            self.log
                .error(format!("version {new} stays, although {regression}. Rolling back is unsafe: {unsafe_because}"));
            history.deployments.last_mut().into_iter().for_each(|current| current.probation_until = None);
            return Ok(true);
        }
        self.log.error(format!("rolled back from version {new} to {old}, because {regression}"));
        let rollback = previous.repeated(HOST, format!("rolled back from {new}, because {regression}"));
        components::delete(&*self.store(committed.store), &history.push(rollback), changes)?;
        Ok(true)
    }

    pub fn vet(&self, peek: Peek<'_>) -> Result<()> {
        let history = History::decode(peek(&StageRows(&self.stored_as).key(&History::key()))?.as_deref())?;
        match (&*self.given.lock(), history.current()) {
            (Some(Given { version, by, order: None, .. }), Some(current)) if !self.has_seen(&history, version) => {
                Deployment::new(version, by).check_reads([current.state_version])
            }
            _ => Ok(()),
        }
    }

    /// Adds the rows to commit before the rule runs to `all`.
    pub fn recover(&self, committed: &Committed<'_>, news: &News, all: &mut Changes) -> Result<Arc<RuleFactory>> {
        let (store, mut changes) = (&*self.store(committed.store), Changes::default());
        let mut history = History::load(store)?;
        let has_changed = self.adopt_given(&mut history, (committed, news), &mut changes)?
            || self.answer_regression(&mut history, committed, &mut changes)?;
        if self.adopt_shape(&mut history, news) || has_changed {
            history.save(&mut changes);
        }
        let current = history.current().context("the job's state names no version")?;
        changes.iter().for_each(|(key, value)| StageRows(&self.stored_as).set(key, value, all));
        self.rule_of(current, history.previous(), store, 0)
    }

    /// The rule of a deployment, on probation against the `previous` one for as long as it says.
    pub fn rule_of(
        &self,
        deployment: &Deployment,
        previous: Option<&Deployment>,
        store: &dyn Store,
        warm: usize,
    ) -> Result<Arc<RuleFactory>> {
        let until = deployment.probation_until.filter(|until| Timestamp::now() < *until);
        let probation = until.zip(previous).map(|(until, previous)| {
            self.of(previous, store).map(|old| Probation { deployment: deployment.id, until, old })
        });
        probation::rule(&self.plan, &self.of(deployment, store)?, (deployment, probation.transpose()?), warm)
    }

    /// Keeps the regression for the next recovery, which knows by its deployment's id whose it is.
    pub fn note(&self, regression: &Regression) {
        *self.regression.lock() = Some(regression.clone());
    }
}
