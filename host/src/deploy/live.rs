//! A running job whose rule can be changed.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::probation::{self, Probation};
use super::shadowing::Shadowing;
use super::versions::Versions;
use super::{Candidate, Compile, Deployment, History, Version, components};
use crate::cluster::{self, Node};
use crate::commit::Routes;
use crate::job::Plan;
use crate::model::{Log, Millis, Timestamp};
use crate::runtime::{Amendment, Committed, Gate, Job, JobSpec, Observers, Program, Share};
use crate::savepoint::{Listed, Reason, Savepoint, Shelf, Taking};
use crate::state::{Changes, Store};

/// A deploy takes no savepoint while this many are still being written.
const MOST_SAVEPOINTS_AT_ONCE: usize = 3;

/// What the process lends a job.
#[derive(Clone)]
pub struct Host {
    pub share: Share,
    pub workers: usize,
    pub compile: Compile,
    pub gate: Option<Arc<dyn Gate>>,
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
    pub shelf: Shelf,
    pub from_savepoint: Option<Savepoint>,
    pub observers: Observers,
    pub paused: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Deployed {
    pub deployment: Deployment,
    /// False if this version was running already.
    pub changed: bool,
    pub warnings: Vec<String>,
}

pub struct LiveJob {
    pub job: Job,
    pub shelf: Shelf,
    pub(super) versions: Arc<Versions>,
    pub(super) workers: usize,
    /// Held for the whole of a change, so that changes take turns.
    pub(super) changing: Mutex<()>,
    pub(super) shadowing: Mutex<Option<Shadowing>>,
    savepoints: Arc<Mutex<Vec<Taking>>>,
}

/// A change of version, ready for the commit that makes it.
pub(super) struct Switch {
    /// The id of the deployment that it was prepared against.
    pub base: u32,
    pub deployment: Deployment,
    pub candidate: Option<Candidate>,
    pub program: Arc<Program>,
    pub from_job_file: bool,
}

impl LiveJob {
    /// Checks the version, and starts the job in the background.
    pub fn start(host: Host, start: Start) -> Result<Self> {
        let Host { share, workers, compile, gate, log } = host;
        let Start { plan, routes, store, durable, candidate, by, shelf, from_savepoint, observers, paused } = start;
        let versions = Arc::new(Versions::new(plan.clone(), candidate, by, compile, log.clone())?);
        let first_state = from_savepoint.map(|savepoint| {
            let name = savepoint.name().to_owned();
            savepoint.replacement(&plan, Some(name), Changes::default())
        });
        let first_state = first_state.transpose()?;
        let mut spec = JobSpec {
            plan,
            routes,
            store,
            durable,
            share,
            programs: versions.clone(),
            observers,
            gate,
            log,
            peers: None,
        };
        if spec.plan.cluster {
            spec.peers = Some(Arc::new(Node::new(&spec)?));
        }
        let job = Job::start(spec, first_state, paused);
        let (changing, shadowing, savepoints) = Default::default();
        Ok(Self { job, shelf, versions, workers, changing, shadowing, savepoints })
    }

    pub fn plan(&self) -> &Arc<Plan> {
        &self.job.spec.plan
    }

    /// The last commit. It is incomplete while the job restores it.
    pub fn store(&self) -> &dyn Store {
        self.job.spec.peers.as_ref().map_or(&*self.job.spec.store, |peers| peers.store())
    }

    pub fn history(&self) -> Result<History> {
        History::load(self.store())
    }

    /// The history once the job has recovered and committed all that it has done so far.
    pub(super) fn settled_history(&self) -> Result<(History, Deployment)> {
        self.job.amend(Box::new(|_| Ok(Amendment::default())))?;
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
            return Ok(Deployed { deployment: current, changed: false, warnings });
        }
        warnings.iter().for_each(|warning| self.versions.log.warn(warning));

        let probation_until = (span > Millis::ZERO).then(|| Timestamp::now() + span);
        let deployment = Deployment { replaces: Some(current.number), probation_until, ..Deployment::new(&new, by) };
        let old = self.versions.of(&current, self.store())?;
        let probation = probation_until.map(|until| Probation { deployment: deployment.id, until, old });
        let program = probation::program(self.plan(), &new, probation, self.workers)?;
        let base = current.id;
        let deployment =
            self.switch(Switch { base, deployment, candidate: Some(candidate), program, from_job_file })?;
        Ok(Deployed { deployment, changed: true, warnings })
    }

