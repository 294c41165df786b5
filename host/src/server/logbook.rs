//! A job's latest log lines.

use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::ring::Ring;
use crate::model::{Log, LogLine};

#[derive(Clone, Default)]
pub struct LogBook(Arc<Mutex<Ring<LogLine>>>);

#[derive(Debug, Serialize, Deserialize, utoipa::ToSchema)]
pub struct LogPage {
    /// The oldest comes first.
    pub lines: Vec<LogLine>,
    /// Pass it as `from` to get the lines that follow.
    pub next: u64,
}

impl LogBook {
    /// A log whose lines are kept here and also go to `other`, unless another node has shown them already.
    pub fn beside(&self, other: Log) -> Log {
        let ring = self.0.clone();
        Log::to(move |line| {
            ring.lock().push(line.clone(), line.message.len() + line.key.as_ref().map_or(0, String::len));
            if line.node.is_none() {
                other.write(line);
            }
        })
    }

    /// Up to `max` lines: from that number on, or else the latest.
    pub fn page(&self, from: Option<u64>, max: usize) -> LogPage {
        let (lines, next) = self.0.lock().page(from, max);
        LogPage { lines, next }
    }
}
