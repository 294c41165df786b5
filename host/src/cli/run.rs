use std::io::{IsTerminal, stderr, stdin};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};

use super::endpoint::Endpoint;
use super::expose::{Exposure, Paths};
use super::foreground::{self, Foreground};
use super::local::{self, StateFolder};
use super::terminal::Terminal;
use super::watch::Watch;
use crate::commit::Routes;
use crate::deploy::{Host, JobFileRun, LastingJob, Site, Start};
use crate::job::{self, OnEnd, Origin, Plan, Trust};
use crate::rocks::{self, Rocks};
use crate::runtime::{Budget, Manifest, Observers, Pool};
use crate::savepoint::Savepoint;
use crate::server::LogBook;
use crate::{kafka, sql, trace};

/// Run a job until its inputs end or it is stopped.
#[derive(clap::Args)]
pub struct Run {
    /// The job file or SQL script, or a folder with a job.toml or job.sql.
    #[arg(default_value = ".")]
    job: PathBuf,
    /// Use this component or project instead of `plugin.path`.
    #[arg(long, value_name = "FILE")]
    plugin: Option<PathBuf>,
    #[command(flatten)]
    options: RunOptions,
}

#[derive(Default, clap::Args)]
pub struct RunOptions {
    /// Swap the rule whenever the job file, the component or its sources change.
    #[arg(long)]
    pub(super) watch: bool,
    /// Show every output on the terminal. No topic or file is written, and no state is kept.
    #[arg(long, conflicts_with_all = ["out", "state"])]
    print: bool,
    /// Write each output that the job does not route elsewhere to DIR/NAME.jsonl.
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Keep the state here, so that a later run goes on from it.
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,
    /// How many threads run the rule [default: one per core].
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    workers: Option<u16>,
    /// Start from this savepoint, a file or an s3:// URL.
    #[arg(long, value_name = "LOCATION")]
    from_savepoint: Option<String>,
    /// At the end, write the job's status and its running time to this file, as JSON.
    #[arg(long, value_name = "FILE")]
    summary: Option<PathBuf>,
    /// Print every call for this key: its record, the state read and written, timers and rows.
    #[arg(long, value_name = "KEY")]
    trace: Vec<String>,
    /// The stage that --trace and --plugin are for, if the job has several.
    #[arg(long, value_name = "NAME")]
    stage: Option<String>,
    #[command(flatten)]
    exposure: Exposure,
}

impl Run {
    pub fn run(self) -> Result<()> {
        let file = job::locate(&self.job)?;
        let watch = self.options.watch(&file, self.plugin.as_deref());
        let (text, context) = (job::read_text(&file)?, job::Context { file: file.clone(), trust: Trust::Operator });
        let plan = if sql::is_script(&file) {
            self.options.plan_of(&sql::compile(&text, &context)?)?
        } else {
            job::parse(&text, &context)?
        };
        self.options.run(plan, &file, self.plugin.as_deref(), watch)
    }
}

impl RunOptions {
    pub(super) fn writing_to(out: PathBuf, exposure: Exposure) -> Self {
        Self { out: Some(out), exposure, ..Self::default() }
    }

    pub(super) fn watch(&self, job_file: &Path, plugin: Option<&Path>) -> Option<Watch> {
        self.watch.then(|| Watch::begin(job_file, plugin, self.stage.clone()))
    }

    pub(super) fn plan_of(&self, script: &sql::Compiled) -> Result<Plan> {
        let mut plan = script.plan()?;
        // A broker that is away is the run's to report, and to wait for.
        if script.may_have_one_shard
            && !self.print
            && let Ok(Some(stored)) = self.stored_manifest(&plan)
        {
            plan.shards = stored.shards;
        }
        Ok(plan)
    }

    /// The manifest of the state that a run of this job would go on from.
    fn stored_manifest(&self, plan: &Plan) -> Result<Option<Manifest>> {
        if Routes::new(plan, self.out.clone()).reach_a_topic() {
            return kafka::peek(plan, &Manifest::key())?.map(|row| Manifest::decode(&row)).transpose();
        }
        let Some(folder) = self.state.as_ref().filter(|folder| rocks::database_folder(folder).is_dir()) else {
            return Ok(None);
        };
        Manifest::load(&Rocks::new(Budget::of(plan).store_bytes).open(folder)?)
    }