    pub(super) fn switch(&self, mut switch: Switch) -> Result<Deployment> {
        let (versions, shelf, savepoints) = (self.versions.clone(), self.shelf.clone(), self.savepoints.clone());
        let (id, version) = (switch.deployment.id, switch.deployment.version.clone());
        self.job.amend(Box::new(move |committed| {
            let (store, mut changes) = (&**committed.store, Changes::default());
            let mut history = History::load(store)?;
            if let Some(regression) = versions.regression_of(id) {
                bail!("version {} was rolled back at once, because {regression}", switch.deployment.version);
            }
            if history.deployments.iter().any(|known| known.id == id) {
                return Ok(Amendment::default());
            }
            let current = history.current().filter(|current| current.id == switch.base);
            let current =
                current.context("the job changed its version meanwhile; look at its history, and try again")?;
            let being_written = committed.running.then_some(current.state_version);
            switch
                .deployment
                .check_reads(committed.totals.keys_by_state_version.keys().copied().chain(being_written))?;
            if let Some(candidate) = &switch.candidate {
                components::save(store, &switch.deployment.digest, candidate, &mut changes)?;
                // A node has only some of the state.
                if !versions.plan.cluster {
                    switch.deployment.savepoint = take_in_background(&shelf, committed, &savepoints, &versions.log)?;
                }
            }
            if switch.from_job_file {
                versions.forget_given();
                history.from_job_file = Some(switch.deployment.version.clone());
            }
            components::delete(store, &history.push(switch.deployment.clone()), &mut changes)?;
            history.save(&mut changes);
            Ok(Amendment { changes, program: Some(switch.program.clone()), retries: Vec::new() })
        }))?;
        self.shadowing.lock().take();
        self.versions.log.info(format!("now running version {version}"));
        self.history()?
            .deployments
            .into_iter()
            .find(|known| known.id == id)
            .context("the job's state was replaced meanwhile")
    }

    /// Takes a savepoint of all that the job has done so far.
    pub fn savepoint(&self, shelf: Shelf) -> Result<Listed> {
        if self.plan().cluster {
            return cluster::savepoint(self.plan(), &shelf);
        }
        if self.job.has_ended() {
            ensure!(self.history()?.current().is_some(), "the job has no state to save");
            return shelf.take(self.job.spec.store.clone(), Reason::Manual)?.finish();
        }
        self.settled_history()?;
        let (begun, taking) = crossbeam_channel::unbounded();
        self.job.amend(Box::new(move |committed| {
            if begun.is_empty() {
                begun.send(shelf.take(committed.store.clone(), Reason::Manual)?).ok();
            }
            Ok(Amendment::default())
        }))?;
        taking.recv()?.finish()
    }

    /// Waits for the savepoints that deploys have begun.
    pub(super) fn finish_savepoints(&self) {
        let all = std::mem::take(&mut *self.savepoints.lock());
        all.into_iter().for_each(|taking| report(taking, &self.versions.log));
    }
}

impl Drop for LiveJob {
    fn drop(&mut self) {
        self.job.stop();
        self.finish_savepoints();
    }
}

fn report(taking: Taking, log: &Log) {
    if let Err(error) = taking.finish() {
        log.warn(format!("{error:#}"));
    }
}

fn take_in_background(
    shelf: &Shelf,
    committed: &Committed<'_>,
    all: &Mutex<Vec<Taking>>,
    log: &Log,
) -> Result<Option<String>> {
    let mut all = all.lock();
    all.extract_if(.., |taking| taking.is_finished()).for_each(|taking| report(taking, log));
    if all.len() >= MOST_SAVEPOINTS_AT_ONCE {
        log.warn("this deploy takes no savepoint, since those of earlier ones are still being written");
        return Ok(None);
    }
    all.push(shelf.take(committed.store.clone(), Reason::Deploy)?);
    Ok(all.last().map(|taking| taking.name.clone()))
}
