//! Creating, restarting, pausing and deleting a server's jobs.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use axum::http::StatusCode;

use super::launch::{JobRecord, JobSlot};
use super::{JobManager, files};
use crate::deploy::{Candidate, Expected, LastingJob, LiveJob, Proposal, Terms};
use crate::job::Plan;
use crate::kafka;
use crate::runtime::{Phase, StoredShape};
use crate::server::{Caller, Change, HostedJob, Problem, Role};
use crate::sql;

/// How long the answer waits to see a new job run or fail. A restore or an outage may take longer.
const STARTING: Duration = Duration::from_secs(30);

impl JobManager {
    /// Fails if the job was deleted while a request waited.
    pub(super) fn slot_of(&self, job: &HostedJob) -> Result<Arc<JobSlot>> {
        let slot = self.jobs.lock().get(&job.name).filter(|slot| std::ptr::eq(&*slot.hosted, job)).cloned();
        Ok(slot.ok_or_else(|| Problem::no_job(&job.name))?)
    }

    /// A job that fails to start is not kept.
    pub fn create_job(
        &self,
        caller: &Caller,
        change: Change,
        from_savepoint: Option<String>,
    ) -> Result<Arc<HostedJob>> {
        let forbidden = Problem::new(StatusCode::FORBIDDEN, "only the operator may start a job from a savepoint");
        ensure!(from_savepoint.is_none() || caller.role == Role::Admin, forbidden);
        ensure!(change.expect.is_none(), "a new job runs no version yet; leave `expect` out");
        let deciding = self.deciding.lock();
        let file = change.job_file.as_ref().context("a new job needs a job file")?;
        let tenant = self.owner(caller, &sql::outline_job(&file.text, &file.path)?.name)?;
        let (plan, record, candidates) = self.draft(caller, tenant, change)?;
        self.check_room(&record)?;
        let slot =
            JobSlot::new(JobRecord { from_savepoint, ..record }, JobSlot::fresh_folder(&self.options.data, &plan.name));
        let _turn = slot.turn.lock();
        self.jobs.lock().insert(plan.name, slot.clone());
        drop(deciding);
        if let Err(error) = self.first_start(&slot, &candidates) {
            self.remove(&slot)?;
            return Err(error);
        }
        Ok(slot.hosted.clone())
    }

