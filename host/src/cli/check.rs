use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;

use super::local;
use super::remote::{Server, Upload, report};
use super::terminal::{Terminal, printable};
use crate::commit::Routes;
use crate::deploy::{Version, in_stage};
use crate::files;
use crate::format::Decoder;
use crate::job::{self, Origin};
use crate::model::{DEAD_LETTER, InputId, LATE};
use crate::runtime::Manifest;
use crate::server::Change;
use crate::sql;

/// Check a job file and open its plugin, without touching Kafka. A tenant's is checked by its server.
#[derive(clap::Args)]
pub struct Check {
    /// The job file, or a folder with a job.toml.
    #[arg(default_value = ".")]
    job: PathBuf,
    /// Use this component or project instead of `plugin.path`.
    #[arg(long, value_name = "FILE")]
    plugin: Option<PathBuf>,
    /// The stage that --plugin is for, if several have one.
    #[arg(long, value_name = "NAME")]
    stage: Option<String>,
    #[command(flatten)]
    server: Server,
}

impl Check {
    pub fn run(self) -> Result<()> {
        let file = job::locate(&self.job)?;
        let Some(api) = self.server.hosting(&file)? else { return self.run_here() };
        let upload = Upload { file: Some(file), plugin: self.plugin, run: None, starts: true };
        let checked = api.post("check", &upload.fill(Change { stage: self.stage, ..Change::default() })?)?;
        report(&checked);
        eprintln!("The job is valid. Next: mortise deploy {}", self.job.display());
        self.server.print(&checked, |_| Vec::new())
    }

    fn run_here(self) -> Result<()> {
        let (plan, log) = (sql::load_job(&self.job)?, Terminal::new(true).log());
        plan.warnings.iter().for_each(|warning| log.warn(warning));
        crate::kafka::check(&plan)?;
        crate::lookup::check(&plan)?;
        for (id, input) in plan.inputs_by_id().chain((0..).map(InputId).zip(&plan.tables)) {
            Decoder::new(id, input, &plan.limits)?;
            // Opening a pipe would take records from it.
            if matches!(&input.origin, Origin::File(path) if path.metadata().map_or(true, |found| found.is_file() || found.is_dir()))
            {
                files::open(id, input, &plan.limits, None)?;
            }
        }
        let (compile, mut outputs) = (local::compiler()?, Vec::new());
        for (position, candidate) in
            local::candidates(&plan, self.plugin.as_deref(), self.stage.as_deref())?.iter().enumerate()
        {
            in_stage(plan.stage_names()[position], crate::encode::encoders(&plan.stage(position)))?;
            let version = Version::load(candidate, &plan.stage(position), &compile, &log);
            outputs.extend(in_stage(plan.stage_names()[position], version)?.published(&plan, position));
        }
        outputs.retain(|output| output != LATE);
        let (routes, graph) = (Routes::new(&plan, None), Manifest::graph(&Arc::new(plan), None));
        if graph.has_links() {
            graph.to_string().lines().for_each(|line| println!("{}", printable(line)));
            println!();
        }
        for output in outputs.into_iter().chain([LATE, DEAD_LETTER].map(str::to_owned)) {
            println!("{output:<12} {}", routes.of(&output));
        }
        eprintln!("The job is valid. Next: mortise run {}", self.job.display());
        Ok(())
    }
}
