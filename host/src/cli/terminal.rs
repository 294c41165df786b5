//! Log lines and progress on standard error.

use std::io::{ErrorKind, IsTerminal, Write, stderr, stdout};
use std::time::{Duration, Instant};

use anyhow::Result;
use indicatif::ProgressBar;
use parking_lot::Mutex;

use crate::model::{Level, Log, LogLine};
use crate::progress;

/// Where standard error is a file, progress is a line now and then: soon, and then ever more rarely.
const FIRST_PROGRESS_LINE: Duration = Duration::from_secs(2);
const RAREST_PROGRESS_LINE: Duration = Duration::from_secs(300);

/// `mortise logs --json` has the whole key.
const MAX_KEY_IN_LINE: usize = 1000;

pub struct Terminal {
    bar: ProgressBar,
    redraws: bool,
    last_line: Mutex<(Instant, Duration)>,
}

/// Keeps a record's or a plugin's text from driving the terminal, or from passing for a line of the host's.
pub fn printable(text: &str) -> String {
    let encode = |character: char| match character {
        '\n' => "\n  ".to_owned(),
        '\t' => character.to_string(),
        _ if character.is_control() => character.escape_default().to_string(),
        _ => character.to_string(),
    };
    text.trim_end().chars().map(encode).collect()
}

/// The text, or its first `max` bytes and a mark that says so.
pub fn abridged(text: &str, max: usize) -> String {
    let kept = &text[..text.floor_char_boundary(max)];
    if kept.len() < text.len() { format!("{kept}… (the rest with --json)") } else { kept.to_owned() }
}

#[derive(Debug, thiserror::Error)]
#[error("standard output was closed")]
pub struct OutputClosed;

/// As `println!`, but a reader that has gone is no cause for a panic.
pub fn print_line(line: &str) -> Result<()> {
    match writeln!(stdout(), "{line}") {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Err(OutputClosed.into()),
        written => Ok(written?),
    }
}

/// What JSON calls a plain enum's value.
pub fn word(value: &impl serde::Serialize) -> String {
    serde_json::to_value(value).ok().and_then(|value| value.as_str().map(str::to_owned)).unwrap_or_default()
}

/// Lines whose columns align. With no rows there is no head either.
pub fn table<const N: usize>(head: [&str; N], rows: impl Iterator<Item = [String; N]>) -> Vec<String> {
    let mut rows: Vec<_> = rows.collect();
    if !rows.is_empty() {
        rows.insert(0, head.map(str::to_owned));
    }
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<_> = (0..N - 1).map(width).chain([0]).collect();
    let line = |row: &[String; N]| row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
    rows.iter().map(line).collect()
}

pub fn render(line: &LogLine) -> String {
    let level = match line.level {
        Level::Trace => "trace",
        Level::Debug => "debug",
        Level::Info => "info",
        Level::Warn => "warning",
        Level::Error => "error",
    };
    let origin = match (&line.version, &line.key) {
        (Some(version), Some(key)) => format!(" [plugin {version}, key {:?}]", abridged(key, MAX_KEY_IN_LINE)),
        (Some(version), None) => format!(" [plugin {version}]"),
        (None, _) => String::new(),
    };
    let node = line.node.as_ref().map_or(String::new(), |node| format!(" [node {}]", printable(node)));
    format!("{} {level}{node}{origin}: {}", line.at, printable(&line.message))
}

impl Terminal {
    /// Where the job `prints_rows` on the same terminal, a line that is redrawn would garble them.
    pub fn new(prints_rows: bool) -> Self {
        let redraws = stderr().is_terminal() && !(prints_rows && stdout().is_terminal());
        let bar = if redraws { progress::spinner() } else { ProgressBar::hidden() };
        Self { bar, redraws, last_line: Mutex::new((Instant::now(), FIRST_PROGRESS_LINE)) }
    }

    pub fn log(&self) -> Log {
        let bar = self.bar.clone();
        Log::to(move |line| bar.suspend(|| eprintln!("{}", render(&line))))
    }

    /// Prints text that is not a log line, from any thread.
    pub fn printer(&self) -> impl Fn(&str) + Send + Sync + use<> {
        let bar = self.bar.clone();
        move |text| bar.suspend(|| eprintln!("{}", printable(text)))
    }

    pub fn show_progress(&self, progress: &str) {
        let (last, gap) = &mut *self.last_line.lock();
        let progress = printable(progress.lines().next().unwrap_or_default());
        if self.redraws {
            self.bar.set_message(progress);
        } else if last.elapsed() >= *gap {
            self.log().info(progress);
            (*last, *gap) = (Instant::now(), (*gap * 2).min(RAREST_PROGRESS_LINE));
        }
    }

    pub fn end_progress(&self) {
        self.bar.finish_and_clear();
    }
}