    /// The operator deploys a job on behalf of the tenant whose prefix it has.
    pub(super) fn owner(&self, caller: &Caller, job: &str) -> Result<Option<String>> {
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

    fn draft(
        &self,
        caller: &Caller,
        tenant: Option<String>,
        mut change: Change,
    ) -> Result<(Plan, JobRecord, Vec<Candidate>)> {
        let job_file = change.job_file.take().context("starting a job takes its job file")?;
        let plan = self.plan_for(tenant.as_deref(), &job_file)?;
        crate::kafka::check(&plan)?;
        crate::lookup::check(&plan)?;
        let candidates = change.first_versions(&plan, self)?;
        let record = JobRecord {
            name: plan.name.clone(),
            first_stage: Default::default(),
            later_stages: Vec::new(),
            by: caller.name.clone(),
            from_savepoint: None,
            paused: false,
            secrets: Default::default(),
            tenant,
            job_file: job_file.into(),
        };
        Ok((plan, record, candidates))
    }

    fn check_room(&self, JobRecord { name, tenant, .. }: &JobRecord) -> Result<()> {
        let taken = format!("there is a job `{name}` already; deploy to it, or choose another name");
        ensure!(!self.jobs.lock().contains_key(name), Problem::new(StatusCode::CONFLICT, taken));
        let Some(tenant) = tenant else { return Ok(()) };
        let max = self.registry().tenants.get(tenant).map_or(0, |settings| settings.quotas.jobs);
        ensure!(
            self.count_jobs(tenant) < max,
            "the tenant has used up its quota of jobs ({max}); delete one, or ask the operator for more"
        );
        Ok(())
    }

    fn first_start(&self, slot: &JobSlot, candidates: &[Candidate]) -> Result<()> {
        files::make_folder(&slot.folder)?;
        let record = slot.keep(slot.record(), candidates)?;
        *slot.record.lock() = record.clone();
        let live = self.launch(slot)?;
        slot.save(record)?;
        await_start(&live).map(drop)
    }

    /// Stops the job and starts it from another job file, with its state. If that fails, the old one runs again.
    pub fn restart_job(&self, caller: &Caller, job: &HostedJob, change: Change) -> Result<()> {
        let slot = self.slot_of(job)?;
        let (_turn, mut old) = (slot.turn.lock(), slot.record());
        if let running @ Some(_) = change.expect.as_deref() {
            job.live()?.check_expected(Expected { stage: change.stage.as_deref(), running })?;
        }
        let (plan, new, candidates) = self.draft(caller, job.tenant.clone(), change)?;
        ensure!(plan.name == job.name, "the job file is that of `{}`; a job cannot change its name", plan.name);
        self.slot_of(job)?;
        StoredShape::load(&*self.store_of(&slot)?)?.fit(&plan)?;
        let new = JobRecord {
            paused: old.paused,
            from_savepoint: old.from_savepoint.clone(),
            secrets: old.secrets.clone(),
            ..new
        };
        let new = slot.keep(new, &candidates)?;
        let running = |live: Arc<LiveJob>| {
            let stages = 0..live.plan().stage_names().len();
            stages.map(|position| live.stage(position).last_committed()).collect::<Result<Option<Vec<_>>>>()
        };
        // They are of use only with a job file that has their stages.
        let is_as_started = |live: &Arc<LiveJob>| {
            self.plan_for(job.tenant.as_deref(), &old.job_file.clone().into())
                .is_ok_and(|plan| !live.is_reshaped_by(&plan))
        };
        if let Some(Ok(Some(running))) = job.restored().ok().filter(is_as_started).map(running) {
            old = slot.keep(old, &running)?;
        }
        let outcome = self.relaunch(&slot, new).and_then(|live| match await_start(&live)? {
            // A start leaves in place a version or a shape that was deployed over this very one.
            Phase::Running | Phase::Paused => {
                let terms = Terms { probation: plan.probation, ..Terms::by(&caller.name) };
                live.deploy(
                    Proposal { plan: Some(plan.into()), candidates: candidates.into_iter().enumerate().collect() },
                    terms,
                )
                .map(drop)
            }
            _ => Ok(()),
        });
        if outcome.is_err() {
            self.relaunch(&slot, old).and_then(|live| await_start(&live)).ok();
        }
        slot.drop_other_components();
        outcome
    }

    fn relaunch(&self, slot: &JobSlot, record: JobRecord) -> Result<Arc<LastingJob>> {
        slot.hosted.stop("it is being restarted");
        // The launch checks the job file again, in case the tenant has changed meanwhile.
        let saved = {
            let _deciding = self.deciding.lock();
            slot.save(record)
        };
        saved.and(self.launch(slot))
    }

    /// Resuming also starts a job that could not start, or that another process took over.
    pub(super) fn pause_or_resume(&self, job: &HostedJob, paused: bool) -> Result<()> {
        let slot = self.slot_of(job)?;
        let _turn = slot.turn.lock();
        self.slot_of(job)?;
        slot.save(JobRecord { paused, ..slot.record() })?;
        match job.live() {
            Ok(live) if !live.job.has_ended() => job.set_paused(paused),
            _ if paused => Ok(()),
            _ => self.launch(&slot).map(drop),
        }
    }

    /// Deletes the job with its state. Gives what was deleted in Kafka.
    pub fn delete_job(&self, job: &HostedJob, keep_topics: bool) -> Result<Vec<String>> {
        let slot = self.slot_of(job)?;
        let _turn = slot.turn.lock();
        self.slot_of(job)?;
        let running = job.live().map(|live| Plan::clone(live.plan()));
        job.stop("it was being deleted; delete it again, or resume it");
        let in_kafka = || {
            let plan = running.or_else(|_| self.plan_for(job.tenant.as_deref(), &slot.record().job_file.into()))?;
            let owned = if plan.kafka.is_some() { kafka::owned_by(&plan)? } else { Vec::new() };
            if owned.is_empty() { Ok(owned) } else { kafka::reset(&plan).map(|()| owned) }
        };
        let deleted = if keep_topics { Ok(Vec::new()) } else { in_kafka() };
        let deleted =
            deleted.context("the job is stopped, but its topics are left; try again, or pass --keep-topics")?;
        self.remove(&slot)?;
        Ok(deleted)
    }

    fn remove(&self, slot: &JobSlot) -> Result<()> {
        let HostedJob { name, tenant, .. } = &*slot.hosted;
        slot.hosted.stop("it was deleted");
        slot.erase()?;
        self.account(tenant.as_deref()).inspect(|account| account.forget(name));
        self.jobs.lock().remove(name);
        Ok(())
    }
}

fn await_start(job: &LastingJob) -> Result<Phase> {
    let status = job.status_after(Phase::Starting, STARTING);
    ensure!(status.phase != Phase::Failed, "{}", status.cause.unwrap_or_default());
    Ok(status.phase)
}
