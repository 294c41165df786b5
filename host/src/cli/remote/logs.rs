//! `logs`, `tail` and `trace`.

use std::time::Duration;

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::target::{Found, StageTarget, Target};
use crate::cli::terminal::{print_line, printable, render};
use crate::deploy::TailPage;
use crate::server::{LogPage, TracePage};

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
        let mut page: Option<LogPage> = Some(found.job().get("logs", &[("limit", self.limit)])?);
        while let Some(LogPage { lines, next }) = page {
            print(&self.target, &lines, render)?;
            page = if self.follow { poll(&found, "logs", &json!({ "from": next, "limit": u16::MAX }))? } else { None };
        }
        Ok(())
    }
}

/// Show the latest rows of a running job's output, and follow it.
#[derive(clap::Args)]
pub struct Tail {
    #[command(flatten)]
    target: Target,
    /// The output's name.
    #[arg(default_value = crate::model::MAIN)]
    output: String,
    /// How many of the latest rows to start with.
    #[arg(long, short = 'n', value_name = "N", default_value_t = 10)]
    limit: u16,
    /// Stop after the latest rows.
    #[arg(long)]
    no_follow: bool,
}

impl Tail {
    pub fn run(self) -> Result<()> {
        let (found, output) = (self.target.require()?, &self.output);
        let mut page: Option<TailPage> =
            Some(found.job().get("rows", &json!({ "output": output, "limit": self.limit }))?);
        while let Some(TailPage { rows, next }) = page {
            print(&self.target, &rows, |row| printable(row.get()))?;
            let query = json!({ "output": output, "from": next, "limit": u16::MAX });
            page = if self.no_follow { None } else { poll(&found, "rows", &query)? };
        }
        Ok(())
    }
}

/// Print every call for one key of a running job: its record, the state read and written, timers and rows.
#[derive(clap::Args)]
pub struct Trace {
    #[command(flatten)]
    target: StageTarget,
    /// The key: its field's text, or a JSON array for several fields.
    key: String,
}

impl Trace {
    pub fn run(self) -> Result<()> {
        let (found, key) = (self.target.require()?, &self.key);
        let mut from = found.job().get::<TracePage>("trace", &[("key", key)])?.next;
        eprintln!("Tracing key {key:?}. Ctrl-C stops.");
        while let Some(TracePage { calls, next }) = poll(&found, "trace", &json!({ "key": key, "from": from }))? {
            if next > from + calls.len() as u64 {
                eprintln!("Some calls may be left out here: they came too fast, or the job was restarted.");
            }
            print(&self.target, &calls, |call| printable(&call.to_string()))?;
            from = next;
        }
        Ok(())
    }
}

/// Gives nothing once a `mortise run` has ended.
fn poll<T: DeserializeOwned>(found: &Found, path: &str, query: &Value) -> Result<Option<T>> {
    std::thread::sleep(POLL);
    match found.job().get(path, query) {
        Err(error) if found.endpoint.is_some() && error.is::<reqwest::Error>() => {
            eprintln!("The job has ended.");
            Ok(None)
        }
        page => page.map(Some),
    }
}

/// As JSON, each entry is one line.
fn print<T: Serialize>(target: &Target, entries: &[T], text: impl Fn(&T) -> String) -> Result<()> {
    let line = |entry| if target.server.json { serde_json::to_string(entry) } else { Ok(text(entry)) };
    entries.iter().try_for_each(|entry| print_line(&line(entry)?))
}
