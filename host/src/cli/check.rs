use std::path::PathBuf;

use anyhow::Result;

use super::local;
use super::terminal::Terminal;
use crate::commit::Routes;
use crate::deploy::Version;
use crate::files;
use crate::format::Decoder;
use crate::job::{self, Destination, Origin};
use crate::model::InputId;

/// Check a job file and open its plugin, without touching Kafka.
#[derive(clap::Args)]
pub struct Check {
    /// The job file, or a folder with a job.toml.
    #[arg(default_value = ".")]
    job: PathBuf,
    /// Use this component or project instead of `plugin.path`.
    #[arg(long, value_name = "FILE")]
    plugin: Option<PathBuf>,
}

impl Check {
    pub fn run(self) -> Result<()> {
        let (plan, log) = (job::load(&self.job)?, Terminal::new(true).log());
        if plan.cluster {
            crate::cluster::Node::check(&plan)?;
        }
        for (id, input) in plan.inputs_by_id().chain((0..).map(InputId).zip(&plan.tables)) {
            Decoder::new(id, input, &plan.limits)?;
            // Opening a pipe would take records from it.
            if matches!(&input.origin, Origin::File(path) if path.metadata().map_or(true, |found| found.is_file() || found.is_dir()))
            {
                files::open(id, input, &plan.limits, None)?;
            }
        }
        let version =
            Version::load(&local::candidate(&plan, self.plugin.as_deref())?, &plan, &local::compiler()?, &log)?;
        let routes = Routes::new(&plan, None);
        for output in version.outputs() {
            match routes.of(&output) {
                Destination::Topic(topic) => println!("{output:<12} topic {topic}"),
                Destination::File(path) => println!("{output:<12} file {}", path.display()),
                Destination::Terminal => println!("{output:<12} the terminal"),
            }
        }
        eprintln!("The job is valid. Next: mortise run {}", self.job.display());
        Ok(())
    }
}
