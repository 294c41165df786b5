use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::Exit;
use super::local::{self, StateFolder};
use super::terminal::{Terminal, printable};
use crate::deploy::{self, Candidate, Comparison, Range, Version, in_stage};
use crate::job::{self, Plan};
use crate::model::Timestamp;
use crate::rocks::Rocks;
use crate::runtime::Budget;
use crate::sql;

const DIFFERENT: u8 = 1;
const TROUBLE: u8 = 2;

/// Run two versions of a rule over the same input, and report how their rows differ.
#[derive(clap::Args)]
#[command(after_help = "Exit status: 0 if the rows are the same, 1 if they differ, 2 on trouble.")]
pub struct Diff {
    /// The job file, or a folder with a job.toml.
    job: PathBuf,
    /// A component or a project, run with JOB's config; or a job file, for its plugin and config.
    old: PathBuf,
    /// The version to compare with it, given in the same way.
    new: PathBuf,
    /// The stage to compare, if several have a plugin. Earlier stages run as JOB has them.
    #[arg(long, value_name = "NAME")]
    stage: Option<String>,
    /// Read topics from this time on [default: their start].
    #[arg(long, value_name = "TIME", value_parser = job::parse_time)]
    from: Option<Timestamp>,
    /// Read topics up to just before this time [default: their present end].
    #[arg(long, value_name = "TIME", value_parser = job::parse_time)]
    to: Option<Timestamp>,
    /// Print the report as JSON.
    #[arg(long)]
    json: bool,
}

impl Diff {
    pub fn run(self) -> Result<()> {
        match self.compare().and_then(|report| self.print(&report).map(|()| report.differs)) {
            Ok(false) => Ok(()),
            Ok(true) => Err(Exit(DIFFERENT).into()),
            Err(error) => {
                eprintln!("error: {}", printable(&format!("{error:#}")));
                Err(Exit(TROUBLE).into())
            }
        }
    }

    fn compare(&self) -> Result<Comparison> {
        let plan = sql::load_job(&self.job)?;
        let is_ranged = self.from.or(self.to).is_some();
        ensure!(plan.reads_topics() || !is_ranged, "--from and --to apply to topics, and this job reads only files");
        ensure!(self.from.zip(self.to).is_none_or(|(from, to)| from < to), "--from must be before --to");
        let (terminal, compile) = (Terminal::new(false), local::compiler()?);
        let log = terminal.log();
        let position = plan.find_plugin_stage(self.stage.as_deref())?;
        let earlier = (0..position).map(|position| {
            let stage = plan.stage(position);
            in_stage(
                plan.stage_names()[position],
                Version::load(&local::candidate(&stage, None)?, &stage, &compile, &log),
            )
        });
        let earlier = earlier.collect::<Result<Vec<_>>>()?;
        let load = |path: &Path| {
            let version = candidate(&plan, position, path)
                .and_then(|candidate| Version::load(&candidate, &plan.stage(position), &compile, &log));
            version.with_context(|| format!("cannot load {}", path.display()))
        };
        let (old, new) = (load(&self.old)?, load(&self.new)?);

        let (folder, rocks, mut stores) = (StateFolder::at(None)?, Rocks::new(Budget::of(&plan).store_bytes), 0);
        let mut new_store = || {
            stores += 1;
            Ok(Arc::new(rocks.open(&folder.path().join(stores.to_string()))?) as _)
        };
        let mut progress = |messages| terminal.show_progress(&format!("compared {messages} records"));
        let report = deploy::diff(
            (&plan, &earlier),
            [&old, &new],
            Range { from: self.from, to: self.to },
            &mut new_store,
            &log,
            &mut progress,
        );
        terminal.end_progress();
        // Else a check in CI would pass for ever on a wrong range or an empty file.
        let report = report?;
        ensure!(
            report.old.calls > 0,
            "no record reached the rule, so nothing was compared; check the inputs and the range"
        );
        Ok(report)
    }

    fn print(&self, report: &Comparison) -> Result<()> {
        let text = if self.json { serde_json::to_string_pretty(report)? } else { report.to_string() };
        Ok(writeln!(std::io::stdout(), "{text}")?)
    }
}

fn candidate(plan: &Plan, position: usize, path: &Path) -> Result<Candidate> {
    if sql::is_script(path) || path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml")) {
        let (other, name) = (sql::load_job(path)?, plan.stage_names()[position]);
        let position = other.find_plugin_stage(Some(name).filter(|name| !name.is_empty()))?;
        return local::candidate(&other.stage_alone(position), None);
    }
    local::candidate(&plan.stage_alone(position), Some(path))
}
