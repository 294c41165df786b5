//! Fetches what records look up, a round at a time, and puts the results into the records.
//!
//! A round stays whole and in order while its distinct keys are fetched at once, so no record overtakes another.

mod http;
mod pool;
mod postgres;
mod redis;
mod remote;
mod table;

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use foldhash::HashMap;

use self::remote::{Fetch, Remote};
use self::table::Tables;
use crate::format::KeyReader;
use crate::job::{Lookup, LookupSource, OnFailure, Plan};
use crate::model::wire::Cursor;
use crate::model::{Batch, DeadLetter, Extras, Item, Log, LookupResult, Record, ShardId, Source, Subject, Timestamp};

/// A result is copied into every record that asks for it, and stays with it in a join's state.
const ANSWER_BYTES: usize = 64 * 1024;
/// How long one look at a round waits for it, so that the job can attend to other things.
const PATIENCE: Duration = Duration::from_millis(20);
/// A round's slowest request holds up the next round, so each round fills every slot several times.
const TURNS_PER_ROUND: usize = 8;
const LARGEST_ROUND: usize = 4096;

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
    /// What each of the input's rows asks for, last first.
    asked: Vec<Option<String>>,
    answers: Answers,
    fetch: Option<Fetch>,
}

pub struct Lookups {
    dimensions: Vec<Dimension>,
    tables: Tables,
    round: Vec<Batch>,
}

/// A round whose records hold their results.
pub struct Enriched {
    pub batches: Vec<Batch>,
    /// Each with the shard of its record.
    pub dead_letters: Vec<(ShardId, DeadLetter)>,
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
            Ok(Dimension { lookup, by, backend, asked: Vec::new(), answers: Answers::default(), fetch: None })
        };
        let dimensions = plan.lookups.iter().map(dimension).collect::<Result<_>>()?;
        Ok(Self { dimensions, tables: Tables::new(plan, tables, log.clone()), round: Vec::new() })
    }

    /// The most records that a round should have.
    pub fn round_size(&self) -> usize {
        let sizes = self.dimensions.iter().map(|dimension| dimension.lookup.concurrency * TURNS_PER_ROUND);
        sizes.fold(LARGEST_ROUND, usize::min)
    }

    /// Reads on in the tables, and says whether they have been loaded.
    pub fn follow_tables(&mut self, now: Timestamp) -> Result<bool> {
        self.tables.follow(now)
    }

    /// Why the round is held up, if a server is failing.
    pub fn outage(&self) -> Option<String> {
        self.dimensions.iter().find_map(|dimension| dimension.fetch.as_ref()?.outage())
    }

    /// Starts to fetch. The previous round must have been taken.
    pub fn begin(&mut self, batches: Vec<Batch>) -> Result<()> {
        for batch in &batches {
            let mut items = Cursor(&batch.items);
            while !items.is_empty() {
                let (_, Item::Record(record)) = Item::decode(&mut items)? else { continue };
                for dimension in self.dimensions.iter_mut().filter(|dimension| dimension.applies_to(&record)) {
                    dimension.asked.push(record.value.and_then(|row| dimension.by.read(row)));
                }
            }
        }
        self.dimensions.iter_mut().for_each(|dimension| dimension.ask(&self.tables));
        self.round = batches;
        Ok(())
    }

    /// Waits a moment for the round, and gives it once every result is in.
    pub fn take(&mut self) -> Result<Option<Enriched>> {
        let deadline = Instant::now() + PATIENCE;
        for dimension in &mut self.dimensions {
            let Some(fetch) = &dimension.fetch else { continue };
            let Some(answers) = fetch.wait_until(deadline)? else { return Ok(None) };
            dimension.answers.extend(answers);
            dimension.fetch = None;
        }
        let (mut batches, mut dead_letters) = (std::mem::take(&mut self.round), Vec::new());
        for (shard, batch) in (0..).map(ShardId).zip(&mut batches) {
            let (mut items, mut enriched) = (Cursor(&batch.items), Vec::with_capacity(batch.items.len() * 2));
            while !items.is_empty() {
                match Item::decode(&mut items)? {
                    (watermark, Item::Record(record)) => match self.extras_of(&record)? {
                        Ok(extras) => {
                            Item::Record(Record { extras: &extras, ..record }).encode(watermark, &mut enriched)
                        }
                        Err(letter) => dead_letters.push((shard, letter)),
                    },
                    (watermark, other) => other.encode(watermark, &mut enriched),
                }
            }
            batch.items = enriched;
        }
        Ok(Some(Enriched { batches, dead_letters }))
    }

    fn extras_of(&mut self, record: &Record<'_>) -> Result<Result<Vec<u8>, DeadLetter>> {
        let (mut extras, mut failure) = (Extras::decode(record.extras)?, None);
        for (index, dimension) in (0..).zip(&mut self.dimensions).filter(|(_, own)| own.applies_to(record)) {
            match dimension.asked.pop().flatten().map(|key| &dimension.answers[&key]) {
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

    fn ask(&mut self, tables: &Tables) {
        self.asked.reverse();
        self.answers.clear();
        let mut unknown = Vec::new();
        for key in self.asked.iter().rev().flatten() {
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
