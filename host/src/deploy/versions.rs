//! Decides, after every recovery, which version a stage runs.

use std::sync::{Arc, Weak};

use anyhow::{Context, Result};
use parking_lot::Mutex;

use super::probation::{self, Probation, Regression};
use super::{Candidate, Compile, Deployment, History, Host, Version, components, config, savepoints};
use crate::job::Plan;
use crate::model::{Log, LogLine, Timestamp};
use crate::runtime::{Committed, Exchange, Peek, RuleFactory, Snapshot};
use crate::savepoint::SavepointStore;
use crate::state::{Changes, StageRows, Store};

const HOST: &str = "mortise";

pub(super) struct Versions {
    /// In the job file.
    pub position: usize,
    pub name: String,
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
    last_loaded: Mutex<Arc<Version>>,
    regression: Mutex<Option<Regression>>,
}

struct Given {
    candidate: Candidate,
    version: Arc<Version>,
    by: String,
}

fn log_of(stage: &str, job: Log) -> Log {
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
        candidate: Candidate,
        by: &str,
        host: &Host,
        exchange: &dyn Exchange,
        savepoints: &SavepointStore,
    ) -> Result<Self> {
        let (name, plan) = (job.stage_names()[position].to_owned(), Arc::new(job.stage(position)));
        let (compile, log, by) = (host.compile.clone(), log_of(&name, host.log.clone()), by.to_owned());
        let version = Version::load(&candidate, &plan, &compile, &log)?;
        Ok(Self {
            position,
            name,
            loaded: Mutex::new(vec![Arc::downgrade(&version)]),
            last_loaded: Mutex::new(version.clone()),
            given: Mutex::new(Some(Given { candidate, version, by })),
            regression: Mutex::default(),
            job_file_may_lag: exchange.job_file_may_lag(),
            savepoints: savepoints.clone(),
            plan,
            compile,
            log,
        })
    }

    /// The stage's part of the job's store.
    pub fn store(&self, whole: &Arc<dyn Store>) -> Arc<dyn Store> {
        StageRows(&self.name).within(whole, self.plan.shards)
    }

    pub fn last_loaded(&self) -> Arc<Version> {
        self.last_loaded.lock().clone()
    }

    pub fn load(&self, candidate: &Candidate) -> Result<Arc<Version>> {
        let version = Version::load(candidate, &self.plan, &self.compile, &self.log)?;
        let mut known = self.loaded.lock();
        known.retain(|version| version.strong_count() > 0);
        known.push(Arc::downgrade(&version));
        *self.last_loaded.lock() = version.clone();
        Ok(version)
    }

    /// The version that a deployment ran.
    pub fn of(&self, deployment: &Deployment, store: &dyn Store) -> Result<Arc<Version>> {
        let known = self.loaded.lock().iter().filter_map(Weak::upgrade).find(|known| known.label == deployment.version);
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
    fn adopt_given(&self, history: &mut History, committed: &Committed<'_>, changes: &mut Changes) -> Result<bool> {
        let mut slot = self.given.lock();
        let Some(Given { candidate, version, by }) = &*slot else { return Ok(false) };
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
            let (replaces, set) = (running.map(|(number, _)| number), candidate.set.clone());
            let mut deployment = Deployment { replaces, set, ..Deployment::new(version, by) };
            let writing = history.current().map_or(deployment.state_version, |current| current.state_version);
            deployment.check_reads(committed.state_versions(self.position, writing))?;
            if writing < deployment.state_version {
                deployment.savepoint = self.save_way_back(committed)?;
            }
            let surprises = history.current().map(|current| config::surprises(current, candidate));
            surprises.into_iter().flatten().for_each(|warning| self.log.warn(warning));
            components::save(&*self.store(committed.store), &version.digest, candidate, changes)?;
            components::delete(&*self.store(committed.store), &history.push(deployment), changes)?;
        }
        Ok(true)
    }

    /// Saves the state before a migration that a start brings. A node of a cluster has only a part of it.
    fn save_way_back(&self, Committed { plan, store, .. }: &Committed<'_>) -> Result<Option<String>> {
        let advice = "start the old version, and deploy the new one";
        if plan.cluster {
            self.log.warn("the job file's version migrates state with no savepoint; `mortise deploy` would take one");
            return Ok(None);
        }
        let snapshot = Snapshot::begin(Arc::clone(store))?;
        let saved = savepoints::take_for_deploy(&self.savepoints, snapshot, (plan, store), Log::default())?.finish();
        let saved = saved.with_context(|| {
            format!(
                "the job file's version migrates state, and there would be no way back; repair the place of the \
                 savepoints, or {advice} with --force"
            )
        })?;
        self.log.info(format!("the state before the migration is in {}", saved.location));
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
        let history = History::decode(peek(&StageRows(&self.name).key(&History::key()))?.as_deref())?;
        match (&*self.given.lock(), history.current()) {
            (Some(Given { version, by, .. }), Some(current)) if !self.has_seen(&history, version) => {
                Deployment::new(version, by).check_reads([current.state_version])
            }
            _ => Ok(()),
        }
    }

    /// Adds the rows to commit before the rule runs to `all`.
    pub fn recover(&self, committed: &Committed<'_>, all: &mut Changes) -> Result<Arc<RuleFactory>> {
        let (store, mut changes) = (&*self.store(committed.store), Changes::default());
        let mut history = History::load(store)?;
        if self.adopt_given(&mut history, committed, &mut changes)?
            || self.answer_regression(&mut history, committed, &mut changes)?
        {
            history.save(&mut changes);
        }
        let current = history.current().context("the job's state names no version")?;
        let until = current.probation_until.filter(|until| Timestamp::now() < *until);
        let probation = until.zip(history.previous()).map(|(until, previous)| {
            self.of(previous, store).map(|old| Probation { deployment: current.id, until, old })
        });
        changes.iter().for_each(|(key, value)| StageRows(&self.name).set(key, value, all));
        probation::rule(&self.plan, &self.of(current, store)?, probation.transpose()?, 0)
    }

    /// Keeps the regression for the next recovery, which knows by its deployment's id whose it is.
    pub fn note(&self, regression: &Regression) {
        *self.regression.lock() = Some(regression.clone());
    }
}
