//! Attends to the one job of `mortise run`: signals, progress and the closing summary.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use indicatif::{HumanBytes, HumanCount};
use serde::Serialize;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

use super::terminal::Terminal;
use crate::deploy::LastingJob;
use crate::files;
use crate::runtime::{Phase, Status};

const REFRESH: Duration = Duration::from_millis(100);
/// Below this share of the records a key is not worth a mention.
const HOT_SHARE: f64 = 0.1;
const HOT_AFTER_RECORDS: u64 = 1000;

pub struct Foreground<'a> {
    pub live: &'a LastingJob,
    pub terminal: &'a Terminal,
    /// A job that `on-error` has paused waits for a new rule, instead of ending with the cause.
    pub can_be_repaired: bool,
}

#[derive(Serialize)]
pub struct Summary {
    seconds: f64,
    #[serde(flatten)]
    status: Status,
}

/// The first SIGTERM or Ctrl-C sets the flag, and a second ends the process at once.
pub fn stop_signal() -> Result<Arc<AtomicBool>> {
    let stop = files::STOP_SIGNALLED.clone();
    for signal in [SIGTERM, SIGINT] {
        flag::register_conditional_shutdown(signal, 128 + signal, stop.clone())?;
        flag::register(signal, stop.clone())?;
    }
    Ok(stop)
}

impl Foreground<'_> {
    /// Returns when the job has ended, however it did.
    pub fn attend(self) -> Result<Summary> {
        let (job, stop, started) = (self.live, stop_signal()?, Instant::now());
        let spec = job.current().job.spec.clone();
        let (log, name, reads_topics) = (spec.log.clone(), spec.plan.name.clone(), spec.plan.reads_topics());
        drop(spec);
        let (mut phase, mut announced) = (Phase::Starting, false);
        let status = loop {
            let status = job.status_after(phase, REFRESH);
            match status.phase {
                Phase::Finished | Phase::Stopped | Phase::Failed => break status,
                Phase::Paused if status.is_paused_by_request() => {}
                Phase::Paused if !self.can_be_repaired => break status,
                Phase::Paused if phase != Phase::Paused => {
                    let cause = status.cause.as_deref().unwrap_or_default();
                    log.error(format!("paused: {cause}. A repaired rule resumes the job: see `mortise deploy`"));
                }
                Phase::Running if reads_topics && !std::mem::replace(&mut announced, true) => {
                    log.info(format!("job `{name}` is running; Ctrl-C commits and stops it"));
                }
                _ => {}
            }
            if stop.load(Relaxed) {
                job.begin_stop();
            }
            self.terminal.show_progress(&progress(&status, started.elapsed()));
            phase = status.phase;
        };
        let seconds = started.elapsed().as_secs_f64();
        job.stop();
        self.terminal.end_progress();
        Ok(Summary { seconds, status })
    }
}

fn counts(status: &Status, seconds: f64) -> String {
    let [read, out, late, dead] =
        [status.records_in, status.rows_out, status.late, status.dead_lettered].map(HumanCount);
    let rate = HumanCount((status.records_in as f64 / seconds) as u64);
    format!("{read} in, {out} out, {late} late, {dead} dead-lettered; {rate} events/s")
}

pub fn ignored_changes(status: &Status) -> Option<String> {
    let [stale, unmatched] = [status.stale_changes, status.unmatched_tombstones].map(HumanCount);
    (stale.0 + unmatched.0 > 0).then(|| format!("{stale} dropped as stale, {unmatched} tombstones that found no row"))
}

fn progress(status: &Status, elapsed: Duration) -> String {
    match (status.restored, &status.cause) {
        (Some(group), _) => format!("restoring state from the changelog: {:.0}%", group * 100.0),
        (None, Some(cause)) => cause.clone(),
        (None, None) if status.phase == Phase::Starting => "starting".to_owned(),
        (None, None) => {
            format!("{}; {} of state", counts(status, elapsed.as_secs_f64()), HumanBytes(status.state_bytes))
        }
    }
}

/// Prints the closing summary, and gives the cause if the job did not end well.
pub fn conclude(Summary { seconds, status }: &Summary) -> Result<()> {
    let failure = status.cause.as_ref().filter(|_| matches!(status.phase, Phase::Failed | Phase::Paused));
    if failure.is_none() || status.commits > 0 {
        let verb = if status.phase == Phase::Finished { "Finished" } else { "Stopped" };
        eprintln!("{verb} after {seconds:.2} s: {}", counts(status, *seconds));
    }
    ignored_changes(status).inspect(|ignored| eprintln!("Changes: {ignored}"));
    let hot = status.hot_keys.iter().filter(|hot| hot.share >= HOT_SHARE && status.records_in >= HOT_AFTER_RECORDS);
    let hot: Vec<_> = hot.map(|hot| format!("{:?} ({:.0}%)", hot.key, hot.share * 100.0)).collect();
    if !hot.is_empty() {
        eprintln!("Heaviest keys: {}", hot.join(", "));
    }
    match failure {
        Some(cause) => bail!("{cause}"),
        None => Ok(()),
    }
}
