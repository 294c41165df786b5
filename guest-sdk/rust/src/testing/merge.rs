//! Drives a merge, one match at a time. Matching itself is the host's work.

use std::ops::Range;

use super::Json;
use super::element::Fetched;
use super::host::{Frame, JoinFacts};
use super::inspect::as_json;
use super::job::Opened;
use crate::{Error, Match, Message, Result, Row, Timestamp};

/// A match to offer to a merge. An input with no row is the missing side of an outer row.
#[derive(Clone, Default)]
pub struct Candidate {
    key: String,
    rows: Vec<(String, Row)>,
    fetched: Fetched,
    join: JoinFacts,
}

impl Candidate {
    /// A match under this key, with no rows yet.
    pub fn new(key: &str) -> Self {
        Self { key: key.to_owned(), ..Self::default() }
    }

    /// Adds an input's row.
    pub fn row(self, input: &str, at: i64, value: Json) -> Self {
        self.raw_row(input, at, value.to_string())
    }

    /// Adds an input's row, of exactly these bytes.
    pub fn raw_row(mut self, input: &str, at: i64, value: impl Into<Vec<u8>>) -> Self {
        self.rows.push((input.to_owned(), Row { at: Timestamp(at), value: value.into() }));
        self
    }

    /// Makes a lookup find `row`.
    pub fn found(mut self, lookup: &str, row: Json) -> Self {
        self.fetched.insert(lookup.to_owned(), Ok(row.to_string().into()));
        self
    }

    /// Puts it in a window.
    pub fn window(mut self, window: Range<i64>) -> Self {
        self.join.window = Some(Timestamp(window.start)..Timestamp(window.end));
        self
    }

    /// Marks it as made after its window had fired.
    pub fn correction(mut self) -> Self {
        self.join.is_correction = true;
        self
    }

    /// Gives it a row version, as a `latest` join does.
    pub fn version(mut self, version: u64) -> Self {
        self.join.version = Some(version);
        self
    }
}

/// The row by which a merge accepted a match.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Merged {
    /// Where it went.
    pub output: String,
    /// Its bytes, key and headers.
    pub message: Message,
}

impl Merged {
    /// The row as JSON.
    #[track_caller]
    pub fn json(&self) -> Json {
        as_json(self.message.value.as_deref().unwrap_or_default())
    }
}

/// An opened merge, from [`Job::merge`](super::Job::merge).
pub struct MergeHarness(pub(super) Opened);

impl MergeHarness {
    /// Offers a match. Gives none if the merge rejects it.
    pub fn merge(&self, candidate: Candidate) -> Result<Option<Merged>> {
        let Opened { plugin, instance } = &self.0;
        let Candidate { key, fetched, join, rows: given } = candidate;
        let mut rows = vec![None; instance.inputs.len()];
        for (input, row) in given {
            rows[self.0.input(&input)?.0] = Some(row);
        }
        let matched = Match { call: instance.call(), rows };
        let frame = Frame { key, fetched, join, ..Frame::default() };
        let ((), mut done) = instance.host.transact(frame, || plugin.merge(&matched))?;
        if done.emitted.len() > 1 || done.emitted.iter().any(|(_, _, row)| row.value.is_none()) {
            return Err(Error::in_job("a merge may emit one row, and no tombstone".to_owned()));
        }
        instance.host.metrics.borrow_mut().commit(done.observed);
        Ok(done.emitted.pop().map(|(output, _, message)| Merged { output, message }))
    }

    /// Removes and returns the values given to a counter, gauge or histogram by calls that succeeded.
    #[track_caller]
    pub fn take_observed(&self, metric: &str) -> Vec<f64> {
        self.0.instance.host.metrics.borrow_mut().take(metric)
    }
}
