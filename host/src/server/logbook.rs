//! A job's latest log lines, numbered so that a reader can follow them.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::model::{Log, LogLine, Timestamp};

const MOST_BYTES: usize = 1 << 20;

#[derive(Clone)]
pub struct LogBook(Arc<Mutex<Lines>>);

struct Lines {
    kept: VecDeque<LogLine>,
    bytes: usize,
    next: u64,
}

#[derive(Debug, Serialize, Deserialize, utoipa::ToSchema)]
pub struct LogPage {
    /// The oldest comes first.
    pub lines: Vec<LogLine>,
    /// Pass it as `from` to get the lines that follow.
    pub next: u64,
}

fn size(line: &LogLine) -> usize {
    size_of::<LogLine>() + line.message.len() + line.key.as_ref().map_or(0, String::len)
}

impl Default for LogBook {
    /// Numbers start from the clock, so that a reader's place also makes sense to a restarted process.
    fn default() -> Self {
        let next = Timestamp::now().0.unsigned_abs() * 1000;
        Self(Arc::new(Mutex::new(Lines { kept: VecDeque::new(), bytes: 0, next })))
    }
}

impl LogBook {
    /// A log whose lines are kept here and also go to `other`.
    pub fn beside(&self, other: Log) -> Log {
        let book = self.clone();
        Log::to(move |line| {
            book.keep(line.clone());
            other.write(line);
        })
    }

    fn keep(&self, line: LogLine) {
        let lines = &mut *self.0.lock();
        lines.bytes += size(&line);
        lines.next += 1;
        lines.kept.push_back(line);
        while lines.bytes > MOST_BYTES
            && let Some(oldest) = lines.kept.pop_front()
        {
            lines.bytes -= size(&oldest);
        }
    }

    /// Up to `most` lines: from that number on, or else the latest.
    pub fn page(&self, from: Option<u64>, most: usize) -> LogPage {
        let Lines { kept, next, .. } = &*self.0.lock();
        let first = next - kept.len() as u64;
        let from = from.unwrap_or(next.saturating_sub(most as u64)).clamp(first, *next);
        let lines: Vec<_> = kept.iter().skip((from - first) as usize).take(most).cloned().collect();
        LogPage { next: from + lines.len() as u64, lines }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn messages(page: &LogPage) -> Vec<&str> {
        page.lines.iter().map(|line| line.message.trim_end()).collect()
    }

    #[test]
    fn a_reader_gets_each_kept_line_once_and_the_oldest_go() {
        let book = LogBook::default();
        let log = book.beside(Log::default());
        let start = book.page(None, 10).next;
        ["a", "b", "c"].into_iter().for_each(|message| log.info(message));
        assert_eq!(messages(&book.page(None, 2)), ["b", "c"]);
        let page = book.page(Some(start), 2);
        assert_eq!(messages(&page), ["a", "b"]);
        assert_eq!(messages(&book.page(Some(page.next), 2)), ["c"]);
        ["d", "e", "f"].into_iter().for_each(|message| log.info(message.to_owned() + &" ".repeat(MOST_BYTES / 3)));
        assert_eq!(messages(&book.page(Some(start), 10)), ["e", "f"]);
    }
}
