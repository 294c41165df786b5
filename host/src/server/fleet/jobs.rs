//! Creating, restarting, pausing and deleting a server's jobs.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use axum::http::StatusCode;

use super::launch::{Berth, Record};
use super::{Fleet, files};
use crate::deploy::{Candidate, LiveJob};
use crate::job::{self, Plan};
use crate::kafka;
use crate::runtime::{Manifest, Phase};
use crate::server::{Caller, Change, Hosted, Problem, Role};

/// How long the answer waits to see a new job run or fail. A restore or an outage may take longer.
const STARTING: Duration = Duration::from_secs(30);

impl Fleet {
    /// Fails if the job was deleted while a request waited.
    pub(super) fn berth_of(&self, job: &Hosted) -> Result<Arc<Berth>> {
        let berth = self.jobs.lock().get(&job.name).filter(|berth| std::ptr::eq(&*berth.hosted, job)).cloned();
        Ok(berth.ok_or_else(|| Problem::no_job(&job.name))?)
    }

    /// A job that fails to start is not kept.
    pub fn create_job(&self, caller: &Caller, change: Change, from_savepoint: Option<String>) -> Result<Arc<Hosted>> {
        let forbidden = Problem::new(StatusCode::FORBIDDEN, "only the operator may start a job from a savepoint");
        ensure!(from_savepoint.is_none() || caller.role == Role::Admin, forbidden);
        let deciding = self.deciding.lock();
        let file = change.job_file.as_ref().context("a new job needs a job file")?;
        let tenant = self.owner(caller, &job::outline(&file.text, &file.path)?.name)?;
        let (plan, record, candidate) = self.draft(caller, tenant, change)?;
        self.check_room(&record)?;
        let berth =
            Berth::new(Record { from_savepoint, ..record }, Berth::fresh_folder(&self.options.data, &plan.name));
        let _turn = berth.turn.lock();
        self.jobs.lock().insert(plan.name, berth.clone());
        drop(deciding);
        if let Err(error) = self.first_start(&berth, &candidate) {
            self.remove(&berth)?;
            return Err(error);
        }
        Ok(berth.hosted.clone())
    }

    /// The operator deploys a job on behalf of the tenant whose prefix it has.
    fn owner(&self, caller: &Caller, job: &str) -> Result<Option<String>> {
        if caller.tenant.is_some() {
            return Ok(caller.tenant.clone());
        }
        for (name, tenant) in &self.registry().tenants {
            if tenant.topic_prefixes.iter().any(|prefix| job.starts_with(prefix)) {
                return Ok(Some(name.clone()));
            } else if let Some(prefix) = tenant.prefix_overlapping_job(job) {
                bail!("the topics of a job `{job}` would overlap the prefix `{prefix}` of tenant `{name}`; rename it");
            }
        }
        Ok(None)
    }

    fn draft(&self, caller: &Caller, tenant: Option<String>, mut change: Change) -> Result<(Plan, Record, Candidate)> {
        let job_file = change.job_file.take().context("starting a job takes its job file")?;
        let plan = self.plan_for(tenant.as_deref(), &job_file)?;
        let candidate = change.apply_to(Candidate::of(&plan, None), self)?;
        let record = Record {
            name: plan.name.clone(),
            component: None,
            config: candidate.config.clone(),
            by: caller.name.clone(),
            from_savepoint: None,
            paused: false,
            tenant,
            job_file,
        };
        Ok((plan, record, candidate))
    }

    fn check_room(&self, Record { name, tenant, .. }: &Record) -> Result<()> {
        let taken = format!("there is a job `{name}` already; deploy to it, or choose another name");
        ensure!(!self.jobs.lock().contains_key(name), Problem::new(StatusCode::CONFLICT, taken));
        let Some(tenant) = tenant else { return Ok(()) };
        let most = self.registry().tenants.get(tenant).map_or(0, |settings| settings.quotas.jobs);
        ensure!(
            self.count_jobs(tenant) < most,
            "the tenant has used up its quota of jobs ({most}); delete one, or ask the operator for more"
        );
        Ok(())
    }

