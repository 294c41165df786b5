use std::time::Duration;

use anyhow::Result;

use super::Target;
use crate::cli::terminal::{print_line, render};
use crate::server::LogPage;

const POLL: Duration = Duration::from_millis(250);

/// Show what a running job and its plugin have logged.
#[derive(clap::Args)]
pub struct Logs {
    #[command(flatten)]
    target: Target,
    /// Keep printing lines as they come.
    #[arg(long, short)]
    follow: bool,
    /// How many of the latest lines to start with.
    #[arg(long, value_name = "N", default_value_t = 100)]
    limit: u16,
}

impl Logs {
    pub fn run(self) -> Result<()> {
        let found = self.target.require()?;
        let mut page: LogPage = found.job().get("logs", &[("limit", self.limit)])?;
        loop {
            for line in &page.lines {
                let text = if self.target.server.json { serde_json::to_string(line)? } else { render(line) };
                print_line(&text)?;
            }
            if !self.follow {
                return Ok(());
            }
            std::thread::sleep(POLL);
            page = match found.job().get("logs", &[("from", page.next), ("limit", u16::MAX.into())]) {
                Err(error) if found.endpoint.is_some() && error.is::<reqwest::Error>() => {
                    eprintln!("The job has ended.");
                    return Ok(());
                }
                page => page?,
            };
        }
    }
}
