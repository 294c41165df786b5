use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use reqwest::Method;
use serde_json::Value;

use super::status::phase;
use super::target::{Found, StageTarget, Target};
use crate::cli::endpoint::Endpoint;
use crate::cli::local;
use crate::cli::terminal::printable;
use crate::deploy::{Deployed, DeploymentView, ShapePlan};
use crate::server::{Change, Checked, Creation, JobFile, JobView, Problem};
use crate::{job, sql};

/// Give a running job a new plugin, config or shape, keeping its state. On a server, this also starts a new job.
#[derive(clap::Args)]
pub struct Deploy {
    #[command(flatten)]
    target: StageTarget,
    /// Use this component or project instead of `plugin.path`.
    #[arg(long, value_name = "FILE")]
    plugin: Option<PathBuf>,
    /// Change one value of the config. On its own, it leaves the rest as it is running.
    #[arg(long, value_name = "NAME=VALUE", value_parser = setting)]
    set: Vec<(String, Value)>,
    /// Show what would change, be kept and be lost, and change nothing.
    #[arg(long)]
    dry_run: bool,
    /// Run the new version beside the live one, publishing nothing, to see how it would differ.
    #[arg(long, conflicts_with = "dry_run")]
    shadow: bool,
    /// Then walk the keys that wait: call the rule's `revisit`, or merge a table join's matches again.
    #[arg(long, conflicts_with_all = ["shadow", "restart"])]
    revisit: bool,
    /// Switch to a new state version even if the savepoint that is the way back cannot be written.
    #[arg(long, conflicts_with_all = ["dry_run", "shadow", "restart"])]
    force: bool,
    /// On a server: stop the job and start it from this job file, for a change that cannot be made live.
    #[arg(long, conflicts_with_all = ["dry_run", "shadow"])]
    restart: bool,
    /// Start a new job from this savepoint, a file on the server or an s3:// URL. It takes an admin token.
    #[arg(long, value_name = "LOCATION")]
    from_savepoint: Option<String>,
    /// Refuse unless this runs: a version, or a deployment's number in `mortise history`.
    #[arg(long, value_name = "VERSION")]
    expect: Option<String>,
}

/// A value is JSON if it reads as JSON, and otherwise text.
fn setting(text: &str) -> Result<(String, Value)> {
    let (name, value) = text.split_once('=').context("write NAME=VALUE, as in timeout=5m")?;
    Ok((name.trim().to_owned(), serde_json::from_str(value).unwrap_or_else(|_| value.into())))
}

impl Deploy {
    pub fn run(self) -> Result<()> {
        let found = self.target.require()?;
        let exists = match found.job().get::<JobView>("", &()) {
            Err(error) if error.downcast_ref::<Problem>().is_some_and(|problem| problem.status == 404) => {
                if self.target.file()?.is_none() || self.shadow {
                    return Err(error);
                }
                false
            }
            job => job.map(|_| true)?,
        };
        ensure!(!exists || self.from_savepoint.is_none(), "job `{}` has state already; delete it first", found.name);
        let starts = self.restart || !exists;
        let change = self.change(&found, starts, starts || self.plugin.is_some() || self.set.is_empty())?;
        if starts && self.dry_run {
            let checked = found.api.post("check", &change)?;
            report(&checked);
            eprintln!("Job `{}` can be started. Nothing was changed.", found.name);
            return self.target.server.print(&checked, |_| Vec::new());
        }
        if starts { self.start(&found, &change, exists) } else { self.swap(&found, &change) }
    }

    fn start(&self, found: &Found, change: &Change, exists: bool) -> Result<()> {
        let creation = Creation { from_savepoint: self.from_savepoint.clone() };
        let create = || found.api.send(found.api.request(Method::POST, "jobs").query(&creation).json(change));
        let job: JobView = if exists { found.job().put("", change) } else { create() }?;
        eprintln!("Job `{}` is {}. Next: {}", job.name, printable(&phase(&job.status)), self.target.next("status"));
        self.target.server.print(&job, |_| Vec::new())
    }

    fn swap(&self, found: &Found, change: &Change) -> Result<()> {
        let (job, target) = (found.job(), &self.target);
        let checked: Checked = if self.shadow { job.put("shadow", change) } else { job.post("check", change) }?;
        let subject =
            if checked.version.is_empty() { "The change".to_owned() } else { format!("Version {}", checked.version) };
        report(&checked);
        if self.shadow {
            eprintln!("{subject} runs as a shadow, and publishes nothing. Next: {}", target.next("shadow"));
        } else if self.dry_run {
            eprintln!("{subject} can be deployed. Nothing was changed.");
        } else {
            return conclude(target, &found.name, &job.post("deploy", change)?, self.revisit);
        }
        target.server.print(&checked, |_| Vec::new())
    }

