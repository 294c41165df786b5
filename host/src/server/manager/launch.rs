//! A job's folder on the server, and starting the job from it.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::stored::StoredJobFile;
use super::{JobManager, files};
use crate::commit::Routes;
use crate::deploy::{Candidate, Compile, Host, JobFileRun, LastingJob, Site, Start};
use crate::job::{self, Origin, Plan, Secrets, Trust};
use crate::model::{Log, LogLine};
use crate::plugin;
use crate::runtime::{Manifest, Observers};
use crate::savepoint::{Savepoint, SavepointStore};
use crate::server::{HostedJob, JobFile, LogBook};
use crate::sql;
use crate::state::Store;

const RECORD: &str = "job.json";
/// Savepoints lie on the server's disk, outside the state quota.
const MAX_TENANT_SAVEPOINTS: usize = 3;

/// What it takes to bring a job back. The versions deployed since it was started are part of its
/// state, since they change with a commit.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct JobRecord {
    pub name: String,
    pub tenant: Option<String>,
    pub job_file: StoredJobFile,
    /// Of the job file's first stage.
    #[serde(flatten)]
    pub first_stage: StageRecord,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub later_stages: Vec<StageRecord>,
    pub by: String,
    pub from_savepoint: Option<String>,
    pub paused: bool,
    /// Of the shapes that were deployed since it was started.
    #[serde(default, skip_serializing_if = "Secrets::is_empty")]
    pub secrets: Secrets,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct StageRecord {
    /// The digest of the component that it was started with, which names that file.
    component: Option<String>,
    config: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    set: Vec<String>,
}

impl JobRecord {
    fn stages(&self) -> impl Iterator<Item = &StageRecord> {
        [&self.first_stage].into_iter().chain(&self.later_stages)
    }
}

/// A job's place on the server, whether or not it runs.
pub(super) struct JobSlot {
    pub hosted: Arc<HostedJob>,
    /// Held while the job is started, paused, restarted or deleted.
    pub turn: Mutex<()>,
    pub record: Mutex<JobRecord>,
    /// A job of the same name gets another, so it never meets files that are still being closed.
    pub folder: PathBuf,
    /// Stays open from one start of the job to the next.
    store: Mutex<Option<Arc<dyn Store>>>,
}

impl JobSlot {
    pub fn new(record: JobRecord, folder: PathBuf) -> Arc<Self> {
        let hosted = Arc::new(HostedJob::new(record.name.clone(), record.tenant.clone(), LogBook::default(), None));
        Arc::new(Self { hosted, turn: Mutex::default(), record: Mutex::new(record), folder, store: Mutex::default() })
    }

    pub fn find_all(data: &Path) -> Result<BTreeMap<String, Arc<Self>>> {
        let mut slots = BTreeMap::new();
        for entry in fs::read_dir(data.join("jobs"))? {
            let folder = entry?.path();
            let record = if folder.is_dir() { files::load::<JobRecord>(&folder.join(RECORD))? } else { continue };
            if let Some(record) = record {
                let twin = slots.insert(record.name.clone(), Self::new(record, folder.clone()));
                ensure!(twin.is_none(), "{} holds a second job of one name; move one away", folder.display());
            } else if folder.extension().is_some_and(|id| id.len() == 8 && hex::decode(id.as_encoded_bytes()).is_ok()) {
                // A crash cut its creation or deletion short.
                fs::remove_dir_all(&folder).with_context(|| format!("cannot delete {}", folder.display()))?;
            }
        }
        Ok(slots)
    }

    pub fn fresh_folder(data: &Path, name: &str) -> PathBuf {
        data.join("jobs").join(format!("{name}.{:08x}", fastrand::u32(..)))
    }

    pub fn record(&self) -> JobRecord {
        self.record.lock().clone()
    }

    pub fn save(&self, record: JobRecord) -> Result<()> {
        files::save(&self.folder.join(RECORD), &record)?;
        *self.record.lock() = record;
        Ok(())
    }

    /// Stores each stage's component, and gives the record that starts with them.
    pub fn keep(&self, record: JobRecord, candidates: &[Candidate]) -> Result<JobRecord> {
        let store = |bytes: &[u8]| {
            let digest = plugin::digest(bytes);
            files::write(&self.component_file(&digest), bytes).map(|()| digest)
        };
        let stage = |Candidate { component, config, set }: &Candidate| {
            Ok(StageRecord {
                component: component.as_deref().map(store).transpose()?,
                config: config.clone(),
                set: set.clone(),
            })
        };
        let mut later_stages = candidates.iter().map(stage).collect::<Result<Vec<_>>>()?;
        Ok(JobRecord { first_stage: later_stages.remove(0), later_stages, ..record })
    }

    pub fn drop_other_components(&self) {
        let own: Vec<_> =
            self.record().stages().filter_map(|stage| Some(self.component_file(stage.component.as_ref()?))).collect();
        for path in fs::read_dir(&self.folder).into_iter().flatten().flatten().map(|entry| entry.path()) {
            if path.extension().is_some_and(|extension| extension == "wasm") && !own.contains(&path) {
                fs::remove_file(path).ok();
            }
        }
    }

    fn component_file(&self, digest: &str) -> PathBuf {
        self.folder.join(format!("{digest}.wasm"))
    }