    fn first_start(&self, berth: &Berth, candidate: &Candidate) -> Result<()> {
        files::make_folder(&berth.folder)?;
        let record = berth.keep(berth.record(), candidate)?;
        *berth.record.lock() = record.clone();
        let live = self.launch(berth)?;
        berth.save(record)?;
        await_start(&live).map(drop)
    }

    /// Stops the job and starts it from another job file, with its state. If that fails, the old one runs again.
    pub fn restart_job(&self, caller: &Caller, job: &Hosted, change: Change) -> Result<()> {
        let berth = self.berth_of(job)?;
        let (_turn, mut old) = (berth.turn.lock(), berth.record());
        let (plan, new, candidate) = self.draft(caller, job.tenant.clone(), change)?;
        ensure!(plan.name == job.name, "the job file is that of `{}`; a job cannot change its name", plan.name);
        self.berth_of(job)?;
        Manifest::load(&*self.store_of(&berth)?)?.map(|stored| stored.admit(&plan)).transpose()?;
        let new = Record { paused: old.paused, from_savepoint: old.from_savepoint.clone(), ..new };
        let new = berth.keep(new, &candidate)?;
        if let Ok(Some(running)) = job.restored().and_then(|live| live.last_committed()) {
            old = berth.keep(old, &running)?;
        }
        let outcome = self.relaunch(&berth, new).and_then(|live| match await_start(&live)? {
            // A start leaves in place a version that was deployed over this very one.
            Phase::Running | Phase::Paused => live.deploy(candidate, &caller.name, None).map(drop),
            _ => Ok(()),
        });
        if outcome.is_err() {
            self.relaunch(&berth, old).and_then(|live| await_start(&live)).ok();
        }
        berth.drop_other_components();
        outcome
    }

    fn relaunch(&self, berth: &Berth, record: Record) -> Result<Arc<LiveJob>> {
        berth.hosted.stop("it is being restarted");
        // The launch checks the job file again, in case the tenant has changed meanwhile.
        let saved = {
            let _deciding = self.deciding.lock();
            berth.save(record)
        };
        saved.and(self.launch(berth))
    }

    /// Resuming also starts a job that could not start, or that another process took over.
    pub(super) fn pause_or_resume(&self, job: &Hosted, paused: bool) -> Result<()> {
        let berth = self.berth_of(job)?;
        let _turn = berth.turn.lock();
        self.berth_of(job)?;
        berth.save(Record { paused, ..berth.record() })?;
        match job.live() {
            Ok(live) if !live.job.has_ended() => job.set_paused(paused),
            _ if paused => Ok(()),
            _ => self.launch(&berth).map(drop),
        }
    }

    /// Deletes the job with its state. Gives what was deleted in Kafka.
    pub fn delete_job(&self, job: &Hosted, keep_topics: bool) -> Result<Vec<String>> {
        let berth = self.berth_of(job)?;
        let _turn = berth.turn.lock();
        self.berth_of(job)?;
        let running = job.live().map(|live| Plan::clone(live.plan()));
        job.stop("it was being deleted; delete it again, or resume it");
        let in_kafka = || {
            let plan = running.or_else(|_| self.plan_for(job.tenant.as_deref(), &berth.record().job_file))?;
            let owned = if plan.kafka.is_some() { kafka::owned_by(&plan)? } else { Vec::new() };
            if owned.is_empty() { Ok(owned) } else { kafka::reset(&plan).map(|()| owned) }
        };
        let deleted = if keep_topics { Ok(Vec::new()) } else { in_kafka() };
        let deleted =
            deleted.context("the job is stopped, but its topics are left; try again, or pass --keep-topics")?;
        self.remove(&berth)?;
        Ok(deleted)
    }

    fn remove(&self, berth: &Berth) -> Result<()> {
        let Hosted { name, tenant, .. } = &*berth.hosted;
        berth.hosted.stop("it was deleted");
        berth.erase()?;
        self.account(tenant.as_deref()).inspect(|account| account.forget(name));
        self.jobs.lock().remove(name);
        Ok(())
    }
}

fn await_start(live: &LiveJob) -> Result<Phase> {
    let status = live.job.status_after(Phase::Starting, STARTING);
    ensure!(status.phase != Phase::Failed, "{}", status.cause.unwrap_or_default());
    Ok(status.phase)
}
