//! Fetches what records look up, a round at a time, and puts the results into the records.
//!
//! A round stays whole and in order while its distinct keys are fetched at once, so no record overtakes another.

mod http;
mod pool;
mod postgres;
mod redis;
mod remote;
mod table;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use foldhash::HashMap;

use self::remote::{Fetch, Remote};
use self::table::Tables;
use crate::format::KeyReader;
use crate::job::{Lookup, LookupSource, OnFailure, Plan};
use crate::model::{DeadLetter, Extras, Log, LookupResult, Record, Source, Subject, Timestamp};

/// A result is copied into every record that asks for it, and stays with it in a join's state.
const ANSWER_BYTES: usize = 64 * 1024;
/// How long one look at a round waits for it, so that the job can attend to other things.
const PATIENCE: Duration = Duration::from_millis(20);
/// A round's slowest request holds up the next round, so each round fills every slot several times.
const TURNS_PER_ROUND: usize = 8;
const MAX_ROUND: usize = 4096;

type Answers = HashMap<String, LookupResult>;

enum Backend {
    Remote(Arc<Remote>),
    Table(usize),
}

/// One `[[lookup]]`, with its part of the current round.
struct Dimension {
    lookup: Lookup,
    by: KeyReader,
    backend: Backend,
    /// What each of the input's rows asks for, in order.
    asked: VecDeque<Option<String>>,
    answers: Answers,
    fetch: Option<Fetch>,
}

pub struct Lookups {
    dimensions: Vec<Dimension>,
    tables: Tables,
    /// The requests for the current round have been sent.
    fetching: bool,
}

impl Lookups {
    /// `tables` reads [`Plan::tables`] from their start, each under its index as the input id.
    pub fn new(plan: &Plan, tables: Box<dyn Source>, log: &Log) -> Result<Self> {
        let dimension = |lookup: &Lookup| {
            let backend = match lookup.source {
                LookupSource::Table(index) => Backend::Table(index),
                _ => Backend::Remote(Remote::new(lookup, log).with_context(|| format!("lookup `{}`", lookup.name))?),
            };
            let (by, lookup) = (KeyReader::new(std::slice::from_ref(&lookup.by), &plan.limits), lookup.clone());
            Ok(Dimension { lookup, by, backend, asked: VecDeque::new(), answers: Answers::default(), fetch: None })
        };
        let dimensions = plan.lookups.iter().map(dimension).collect::<Result<_>>()?;
        Ok(Self { dimensions, tables: Tables::new(plan, tables, log.clone()), fetching: false })
    }

    /// The most records that a round should have.
    pub fn round_size(&self) -> usize {
        let sizes = self.dimensions.iter().map(|dimension| dimension.lookup.concurrency * TURNS_PER_ROUND);
        sizes.fold(MAX_ROUND, usize::min)
    }

    /// Reads on in the tables, and says whether they have been loaded.
    pub fn follow_tables(&mut self, now: Timestamp) -> Result<bool> {
        self.tables.follow(now)
    }

    /// Why the round is held up, if a server is failing.
    pub fn outage(&self) -> Option<String> {
        self.dimensions.iter().find_map(|dimension| dimension.fetch.as_ref()?.outage())
    }

    /// Adds the record's keys to the current round.
    pub fn ask(&mut self, record: &Record<'_>) {
        for dimension in self.dimensions.iter_mut().filter(|dimension| dimension.applies_to(record)) {
            dimension.asked.push_back(record.value.and_then(|row| dimension.by.read(row)));
        }
    }

    /// Sends the round's requests, waits a moment, and says whether every result is in.
    pub fn fetch(&mut self) -> Result<bool> {
        if !std::mem::replace(&mut self.fetching, true) {
            self.dimensions.iter_mut().for_each(|dimension| dimension.request(&self.tables));
        }
        let deadline = Instant::now() + PATIENCE;
        for dimension in &mut self.dimensions {
            let Some(fetch) = &dimension.fetch else { continue };
            let Some(answers) = fetch.wait_until(deadline)? else { return Ok(false) };
            dimension.answers.extend(answers);
            dimension.fetch = None;
        }
        self.fetching = false;
        Ok(true)
    }

    /// The record's extras with its results, once they are fetched. Records must come in the order of [`Self::ask`].
    pub fn extras_of(&mut self, record: &Record<'_>) -> Result<Result<Vec<u8>, DeadLetter>> {
        let (mut extras, mut failure) = (Extras::decode(record.extras)?, None);
        for (index, dimension) in (0..).zip(&mut self.dimensions).filter(|(_, own)| own.applies_to(record)) {
            match dimension.asked.pop_front().flatten().map(|key| &dimension.answers[&key]) {
                None | Some(Ok(None)) => {}
                Some(Err(cause)) if dimension.lookup.on_failure != OnFailure::Continue => failure = Some(cause.clone()),
                Some(result) => extras.lookups.push((index, result.clone())),
            }
        }
        let Some(cause) = failure else { return Ok(Ok(extras.encode())) };
        // Not as a record: retrying that would hand it to the rule without its results.
        let original = extras.original.unwrap_or_else(|| record.value.unwrap_or_default().to_vec());
        let (Record { input, partition, offset, .. }, size) = (*record, original.len() as u64);
        Ok(Err(DeadLetter::new(&cause, Subject::Unreadable { input, partition, offset, original, size })))
    }
}

impl Dimension {
    fn applies_to(&self, record: &Record<'_>) -> bool {
        record.input == self.lookup.input && record.value.is_some()
    }

    fn request(&mut self, tables: &Tables) {
        self.answers.clear();
        let mut unknown = Vec::new();
        for key in self.asked.iter().flatten() {
            if self.answers.contains_key(key) {
                continue;
            }
            let known = match &self.backend {
                Backend::Table(index) => Some(tables.get(*index, key)),
                Backend::Remote(remote) => remote.cached(key).map(Ok),
            };
            unknown.extend(known.is_none().then(|| key.clone()));
            self.answers.insert(key.clone(), known.unwrap_or(Ok(None)));
        }
        if let (Backend::Remote(remote), false) = (&self.backend, unknown.is_empty()) {
            self.fetch = Some(remote.clone().fetch(unknown));
        }
    }
}

fn too_large() -> String {
    format!("the result is larger than {ANSWER_BYTES} bytes; look up fewer fields")
}
