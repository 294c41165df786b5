//! The site of `mortise serve`: many jobs, of tenants who do not trust each other.

mod audit;
mod compiler;
mod files;
mod jobs;
mod launch;
mod quota;
mod registry;
mod tenant;
mod tenants;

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

use super::{Caller, Hosted, JobFile, Site};
use crate::job::Plan;
use crate::model::Log;
use crate::rocks::Rocks;
use crate::runtime::{Pool, Share};
use compiler::Compiler;
use launch::Berth;
use quota::Account;
use registry::Registry;

pub struct Options {
    pub data: PathBuf,
    /// The file of connections, which is read whenever it is needed and may be missing.
    pub connections: PathBuf,
    pub workers: usize,
    pub store_bytes: usize,
    pub largest_component_bytes: usize,
    pub compile: CompileLimits,
    /// Replaces the token in the file `admin-token`.
    pub new_admin_token: bool,
    pub log: Log,
}

pub struct Fleet {
    options: Options,
    pub audit: Audit,
    pool: Pool,
    /// For the operator's own jobs.
    share: Share,
    rocks: Rocks,
    compiler: Arc<Compiler>,
    /// Held while tenants, tokens or the job files change, since each is checked against the others.
    deciding: Mutex<()>,
    /// As it is on disk.
    registry: Mutex<Arc<Registry>>,
    accounts: Mutex<BTreeMap<String, Arc<Account>>>,
    /// By name. A job's name starts with a prefix of its tenant's, so no two tenants can want the same.
    jobs: Mutex<BTreeMap<String, Arc<Berth>>>,
    ready: AtomicBool,
    _lock: File,
}

impl Fleet {
    /// Takes the data folder and reads it. No job runs until [`Self::start_jobs`].
    pub fn open(options: Options) -> Result<Self> {
        let _lock = files::claim(&options.data)?;
        let (registry, pool) = (Registry::open(&options)?, Pool::among_strangers(options.workers));
        let accounts = registry.tenants.iter().map(|(name, tenant)| (name.clone(), Account::new(&pool, tenant.quotas)));
        let fleet = Self {
            audit: Audit::open(options.data.join("audit.jsonl"), options.log.clone())?,
            share: pool.share(Quotas::default().cpu_weight),
            rocks: Rocks::for_many(options.store_bytes),
            compiler: Arc::new(Compiler::new(options.data.join("compiled"), options.compile)?),
            deciding: Mutex::default(),
            accounts: Mutex::new(accounts.collect()),
            registry: Mutex::new(Arc::new(registry)),
            jobs: Mutex::new(Berth::find_all(&options.data)?),
            ready: AtomicBool::new(false),
            pool,
            options,
            _lock,
        };
        fleet.connections()?;
        Ok(fleet)
    }

    /// Brings back every job. One that cannot start is listed as failed, with the cause.
    pub fn start_jobs(&self, stop: &AtomicBool) {
        for berth in self.berths().iter().take_while(|_| !stop.load(Relaxed)) {
            let _turn = berth.turn.lock();
            if berth.hosted.live().is_err()
                && let Err(error) = self.launch(berth)
            {
                self.log_of(berth).error(format!("cannot start: {error:#}"));
            }
        }
        self.ready.store(true, Relaxed);
    }

    /// Lets every job commit, all at once, and waits for them.
    pub fn stop_jobs(&self) {
        self.ready.store(false, Relaxed);
        let running: Vec<_> = self.berths().iter().filter_map(|berth| berth.hosted.live().ok()).collect();
        running.iter().for_each(|live| live.job.begin_stop());
        running.iter().for_each(|live| live.job.stop());
    }

    fn berths(&self) -> Vec<Arc<Berth>> {
        self.jobs.lock().values().cloned().collect()
    }

    fn registry(&self) -> Arc<Registry> {
        self.registry.lock().clone()
    }

    fn account(&self, tenant: Option<&str>) -> Option<Arc<Account>> {
        self.accounts.lock().get(tenant?).cloned()
    }
}

impl Site for Fleet {
    fn authenticate(&self, token: &str) -> Option<Caller> {
        let Grant { name, tenant, role } = self.registry().grant_of(token)?.clone();
        let turns = self.account(tenant.as_deref()).map(|account| account.turns.clone());
        Some(Caller { name, tenant, role, turns })
    }

    fn all_jobs(&self) -> Vec<Arc<Hosted>> {
        self.jobs.lock().values().map(|berth| berth.hosted.clone()).collect()
    }

    fn is_ready(&self) -> bool {
        self.ready.load(Relaxed)
    }

    fn largest_component_bytes(&self) -> usize {
        self.options.largest_component_bytes
    }

    fn plan(&self, job: &Hosted, file: &JobFile) -> Result<Plan> {
        self.plan_for(job.tenant.as_deref(), file)
    }

    fn set_paused(&self, job: &Hosted, paused: bool) -> Result<()> {
        self.pause_or_resume(job, paused)
    }

    fn fleet(&self) -> Option<&Fleet> {
        Some(self)
    }
}
