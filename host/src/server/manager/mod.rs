//! The backend of `mortise serve`: many jobs, of tenants who do not trust each other.

mod audit;
mod compiler;
mod files;
mod jobs;
mod launch;
mod quota;
mod registry;
mod stored;
mod tenant;
mod tenants;
mod unstarted;

use std::collections::BTreeMap;
use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::Result;
use parking_lot::Mutex;

pub use audit::{Audit, AuditEntry};
pub use compiler::{COMPILE_COMMAND, CompileLimits, compile_confined};
pub use quota::{Quotas, TenantUsage};
pub use registry::{Grant, Issued, TokenView};
pub use tenant::{Tenant, TenantView};

use super::{ApiBackend, Caller, HostedJob, JobFile};
use crate::job::Plan;
use crate::model::Log;
use crate::rocks::Rocks;
use crate::runtime::{Pool, SchedulingGroup};
use compiler::Compiler;
use launch::JobSlot;
use quota::Account;
use registry::Registry;

pub struct Options {
    pub data: PathBuf,
    /// The file of connections, which is read whenever it is needed and may be missing.
    pub connections: PathBuf,
    pub workers: usize,
    pub store_bytes: usize,
    pub max_component_bytes: usize,
    pub compile: CompileLimits,
    /// Replaces the token in the file `admin-token`.
    pub new_admin_token: bool,
    pub log: Log,
}

pub struct JobManager {
    options: Options,
    pub audit: Audit,
    pool: Pool,
    /// For the operator's own jobs.
    group: SchedulingGroup,
    rocks: Rocks,
    compiler: Arc<Compiler>,
    /// Held while tenants, tokens or the job files change, since each is checked against the others.
    deciding: Mutex<()>,
    /// As it is on disk.
    registry: Mutex<Arc<Registry>>,
    accounts: Mutex<BTreeMap<String, Arc<Account>>>,
    /// By name. A job's name starts with a prefix of its tenant's, so no two tenants can want the same.
    jobs: Mutex<BTreeMap<String, Arc<JobSlot>>>,
    ready: AtomicBool,
    _lock: File,
}

impl JobManager {
    /// Takes the data folder and reads it. No job runs until [`Self::start_jobs`].
    pub fn open(options: Options) -> Result<Self> {
        let _lock = files::claim(&options.data)?;
        let (registry, pool) = (Registry::open(&options)?, Pool::with_isolation(options.workers));
        let accounts = registry.tenants.iter().map(|(name, tenant)| (name.clone(), Account::new(&pool, tenant.quotas)));
        let manager = Self {
            audit: Audit::open(options.data.join("audit.jsonl"), options.log.clone())?,
            group: pool.group(Quotas::default().cpu_weight),
            rocks: Rocks::for_many(options.store_bytes),
            compiler: Arc::new(Compiler::new(options.data.join("compiled"), options.compile)?),
            deciding: Mutex::default(),
            accounts: Mutex::new(accounts.collect()),
            registry: Mutex::new(Arc::new(registry)),
            jobs: Mutex::new(JobSlot::find_all(&options.data)?),
            ready: AtomicBool::new(false),
            pool,
            options,
            _lock,
        };
        manager.connections()?;
        Ok(manager)
    }

    /// Brings back every job. One that cannot start is listed as failed, with the cause.
    pub fn start_jobs(&self, stop: &AtomicBool) {
        for slot in self.slots().iter().take_while(|_| !stop.load(Relaxed)) {
            let _turn = slot.turn.lock();
            if slot.hosted.live().is_err()
                && let Err(error) = self.launch(slot)
            {
                self.log_of(slot).error(format!("cannot start: {error:#}"));
            }
        }
        self.ready.store(true, Relaxed);
    }

    /// Lets every job commit, all at once, and waits for them.
    pub fn stop_jobs(&self) {
        self.ready.store(false, Relaxed);
        let running: Vec<_> = self.slots().iter().filter_map(|slot| slot.hosted.lasting().ok()).collect();
        running.iter().for_each(|job| job.begin_stop());
        running.iter().for_each(|job| job.stop());
    }

    fn slots(&self) -> Vec<Arc<JobSlot>> {
        self.jobs.lock().values().cloned().collect()
    }

    fn registry(&self) -> Arc<Registry> {
        self.registry.lock().clone()
    }

    fn account(&self, tenant: Option<&str>) -> Option<Arc<Account>> {
        self.accounts.lock().get(tenant?).cloned()
    }
}

impl ApiBackend for JobManager {
    fn authenticate(&self, token: &str) -> Option<Caller> {
        let Grant { name, tenant, role, .. } = self.registry().grant_of(token)?.clone();
        let turns = self.account(tenant.as_deref()).map(|account| account.turns.clone());
        Some(Caller { name, tenant, role, turns })
    }

    fn all_jobs(&self) -> Vec<Arc<HostedJob>> {
        self.jobs.lock().values().map(|slot| slot.hosted.clone()).collect()
    }

    fn is_ready(&self) -> bool {
        self.ready.load(Relaxed)
    }

    fn max_component_bytes(&self) -> usize {
        self.options.max_component_bytes
    }

    fn plan(&self, job: &HostedJob, file: &JobFile) -> Result<Plan> {
        self.plan_for(job.tenant.as_deref(), file)
    }

    fn set_paused(&self, job: &HostedJob, paused: bool) -> Result<()> {
        self.pause_or_resume(job, paused)
    }

    fn keep_secrets(&self, job: &HostedJob, plan: &Plan) -> Result<()> {
        let (slot, secrets) = (self.slot_of(job)?, plan.definition.secrets());
        let (_turn, mut record) = (slot.turn.lock(), slot.record());
        record.secrets.extend(secrets);
        slot.save(record)
    }

    fn manager(&self) -> Option<&JobManager> {
        Some(self)
    }
}
