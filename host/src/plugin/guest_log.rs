//! What a guest says: log lines, standard output and standard error.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Setup;
use crate::model::{Level, Log, LogLine, Timestamp};

const MAX_MESSAGE: usize = 4000;
/// Of what one call prints to one stream, at least this much of the end is kept.
const PIPE_BYTES: usize = 32 * 1024;

pub(super) fn shorten(message: &str) -> String {
    let kept = &message[..message.floor_char_boundary(MAX_MESSAGE)];
    if kept.len() < message.len() { format!("{kept}…") } else { kept.to_owned() }
}

/// The job's log behind a rate limit, which all of a plugin's instances share.
pub(super) struct PluginLog {
    log: Log,
    version: String,
    lines_per_second: u32,
    /// The start of the current second, and the lines offered in it.
    second: Mutex<(Instant, u64)>,
}

impl PluginLog {
    pub fn new(setup: &Setup) -> Self {
        Self {
            log: setup.log.clone(),
            version: setup.version.clone(),
            lines_per_second: setup.limits.log_lines_per_second,
            second: Mutex::new((Instant::now(), 0)),
        }
    }

    fn write(&self, level: Level, message: &str, key: Option<&[u8]>) {
        let (offered, max) = (self.count_line(), u64::from(self.lines_per_second));
        if offered <= max {
            let key = key.map(|key| String::from_utf8_lossy(key).into_owned());
            let version = Some(self.version.clone());
            self.log.write(LogLine {
                at: Timestamp::now(),
                level,
                message: shorten(message),
                version,
                key,
                node: None,
            });
        } else if offered == max + 1 && max > 0 {
            self.log.warn(format!("the plugin's log lines past {max} a second are dropped (`limits.log-rate`)"));
        }
    }

    fn count_line(&self) -> u64 {
        let (start, offered) = &mut *self.second.lock();
        if start.elapsed() >= Duration::from_secs(1) {
            (*start, *offered) = (Instant::now(), 0);
        }
        *offered += 1;
        *offered
    }
}

/// Holds what a guest prints until the host, which knows the current key, collects it.
#[derive(Clone, Default)]
pub(super) struct Pipe(Arc<Printed>);

#[derive(Default)]
struct Printed {
    /// Spares the calls that print nothing a lock.
    any: AtomicBool,
    bytes: Mutex<Vec<u8>>,
}

impl Pipe {
    pub fn push(&self, printed: &[u8]) {
        let mut bytes = self.0.bytes.lock();
        bytes.extend_from_slice(&printed[printed.len().saturating_sub(PIPE_BYTES)..]);
        if bytes.len() > 2 * PIPE_BYTES {
            let excess = bytes.len() - PIPE_BYTES;
            bytes.drain(..excess);
        }
        self.0.any.store(true, Ordering::Relaxed);
    }

    #[inline]
    fn is_empty(&self) -> bool {
        !self.0.any.load(Ordering::Relaxed)
    }

    fn take(&self) -> String {
        self.0.any.store(false, Ordering::Relaxed);
        String::from_utf8_lossy(&std::mem::take(&mut *self.0.bytes.lock())).into_owned()
    }
}

/// One instance's way to the log.
pub(super) struct GuestLog {
    log: Arc<PluginLog>,
    pub stdout: Pipe,
    pub stderr: Pipe,
}

impl GuestLog {
    pub fn new(log: Arc<PluginLog>) -> Self {
        Self { log, stdout: Pipe::default(), stderr: Pipe::default() }
    }

    pub fn say(&self, level: Level, message: &str, key: Option<&[u8]>) {
        self.log.write(level, message, key);
    }

    #[inline]
    pub fn has_printed(&self) -> bool {
        !(self.stdout.is_empty() && self.stderr.is_empty())
    }

    /// Logs what the guest has printed, and gives the end of its standard error.
    pub fn collect(&self, key: Option<&[u8]>) -> Option<String> {
        let (stdout, stderr) = (self.stdout.take(), self.stderr.take());
        for (level, text) in [(Level::Info, &stdout), (Level::Warn, &stderr)] {
            text.lines().filter(|line| !line.trim().is_empty()).for_each(|line| self.say(level, line, key));
        }
        let end = stderr[stderr.ceil_char_boundary(stderr.len().saturating_sub(MAX_MESSAGE / 2))..].trim();
        (!end.is_empty()).then(|| end.to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn endless_printing_keeps_only_its_end() {
        let pipe = Pipe::default();
        (0..1000).for_each(|_| pipe.push(&[b'x'; 4096]));
        pipe.push(b"the end");
        let kept = pipe.take();
        assert!(kept.len() <= 2 * PIPE_BYTES && kept.ends_with("xthe end"));
        assert!(pipe.is_empty());
    }

    #[test]
    fn a_long_message_is_cut_between_characters() {
        assert_eq!(shorten(&"€".repeat(2000)), "€".repeat(1333) + "…");
    }
}