    pub(super) fn run(&self, plan: Plan, job_file: &Path, plugin: Option<&Path>, watch: Option<Watch>) -> Result<()> {
        self.run_and_greet(plan, job_file, plugin, watch, |_| {})
    }

    /// Calls `greet` once the job has started and its API is served.
    pub(super) fn run_and_greet(
        &self,
        plan: Plan,
        job_file: &Path,
        plugin: Option<&Path>,
        watch: Option<Watch>,
        greet: impl FnOnce(&Endpoint),
    ) -> Result<()> {
        let terminal = Terminal::new(self.print || self.out.is_none() && !plan.reads_topics());
        let plan = if self.print { plan.without_outputs() } else { plan };
        let (plan, api, logs) = (Arc::new(plan), self.exposure.reserve()?, LogBook::default());
        let (stage, candidates) = (self.stage.as_deref(), local::candidates(&plan, plugin, self.stage.as_deref())?);
        let from_savepoint = self.from_savepoint.as_deref().map(Savepoint::open).transpose()?;
        let folder = StateFolder::at(self.state.as_deref())?;
        let store = Arc::new(Rocks::new(Budget::of(&plan).store_bytes).open(folder.path())?);
        let workers = self.workers.map_or_else(local::cores, usize::from);
        let (group, compile) = (Pool::new(workers).group(1), local::compiler()?);
        let host = Host { group, workers, compile, quota: None, log: logs.beside(terminal.log()) };
        let observers: Vec<_> = candidates.iter().map(|_| Observers::default()).collect();
        let follow = |key: &String| {
            let (show, position) = (terminal.printer(), plan.find_stage(stage)?);
            let stage = plan.stage_alone(position);
            let (keys, legend) = (crate::format::spellings(key), crate::deploy::legend(&stage));
            Ok(observers[position]
                .attach(trace::observers(keys, stage.input_names(), legend, move |entry| show(&entry.to_string()))))
        };
        let _traces = self.trace.iter().map(follow).collect::<Result<Vec<_>>>()?;
        let routes = if self.print { Routes::to_terminal() } else { Routes::new(&plan, self.out.clone()) };
        if plan.on_end == OnEnd::Suspend && !never_ends(&plan) && self.state.is_none() && !routes.reach_a_topic() {
            host.log.warn(
                "rows that still wait when the input ends will be dropped; keep them with --state DIR, or set \
                 `on-end = \"flush\"`",
            );
        }
        let start = Start {
            site: Site { routes, store, durable: self.state.is_some(), savepoint_store: folder.savepoint_store(&plan) },
            file: JobFileRun {
                plan: plan.clone(),
                candidates,
                by: local::user(),
                secrets: Default::default(),
                prints: self.print,
            },
            from_savepoint,
            observers,
            paused: false,
        };
        let live = LastingJob::start(host, start)?;
        let api = api.serve(&live, logs, &Paths { job_file, state: self.state.as_deref(), plugin, stage });
        api.as_ref().inspect(|api| greet(&api.endpoint));
        let can_be_repaired =
            watch.is_some() || self.exposure.listen.is_some() || never_ends(&plan) || reads_attended_stdin(&plan);
        watch.map(|watch| watch.deploy_changes_to(&live)).transpose()?;

        let ending = Foreground { live: &live, terminal: &terminal, can_be_repaired }.attend()?;
        if let Some(file) = &self.summary {
            let summary = serde_json::to_vec_pretty(&ending)?;
            std::fs::write(file, summary).with_context(|| format!("cannot write {}", file.display()))?;
        }
        foreground::conclude(&ending)
    }
}

fn never_ends(plan: &Plan) -> bool {
    plan.inputs.iter().any(|input| matches!(&input.origin, Origin::Topic(topic) if !topic.stop_at_end))
}

/// Without a terminal nobody would see that the job waits, and the pipeline would hang.
fn reads_attended_stdin(plan: &Plan) -> bool {
    plan.inputs.iter().any(|input| input.origin == Origin::Stdin) && (stdin().is_terminal() || stderr().is_terminal())
}
