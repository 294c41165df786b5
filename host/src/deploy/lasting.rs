//! A job through the changes of its shape. Each ends one [`LiveJob`] at a commit, and starts the next on that state.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use parking_lot::{Mutex, RwLock};

use super::live::Launch;
use super::versions::{Given, News, log_of};
use super::{Candidate, Host, LiveJob, ShapePlan, Site, Version, in_stage};
use crate::job::{Claim, Plan, Secrets};
use crate::model::Timestamp;
use crate::runtime::{Observers, Phase, Status, StoredShape, Superseded};
use crate::savepoint::Savepoint;
use crate::state::Changes;

const LOOK_EVERY: Duration = Duration::from_millis(20);

pub struct Start {
    pub file: JobFileRun,
    pub site: Site,
    pub from_savepoint: Option<Savepoint>,
    /// Of each of the file's stages.
    pub observers: Vec<Observers>,
    pub paused: bool,
}

/// The job file that a process was started with.
#[derive(Clone)]
pub struct JobFileRun {
    /// Its shape runs unless a deploy has replaced this very shape, and so do its versions.
    pub plan: Arc<Plan>,
    /// Of each stage. With none, the job goes on just as it was.
    pub candidates: Vec<Candidate>,
    pub by: String,
    /// Those of later job files, which the stored shape may need.
    pub secrets: Secrets,
    /// Every output goes to the terminal.
    pub prints: bool,
}

pub struct LastingJob {
    pub(super) host: Host,
    site: Site,
    pub(super) file: Mutex<JobFileRun>,
    current: Mutex<Option<Arc<LiveJob>>>,
    /// Held for the whole of a change, so that changes take turns.
    pub(super) turn: Mutex<()>,
    /// Written while one shape makes way for the next, whose end is not the job's.
    pub(super) switching: RwLock<()>,
    stopping: AtomicBool,
    this: Weak<Self>,
}

impl LastingJob {
    /// Checks the versions, and starts the job in the background.
    pub fn start(host: Host, Start { file, site, from_savepoint, observers, paused }: Start) -> Result<Arc<Self>> {
        file.plan.warnings.iter().for_each(|warning| host.log.warn(warning));
        let (plan, (current, turn, switching, stopping)) = (file.plan.clone(), Default::default());
        let file = Mutex::new(file);
        let job =
            Arc::new_cyclic(|this| Self { host, site, file, current, turn, switching, stopping, this: this.clone() });
        // The folder may be behind the changelog, so this is a guess. The job says so if it was wrong.
        let mut stored = StoredShape::load(&*job.site.store).unwrap_or_default();
        if let Some(savepoint) = from_savepoint.as_ref().filter(|_| stored.manifest.is_none()) {
            stored = savepoint.shape(plan.shards)?;
            if !job.follows(&stored) {
                stored
                    .fit(&stored.claimed_by(&plan, true))
                    .with_context(|| format!("cannot use the savepoint {}", savepoint.name()))?;
            }
        }
        let guess = if job.follows(&stored) { None } else { job.fit_file(&stored).ok() };
        let (arranged, news) = guess.map_or_else(|| job.unfitted_file(), Ok)?;
        let first_state = from_savepoint.map(|savepoint| {
            let name = savepoint.name().to_owned();
            savepoint.replacement(plan.shards, Some(name), Changes::default(), Timestamp::now())
        });
        job.launch(Launch {
            given: job.given_by_file(&arranged)?,
            plan: arranged,
            observers,
            news,
            first_state,
            paused,
        })?;
        if plan.cluster {
            let this = job.this.clone();
            thread::Builder::new().name("shadow-orders".into()).spawn(move || Self::follow_shadow_orders(&this))?;
        }
        Ok(job)
    }

    /// Do not keep the result: a change of shape ends it.
    pub fn current(&self) -> Arc<LiveJob> {
        self.current.lock().clone().expect("the start has launched one")
    }

    pub fn status(&self) -> Status {
        let (settled, live) = (self.switching.try_read(), self.current());
        let status = live.job.status();
        let phase = match status.phase {
            Phase::Stopped | Phase::Failed if settled.is_none() => Phase::Starting,
            Phase::Starting if settled.is_some() && live.job.has_ended() && self.stopping.load(Relaxed) => {
                Phase::Stopped
            }
            phase => phase,
        };
        Status { phase, ..status }
    }

    /// The status once the job has left `phase`, or after `timeout`.
    pub fn status_after(&self, phase: Phase, timeout: Duration) -> Status {
        let began = Instant::now();
        loop {
            let waited = self.current().job.status_after(phase, LOOK_EVERY.min(timeout)).phase == phase;
            let status = self.status();
            if status.phase != phase || began.elapsed() >= timeout {
                return status;
            } else if !waited {
                thread::sleep(LOOK_EVERY);
            }
        }
    }

    /// Asks the job to commit and end.
    pub fn begin_stop(&self) {
        self.stopping.store(true, Relaxed);
        self.current().job.begin_stop();
    }

    pub fn stop(&self) {
        self.begin_stop();
        let _settled = self.switching.read();
        self.current().job.stop();
    }

    /// Whether any shape has recovered the job's state in this process. From then on the job file has no say.
    fn has_run(&self) -> bool {
        self.current().job.has_recovered()
    }

    /// Whether the stored shape goes on in place of the job file's.
    fn follows(&self, stored: &StoredShape) -> bool {
        let JobFileRun { plan, candidates, .. } = &*self.file.lock();
        stored.digest().is_some_and(|own| own != plan.definition.digest)
            && (candidates.is_empty() || stored.has_seen(plan))
    }

