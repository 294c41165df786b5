use anyhow::Result;

use super::Target;
use crate::cli::local;
use crate::server::{Deleted, Deletion, JobView};

/// Stop a server's job and delete its state. Its input and output topics stay.
#[derive(clap::Args)]
pub struct Delete {
    #[command(flatten)]
    target: Target,
    /// Leave its changelog and consumer group in Kafka, so that a job of this name can go on from them.
    #[arg(long)]
    keep_topics: bool,
    /// Do not ask.
    #[arg(long, short)]
    yes: bool,
}

impl Delete {
    pub fn run(self) -> Result<()> {
        self.target.server.require()?;
        let job = self.target.require()?.job();
        let JobView { name, status, .. } = job.get("", &())?;
        let topics = if self.keep_topics { "" } else { ", its internal topics and its consumer group" };
        eprintln!("This deletes job `{name}`, its {} keys and its savepoints on the server{topics}.", status.keys);
        local::confirm("Delete it?", self.yes)?;
        let deleted: Deleted = job.delete("", &Deletion { keep_topics: self.keep_topics })?;
        eprintln!("Deleted job `{name}`.");
        self.target.server.print(&deleted, |_| Vec::new())
    }
}