    fn change(&self, found: &Found, starts: bool, with_job_file: bool) -> Result<Change> {
        let (set, stage) = (self.set.iter().cloned().collect(), self.target.stage.clone());
        let change = Change {
            set,
            stage,
            force: self.force,
            revisit: self.revisit,
            expect: self.expect.clone(),
            ..Change::default()
        };
        let file = self.target.file()?.filter(|_| with_job_file);
        Upload { file, plugin: self.plugin.clone(), run: found.endpoint.as_ref(), starts }.fill(change)
    }
}

/// The files of this machine that go into a change.
pub struct Upload<'a> {
    pub file: Option<PathBuf>,
    /// In place of a stage's `plugin.path`.
    pub plugin: Option<PathBuf>,
    /// The `mortise run` that it is for.
    pub run: Option<&'a Endpoint>,
    /// Every stage needs its component.
    pub starts: bool,
}

impl Upload<'_> {
    pub fn fill(self, mut change: Change) -> Result<Change> {
        let Self { file, mut plugin, run, starts } = self;
        if let Some(file) = file {
            change.as_in_job_file = plugin.is_none() && change.set.is_empty();
            let text = job::read_text(&file)?;
            let job::Outline { plugins: mut named, warnings, .. } = sql::outline_job(&text, &file)?;
            warnings.iter().for_each(|warning| eprintln!("warning: {}", printable(warning)));
            if let Some(Endpoint { plugin: Some(own), stage, .. }) = run {
                let only = Some(&named).filter(|named| named.len() == 1).map(|named| named[0].0.clone());
                let stage = stage.clone().or(only).unwrap_or_default();
                named.retain(|(other, _)| *other != stage);
                named.push((stage, own.clone()));
            }
            let is_meant = |stage: &str| change.stage.as_ref().map_or(named.len() == 1, |meant| meant == stage);
            let (meant, others): (Vec<_>, Vec<_>) = named.iter().cloned().partition(|(stage, _)| is_meant(stage));
            let mut attached = if starts || change.stage.is_none() { others } else { Vec::new() };
            attached.extend(meant.into_iter().filter(|_| plugin.is_none()));
            for (stage, path) in attached {
                // A server of the first release knows no stages.
                match stage.is_empty() {
                    true => plugin = Some(path),
                    false => change.attach_to(stage, &local::component(&path)?),
                }
            }
            change.job_file = Some(JobFile { text, path: std::path::absolute(file)? });
        }
        ensure!(
            change.job_file.is_some() || plugin.is_some() || !change.set.is_empty(),
            "there is nothing to deploy; name the job file, or pass --plugin or --set"
        );
        if let Some(plugin) = plugin {
            change.attach(&local::component(&plugin)?);
        }
        Ok(change)
    }
}

pub fn report(Checked { warnings, config_changes, shape, .. }: &Checked) {
    shape.iter().flat_map(ShapePlan::lines).for_each(|line| eprintln!("{}", printable(&line)));
    config_changes.iter().for_each(|change| eprintln!("config {}", printable(&change.to_string())));
    warnings.iter().for_each(|warning| eprintln!("warning: {}", printable(warning)));
}

pub(super) fn conclude(target: &StageTarget, job: &str, deployed: &Deployed, revisits: bool) -> Result<()> {
    let (version, config) = (&deployed.deployment.version, printable(&deployed.deployment.config));
    for (stage, DeploymentView { version, config, .. }) in deployed.stages.iter().filter(|_| deployed.shape.is_none()) {
        eprintln!("Stage `{stage}` of job `{job}` now runs version {version}, with config {}.", printable(config));
        if !deployed.migrates {
            eprintln!("To undo it: {} --stage {stage}", Target::next(target, "rollback"));
        }
    }
    if !deployed.changed {
        eprintln!("Job `{job}` already runs version {version}.");
    } else if let Some(shape) = &deployed.shape {
        let undo = if deployed.migrates || shape.discards_state { "rollback --with-state" } else { "rollback" };
        eprintln!("Job `{job}` now runs in its new shape. To undo it: {}", Target::next(target, undo));
    } else if deployed.stages.is_empty() {
        eprintln!("Job `{job}` now runs version {version}, with config {config}.");
        // A migration's warning has named the way back.
        if !deployed.migrates {
            eprintln!("To undo it: {}", target.next("rollback"));
        }
    }
    if revisits {
        eprintln!("Its keys are being revisited. To see how far that has come: {}", Target::next(target, "status"));
    }
    target.server.print(deployed, |_| Vec::new())
}
