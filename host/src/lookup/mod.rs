//! Fetches what records look up, a round at a time, and puts the results into the records.
//!
//! A round stays whole and in order while its distinct keys are fetched at once, so no record overtakes another.

mod http;
mod pool;
mod postgres;
mod postgres_session;
mod postgres_url;
mod redis;
mod remote;
mod table;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use foldhash::HashMap;

use self::remote::{Fetch, Remote};
pub use self::table::Tables;
use crate::expression::Part;
use crate::format::KeyReader;
use crate::format::typed::RowEvaluator;
use crate::job::{Lookup, LookupKey, LookupSource, OnFailure, Plan};
use crate::model::{DeadLetter, Extras, Log, LookupResult, Record, Subject, Timestamp};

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

enum Key {
    Field(KeyReader),
    Computed(Box<RowEvaluator>),
}

/// The positions of the plan's lookups, in groups that can be fetched at once. Each needs only the results of earlier groups.
pub fn waves(plan: &Plan) -> Vec<Vec<u16>> {
    let (mut depths, mut waves) = (Vec::<usize>::new(), Vec::<Vec<u16>>::new());
    for (position, lookup) in (0..).zip(&plan.lookups) {
        let needs = |earlier: usize| matches!(&lookup.by, LookupKey::Computed(by) if by.reads(Part::Lookup(earlier)));
        let depth = depths
            .iter()
            .enumerate()
            .filter(|(earlier, _)| needs(*earlier))
            .map(|(_, depth)| depth + 1)
            .max()
            .unwrap_or(0);
        waves.resize(waves.len().max(depth + 1), Vec::new());
        waves[depth].push(position);
        depths.push(depth);
    }
    waves
}

/// Refuses a URL, a header or a certificate file that could not be used. It contacts nobody.
pub fn check(plan: &Plan) -> Result<()> {
    for position in 0..plan.stage_names().len() {
        let stage = plan.stage(position);
        for lookup in stage.lookups.iter().filter(|lookup| !matches!(lookup.source, LookupSource::Table(_))) {
            Remote::new(lookup, &Log::default()).with_context(|| format!("lookup `{}`", lookup.name))?;
        }
    }
    Ok(())
}

/// One `[[lookup]]`, with its part of the current round.
struct Dimension {
    lookup: Lookup,
    by: Key,
    backend: Backend,
    /// What each of the input's rows asks for, in order.
    asked: VecDeque<Result<Option<String>, String>>,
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
    pub fn new(plan: &Plan, wave: &[u16], tables: Tables, log: &Log) -> Result<Self> {
        let dimension = |&position: &u16| {
            let lookup = &plan.lookups[usize::from(position)];
            let backend = match lookup.source {
                LookupSource::Table(index) => Backend::Table(index),
                _ => Backend::Remote(Remote::new(lookup, log).with_context(|| format!("lookup `{}`", lookup.name))?),
            };
            let by = match &lookup.by {
                LookupKey::Field(path) => Key::Field(KeyReader::new(std::slice::from_ref(path), &plan.limits)),
                LookupKey::Computed(by) => Key::Computed(RowEvaluator::new(by, &plan.limits).into()),
            };
            Ok(Dimension {
                lookup: lookup.clone(),
                by,
                backend,
                asked: VecDeque::new(),
                answers: Answers::default(),
                fetch: None,
            })
        };
        let dimensions = wave.iter().map(dimension).collect::<Result<_>>()?;
        Ok(Self { dimensions, tables, fetching: false })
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
            let row = record.value.unwrap_or_default();
            dimension.asked.push_back(match &mut dimension.by {
                Key::Field(field) => Ok(field.read(row)),
                Key::Computed(by) => by.key((row, record.extras), record.at).map(|(_, key)| key),
            });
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
        for dimension in self.dimensions.iter_mut().filter(|own| own.applies_to(record)) {
            let key = dimension
                .asked
                .pop_front()
                .unwrap_or(Ok(None))
                .unwrap_or_else(|cause| failure.replace(cause).and(None));
            match key.map(|key| &dimension.answers[&key]) {
                None | Some(Ok(None)) => {}
                Some(Err(cause)) if dimension.lookup.on_failure != OnFailure::Continue => failure = Some(cause.clone()),
                Some(result) => extras.lookups.push((dimension.lookup.id, result.clone())),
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
        for key in self.asked.iter().flatten().flatten() {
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