    /// Once the record has gone the job has, whatever else is left.
    pub fn erase(&self) -> Result<()> {
        files::remove(&self.folder.join(RECORD))?;
        self.store.lock().take();
        fs::remove_dir_all(&self.folder).ok();
        Ok(())
    }
}

pub(super) fn parse(file: &JobFile, trust: Trust) -> Result<Plan> {
    ensure!(file.path.as_os_str().len() <= 4096, "the job file's path is too long");
    let plan = sql::parse_job(&file.text, &job::Context { file: file.path.clone(), trust })?;
    let reads_stdin = plan.inputs.iter().any(|input| input.origin == Origin::Stdin);
    ensure!(!reads_stdin, "a job on a server has no standard input; use `mortise run`");
    Ok(plan)
}

impl JobManager {
    pub(super) fn plan_for(&self, tenant: Option<&str>, file: &JobFile) -> Result<Plan> {
        let Some(tenant) = tenant else { return parse(file, Trust::Operator) };
        // The error may quote the operator's file.
        let defined = self.connections().map_err(|error| {
            self.options.log.error(format!("{error:#}"));
            anyhow!("the server cannot read its connections; ask the operator to look at its log")
        })?;
        let access = self.registry().tenants.get(tenant).context("the tenant has been deleted")?.access(defined);
        parse(file, Trust::Tenant(access))
    }

    /// The server's own log gets the host's lines, but not the plugin's.
    pub(super) fn log_of(&self, JobSlot { hosted, .. }: &JobSlot) -> Log {
        let (server, name) = (self.options.log.clone(), hosted.name.clone());
        let log = hosted.logs.beside(Log::to(move |line| {
            if line.version.is_none() {
                server.write(LogLine { message: format!("job `{name}`: {}", line.message), ..line });
            }
        }));
        self.account(hosted.tenant.as_deref()).map_or(log.clone(), |account| account.ration(log))
    }

    pub(super) fn store_of(&self, slot: &JobSlot) -> Result<Arc<dyn Store>> {
        Ok(match &mut *slot.store.lock() {
            Some(store) => store.clone(),
            none => none.insert(Arc::new(self.rocks.open(&slot.folder)?)).clone(),
        })
    }

    /// Starts the job as its record says. The caller holds its turn, and has stopped it if it ran.
    pub(super) fn launch(&self, slot: &JobSlot) -> Result<Arc<LastingJob>> {
        let started = self.slot_of(&slot.hosted).and_then(|_| self.start(slot));
        slot.hosted.set_live(started.as_ref().cloned().map_err(|error| format!("{error:#}")));
        started
    }

    pub(super) fn compile_for(&self, tenant: Option<String>) -> Compile {
        let memory = self.account(tenant.as_deref()).map(|account| account.guest_memory.clone());
        let compiler = self.compiler.clone();
        Arc::new(move |bytes: &[u8]| Ok(compiler.compile(bytes, &tenant)?.drawing_on(memory.clone())))
    }

    fn start(&self, slot: &JobSlot) -> Result<Arc<LastingJob>> {
        let record = slot.record();
        let JobRecord { name, tenant, job_file, by, from_savepoint, paused, secrets, .. } = record.clone();
        let (account, store) = (self.account(tenant.as_deref()), self.store_of(slot)?);
        let manifest = Manifest::load(&*store)?;
        let stored = manifest.as_ref().map(|manifest| manifest.totals(&store)).transpose()?.unwrap_or_default();
        let quota = account.as_ref().map(|account| account.quota(&name, &stored));
        let plan = Arc::new(self.plan_for(tenant.as_deref(), &job_file.into())?);
        let candidate = |StageRecord { component, config, set }: &StageRecord| {
            let component = component.as_ref().map(|digest| fs::read(slot.component_file(digest))).transpose();
            let component = component.context("cannot read the job's component; deploy it again with --restart")?;
            Ok(Candidate { component: component.map(Arc::from), config: config.clone(), set: set.clone() })
        };

        let group = account.as_ref().map_or(&self.group, |account| &account.group).clone();
        let compile = self.compile_for(tenant);
        let routes = Routes::new(&plan, (!plan.reads_topics()).then(|| slot.folder.join("out")));
        let candidates = record.stages().map(candidate).collect::<Result<_>>()?;
        let start = Start {
            site: Site { routes, store, durable: true, savepoint_store: savepoint_store(slot, &plan) },
            file: JobFileRun { plan, candidates, by, secrets, prints: false },
            from_savepoint: from_savepoint
                .filter(|_| manifest.is_none())
                .as_deref()
                .map(Savepoint::open)
                .transpose()?,
            observers: record.stages().map(|_| Observers::default()).collect(),
            paused,
        };
        LastingJob::start(Host { group, workers: self.options.workers, compile, quota, log: self.log_of(slot) }, start)
    }
}

fn savepoint_store(slot: &JobSlot, plan: &Plan) -> SavepointStore {
    let inside = || slot.folder.join("savepoints").display().to_string();
    let ceiling = slot.hosted.tenant.as_ref().map(|_| MAX_TENANT_SAVEPOINTS);
    SavepointStore {
        location: plan.savepoints.location.clone().unwrap_or_else(inside),
        job: plan.name.clone(),
        keep: plan.savepoints.keep.into_iter().chain(ceiling).min(),
    }
}
