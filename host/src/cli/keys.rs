//! `repair` and `erase`, on a running job or a stopped one.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::local::{self, StateFolder};
use super::remote::StageTarget;
use super::terminal::{Terminal, printable};
use crate::commit::Routes;
use crate::deploy::{
    Erased, Host, JobFileRun, KeyRepair, LastingJob, LiveJob, NewTimer, Repaired, Site, Start, WatermarkSet,
};
use crate::job::{self, Destination, Plan};
use crate::model::Timestamp;
use crate::rocks::{self, Rocks};
use crate::runtime::{Budget, Manifest, Observers, Phase, Pool};
use crate::server::{Audit, AuditEntry, erasure_in_audit, repairs_in_audit};
use crate::{files, kafka, sql};

#[derive(clap::Args)]
struct KeysOf {
    #[command(flatten)]
    target: StageTarget,
    /// A stopped job's state folder.
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,
    /// The job is stopped, and its state is in its changelog. Any process that still runs it is ended.
    #[arg(long)]
    stopped: bool,
    /// The --out that the stopped job ran with.
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

/// Set or delete the state and timers of keys, or set the watermark back.
#[derive(clap::Args)]
pub struct Repair {
    #[command(flatten)]
    job: KeysOf,
    /// The key: its field's text, or a JSON array for several fields.
    #[arg(required_unless_present_any = ["file", "watermark"])]
    key: Option<String>,
    /// Give a state this JSON. A map is written whole, as [[key, value], …], and null removes the state.
    #[arg(long, value_name = "NAME=JSON", value_parser = state)]
    set: Vec<(String, Box<RawValue>)>,
    /// An event-time timer. Those given replace all of the key's timers.
    #[arg(long, value_name = "[NAME=]TIME", value_parser = timer)]
    timer: Vec<NewTimer>,
    /// Cancel all of the key's timers.
    #[arg(long, conflicts_with = "timer")]
    no_timers: bool,
    /// Retract the key's rows, and remove its state and timers.
    #[arg(long, conflicts_with_all = ["set", "timer", "no_timers"])]
    delete: bool,
    /// A JSON object on each line, with `key` and then `delete`, or `state` or `timers`.
    #[arg(long, value_name = "FILE", conflicts_with_all = ["key", "set", "timer", "no_timers", "delete"])]
    file: Option<PathBuf>,
    /// Set the watermark back to this time, after a wrong timestamp has moved it ahead.
    #[arg(long, value_name = "TIME", value_parser = job::parse_time, conflicts_with_all = ["key", "set", "timer", "no_timers", "delete", "file", "stage"])]
    watermark: Option<Timestamp>,
}

/// Remove all that a job holds under some keys, and list where else they may still be.
#[derive(clap::Args)]
pub struct Erase {
    #[command(flatten)]
    job: KeysOf,
    #[arg(required_unless_present = "file")]
    keys: Vec<String>,
    /// A key on each line.
    #[arg(long, value_name = "FILE", conflicts_with = "keys")]
    file: Option<PathBuf>,
    /// Do not ask.
    #[arg(long, short)]
    yes: bool,
}

fn state(text: &str) -> Result<(String, Box<RawValue>)> {
    let (name, json) = text.split_once('=').context("write NAME=JSON, as in total=12")?;
    Ok((name.to_owned(), serde_json::from_str(json).context("the value is no JSON; text needs its quotes")?))
}

fn timer(text: &str) -> Result<NewTimer> {
    let (name, time) = text.rsplit_once('=').map_or((None, text), |(name, time)| (Some(name.to_owned()), time));
    job::parse_time(time).map(|_| NewTimer { domain: None, at: time.to_owned(), name })
}

/// The lines that are not blank, each with its number.
fn lines_of(file: &Path) -> Result<Vec<(usize, String)>> {
    let bytes = file.metadata().map_or(0, |found| found.len());
    ensure!(bytes <= job::MAX_FILE_BYTES as u64, "{} is over the limit of 1MiB; split it", file.display());
    let lines = job::read_text(file)?.replace("\r\n", "\n").replace('\r', "\n");
    let lines = Vec::from_iter(
        (1..).zip(lines.lines().map(|line| line.trim().to_owned())).filter(|(_, line)| !line.is_empty()),
    );
    ensure!(!lines.is_empty(), "{} names no key; write one on each line", file.display());
    ensure!(!lines[0].1.contains('\0'), "{} must be text saved as UTF-8", file.display());
    Ok(lines)
}

fn warn_of_unknown(keys: &[String], what: &str) {
    const SHOWN: usize = 10;
    if !keys.is_empty() {
        let shown = Vec::from_iter(keys.iter().take(SHOWN).map(|key| format!("{key:.100?}"))).join(", ");
        eprintln!("warning: {} {what}, such as {}", keys.len(), printable(&shown));
    }
}

/// A retraction must go where its row went.
fn check_folder(written: &[PathBuf], routes: &Routes) -> Result<()> {
    let goes_there = |file: &&PathBuf| {
        let output = file.file_stem().unwrap_or_default().to_string_lossy();
        routes.is_named(&output)
            || matches!(routes.of(&output), Destination::File(own) if own.canonicalize().is_ok_and(|own| own == **file))
    };
    let mains = Vec::from_iter(written.iter().filter(|file| file.ends_with("main.jsonl")));
    match mains.first().and_then(|file| file.parent()).filter(|_| !mains.iter().any(goes_there)) {
        Some(folder) => bail!("the job has written its rows to {0}; pass --out {0}", folder.display()),
        None => Ok(()),
    }
}

impl Repair {
    fn set_watermark_back(&self, at: Timestamp) -> Result<()> {
        let done: WatermarkSet =
            self.job.apply("watermark", at.to_string(), at, |live, at| live.set_watermark_back(at, &local::user()))?;
        match done.before {
            Some(before) => eprintln!(
                "Set time back from {before} to {at}. Timers that have fired and records that were late stay so; to \
                 undo those too, start from a savepoint."
            ),
            None => eprintln!("Nothing was changed, since the job's time is not past {at}."),
        }
        self.job.target.server.print(&done, |_| Vec::new())
    }