    fn fit_file(&self, stored: &StoredShape) -> Result<(Arc<Plan>, News)> {
        let JobFileRun { plan, candidates, .. } = self.file.lock().clone();
        let (arranged, consequences) = stored.fit(&stored.claimed_by(&plan, !candidates.is_empty()))?;
        let (discards_state, shape) = (consequences.discards_state, ShapePlan::new(&plan, stored, consequences)?);
        if !shape.changes.is_empty() || discards_state {
            shape.tell(&self.host.log);
        }
        Ok((arranged, News { changes: shape.summary(), discards_state, savepoint: None }))
    }

    /// The job file as it would run on no state.
    fn unfitted_file(&self) -> Result<(Arc<Plan>, News)> {
        let plan = self.file.lock().plan.claiming(Claim { replaces: None, from_job_file: true, at: Timestamp::now() });
        Ok((StoredShape::default().fit(&plan)?.0, News::default()))
    }

    /// The job with the shape that had this `text`.
    pub(super) fn with_shape(&self, text: &str) -> Result<Plan> {
        let JobFileRun { plan, secrets, .. } = self.file.lock().clone();
        plan.with_shape(text, &secrets).map(|plan| self.as_run_here(plan))
    }

    pub(super) fn as_run_here(&self, plan: Plan) -> Plan {
        if self.file.lock().prints { plan.without_outputs() } else { plan }
    }

    fn given_by_file(&self, plan: &Plan) -> Result<Vec<Option<Given>>> {
        let JobFileRun { plan: file, candidates, by, .. } = self.file.lock().clone();
        let of_stage = |(position, name): (usize, &str)| {
            let namesake = file.stage_names().iter().position(|own| *own == name).and_then(|at| candidates.get(at));
            let Some(candidate) = namesake.cloned() else { return Ok(None) };
            let version = in_stage(name, self.load(plan, position, &candidate))?;
            Ok(Some(Given { candidate, version, by: by.clone(), order: None }))
        };
        plan.stage_names().into_iter().enumerate().map(of_stage).collect()
    }

    pub(super) fn load(&self, plan: &Plan, position: usize, candidate: &Candidate) -> Result<Arc<Version>> {
        let log = log_of(plan.stage_names()[position], self.host.log.clone());
        Version::load(candidate, &plan.stage(position), &self.host.compile, &log)
    }

    /// Goes on with whichever shape the state calls for. The caller holds the turn, and is switching.
    pub(super) fn go_on_from(&self, stored: &StoredShape) -> Result<()> {
        let is_first = !self.has_run();
        let (plan, news) = match stored.text.as_ref().filter(|_| self.follows(stored) || !is_first) {
            Some(text) => {
                let plan = self.with_shape(text)?;
                if plan.definition.digest != self.file.lock().plan.definition.digest {
                    self.host.log.warn(
                        "going on with the shape that was deployed over the job file's; `mortise history` shows how they \
                         differ, and `mortise deploy` returns to the file's",
                    );
                }
                (stored.fit(&plan)?.0, News::default())
            }
            None => self.fit_file(stored)?,
        };
        // The file's versions are for the file's shape.
        let is_files = is_first && plan.definition.digest == self.file.lock().plan.definition.digest;
        let given = if is_files { self.given_by_file(&plan)? } else { vec![None; plan.stage_names().len()] };
        self.relaunch(plan, given, news).map(drop)
    }

    /// Ends the running shape at a commit, and starts this one. The caller holds the turn, and is switching.
    pub(super) fn relaunch(&self, plan: Arc<Plan>, given: Vec<Option<Given>>, news: News) -> Result<Arc<LiveJob>> {
        let old = self.current();
        let observers = (0..given.len())
            .map(|at| old.stage_like(&plan, at).map_or_else(Observers::default, |own| own.observers().clone()));
        let observers = observers.collect();
        // A shadow shares those observers, and could not read the new shape's records.
        old.shadowing.lock().clear();
        old.job.stop();
        let new = self.launch(Launch {
            plan,
            given,
            observers,
            news,
            first_state: None,
            paused: old.job.is_paused_by_request(),
        })?;
        new.job.count_on_from(&old.job);
        new.savepoints.lock().append(&mut old.savepoints.lock());
        Ok(new)
    }

    fn launch(&self, launch: Launch) -> Result<Arc<LiveJob>> {
        let site = Site { routes: self.site.routes.with_outputs_of(&launch.plan), ..self.site.clone() };
        let (live, superseded) = LiveJob::start(self.host.clone(), site, launch)?;
        let (live, this) = (Arc::new(live), self.this.clone());
        let own = Arc::downgrade(&live);
        *self.current.lock() = Some(live.clone());
        if self.stopping.load(Relaxed) {
            live.job.begin_stop();
        }
        thread::Builder::new().name("successor".into()).spawn(move || {
            if let Ok(Superseded(stored)) = superseded.recv()
                && let Some(job) = this.upgrade()
            {
                job.succeed(&own, &stored);
            }
        })?;
        Ok(live)
    }

    fn succeed(&self, superseded: &Weak<LiveJob>, stored: &StoredShape) {
        let (_turn, _switching, live) = (self.turn.lock(), self.switching.write(), self.current());
        if Arc::as_ptr(&live) == superseded.as_ptr()
            && !self.stopping.load(Relaxed)
            && let Err(error) = self.go_on_from(stored)
        {
            live.job.stop();
            live.job.fail(format!("{error:#}"));
        }
    }
}
