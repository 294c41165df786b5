use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::target::{Found, Target};
use crate::cli::local;
use crate::cli::terminal::printable;
use crate::deploy::Deployed;
use crate::job;
use crate::server::{Change, Checked, JobFile};

/// Give a running job a new plugin or config, without stopping it.
#[derive(clap::Args)]
pub struct Deploy {
    #[command(flatten)]
    target: Target,
    /// Use this component or project instead of `plugin.path`.
    #[arg(long, value_name = "FILE")]
    plugin: Option<PathBuf>,
    /// Change one value of the config. On its own, it leaves the rest as it is running.
    #[arg(long, value_name = "NAME=VALUE", value_parser = setting)]
    set: Vec<(String, Value)>,
    /// Check the new version against the job, and change nothing.
    #[arg(long)]
    dry_run: bool,
}

/// A value is JSON if it reads as JSON, and otherwise text.
fn setting(text: &str) -> Result<(String, Value)> {
    let (name, value) = text.split_once('=').context("write NAME=VALUE, as in timeout=5m")?;
    Ok((name.trim().to_owned(), serde_json::from_str(value).unwrap_or_else(|_| value.into())))
}

impl Deploy {
    pub fn run(self) -> Result<()> {
        let found = self.target.require()?;
        let change = self.change(&found, self.plugin.is_some() || self.set.is_empty())?;
        let checked: Checked = found.job().post("check", &change)?;
        checked.warnings.iter().for_each(|warning| eprintln!("warning: {}", printable(warning)));
        if self.dry_run {
            eprintln!("Version {} can be deployed. Nothing was changed.", checked.version);
            return self.target.server.print(&checked, |_| Vec::new());
        }
        let deployed: Deployed = found.job().post("deploy", &change)?;
        let (version, config) = (&deployed.deployment.version, printable(&deployed.deployment.config));
        if deployed.changed {
            eprintln!("Job `{}` now runs version {version}, with config {config}.", found.name);
            eprintln!("To undo it: {}", self.target.next("rollback"));
        } else {
            eprintln!("Job `{}` already runs version {version}.", found.name);
        }
        self.target.server.print(&deployed, |_| Vec::new())
    }

    fn change(&self, found: &Found, with_job_file: bool) -> Result<Change> {
        let mut change = Change { set: self.set.iter().cloned().collect(), ..Change::default() };
        let mut plugin = self.plugin.clone();
        if let Some(file) = self.target.file()?.filter(|_| with_job_file) {
            change.as_in_job_file = plugin.is_none() && self.set.is_empty();
            let text = job::read_text(&file)?;
            plugin = plugin.or_else(|| found.endpoint.as_ref()?.plugin.clone()).or(job::outline(&text, &file)?.plugin);
            change.job_file = Some(JobFile { text, path: std::path::absolute(file)? });
        }
        ensure!(
            change.job_file.is_some() || plugin.is_some() || !self.set.is_empty(),
            "there is nothing to deploy; name the job file, or pass --plugin or --set"
        );
        if let Some(plugin) = plugin {
            change.attach(&local::component(&plugin)?);
        }
        Ok(change)
    }
}