    pub fn run(self) -> Result<()> {
        if let Some(at) = self.watermark {
            return self.set_watermark_back(at);
        }
        let repairs = match &self.file {
            Some(file) => {
                let fix = r#"write one JSON object on each line, as in {"key": "1001", "delete": true}"#;
                let read = |(number, line): (usize, String)| {
                    serde_json::from_str(&line).with_context(|| format!("{}:{number}: {fix}", file.display()))
                };
                lines_of(file)?.into_iter().map(read).collect::<Result<_>>()?
            }
            None => {
                let timers = (self.no_timers || !self.timer.is_empty()).then_some(self.timer);
                ensure!(
                    self.delete || timers.is_some() || !self.set.is_empty(),
                    "pass --set, --timer, --no-timers or --delete"
                );
                let state = self
                    .set
                    .into_iter()
                    .map(|(name, json)| (name, Some(json).filter(|json| json.get() != "null")))
                    .collect();
                vec![KeyRepair { key: self.key.unwrap_or_default(), delete: self.delete, state, timers }]
            }
        };
        let stage = self.job.target.stage.as_deref();
        let done: Repaired = self.job.apply("repair", repairs_in_audit(&repairs), repairs, |live, repairs| {
            live.repair(stage, repairs, &local::user())
        })?;
        eprintln!("Set {} keys, and deleted {}.", done.set, done.deleted);
        warn_of_unknown(&done.unknown, "had no state before");
        if done.rows_stand {
            eprintln!(
                "warning: this stage cannot retract all the rows that it has emitted for those keys, so some may stay"
            );
        }
        self.job.target.server.print(&done, |_| Vec::new())
    }
}

impl Erase {
    pub fn run(self) -> Result<()> {
        let listed = self.file.as_deref().map(lines_of).transpose()?;
        let keys = listed.map_or(self.keys, |lines| lines.into_iter().map(|(_, key)| key).collect());
        local::confirm(&format!("Erase {} keys for good?", keys.len()), self.yes)?;
        let (stage, asked) = (self.job.target.stage.as_deref(), keys.len());
        let done: Erased = self
            .job
            .apply("erase", erasure_in_audit(&keys), keys, |live, keys| live.erase(stage, &keys, &local::user()))?;
        warn_of_unknown(&done.unknown, "had no state");
        eprintln!(
            "Erased {} of {asked} keys, and {} dead letters. They may still be in:",
            done.keys, done.dead_letters
        );
        self.job.target.server.print(&done, |done| done.still_held.clone())
    }
}

impl KeysOf {
    /// Posts `body` to the running job, or else has `work` done on the stopped one.
    fn apply<B: Serialize, T: DeserializeOwned>(
        &self,
        verb: &str,
        detail: String,
        body: B,
        work: impl FnOnce(&LiveJob, B) -> Result<T>,
    ) -> Result<T> {
        if let Some(found) = self.target.find(self.state.as_deref())? {
            return found.job().post(&format!("state/{verb}"), &body);
        }
        ensure!(
            self.stopped || self.state.is_some(),
            "{} is not running here; name its server with --server or, if it is stopped, pass its --state folder or --stopped",
            self.target.job.display()
        );
        let folder = StateFolder::at(self.state.as_deref())?;
        let job = self.start_paused(&folder)?;
        let status = job.status_after(Phase::Starting, Duration::MAX);
        if status.phase != Phase::Paused {
            bail!("{}", status.cause.unwrap_or_default());
        }
        let done = work(&job.current(), body);
        let (request, status) = (format!("mortise {verb}"), if done.is_ok() { 200 } else { 422 });
        let entry =
            AuditEntry { at: Timestamp::now(), by: local::user(), tenant: None, request, status, detail: Some(detail) };
        Audit::in_folder(folder.path(), Terminal::new(true).log()).record(entry);
        let done = done?;
        if verb != "watermark" && Manifest::graph(job.current().plan(), None).has_links() {
            eprintln!("Later stages and keyed outputs get the retractions when the job runs again.");
        }
        job.stop();
        Ok(done)
    }

    /// In one process, with the versions and the shape that it last had.
    fn start_paused(&self, folder: &StateFolder) -> Result<Arc<LastingJob>> {
        let plan = Arc::new(Plan { cluster: false, ..sql::load_job(&self.target.job)? });
        let routes = Routes::new(&plan, self.out.clone());
        let has_state = match routes.reach_a_topic() {
            true => kafka::peek(&plan, &Manifest::key())?.is_some(),
            false => rocks::database_folder(folder.path()).is_dir(),
        };
        ensure!(has_state, "the job has no state there; pass the --state and --out that it ran with");
        let store = Arc::new(Rocks::new(Budget::of(&plan).store_bytes).open(folder.path())?);
        check_folder(&files::written_files(&*store)?, &routes)?;
        let (group, compile, log) = (Pool::new(1).group(1), local::compiler()?, Terminal::new(true).log());
        let start = Start {
            site: Site { routes, store, durable: true, savepoint_store: folder.savepoint_store(&plan) },
            observers: vec![Observers::default(); plan.stage_names().len()],
            file: JobFileRun {
                plan,
                candidates: Vec::new(),
                by: local::user(),
                secrets: Default::default(),
                prints: false,
            },
            from_savepoint: None,
            paused: true,
        };
        LastingJob::start(Host { group, workers: 1, compile, quota: None, log }, start)
    }
}
