//! Jobs, records and merges for the tests.

use std::fmt::Write;
use std::hash::BuildHasher;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::job::{self, Context, Delivery, Plan, Trust};
use crate::model::{Extras, InputId, MAIN, Record, Timestamp};
use crate::shard::{Call, CallError, CallResult, Match, Merge, Merged};

pub const NAMES: [&str; 5] = ["a", "b", "c", "d", "e"];
pub const KEYS: [&str; 3] = ["k", "p", "q"];
/// Each join type, with its outer sides.
pub const TYPES: [(&str, [bool; 2]); 4] =
    [("inner", [false, false]), ("left", [true, false]), ("right", [false, true]), ("full", [true, true])];

/// `join` and each input are lines of TOML, with `;` between them.
pub fn plan(delivery: Delivery, join: &str, inputs: &[&str]) -> Plan {
    let mut text = format!("name = 'test';[kafka];'bootstrap.servers' = 'unused:1';[join];{join}");
    for (name, options) in NAMES.iter().zip(inputs) {
        let key = if options.contains("key =") { "" } else { "key = 'k'" };
        write!(text, ";[[input]];name = '{name}';topic = '{name}';{key};{options}").unwrap();
    }
    let context = Context { file: "job.toml".into(), trust: Trust::Operator };
    Plan { delivery, ..job::parse(&text.replace(';', "\n"), &context).unwrap() }
}

/// A record. Its value is its number.
#[derive(Clone, Debug, Default)]
pub struct Event {
    pub number: u64,
    pub input: usize,
    pub at: i64,
    pub key: &'static str,
    pub id: String,
    pub deletes: bool,
    pub version: Option<u8>,
    pub snapshot: bool,
    /// The watermark before it.
    pub watermark: i64,
    /// White space after the value, with which a few rows fill a page.
    pub padding: usize,
}

pub fn event(number: u64, input: usize, at: i64) -> Event {
    Event { number, input, at, key: "k", watermark: i64::MIN, ..Event::default() }
}

impl Event {
    pub fn id(self, id: impl ToString) -> Self {
        Self { id: id.to_string(), ..self }
    }

    pub fn delete(self) -> Self {
        Self { deletes: true, ..self }
    }

    pub fn under(self, watermark: i64) -> Self {
        Self { watermark, ..self }
    }

    pub fn with_record<T>(&self, take: impl FnOnce(&Record<'_>) -> T) -> T {
        let value = self.number.to_string() + &" ".repeat(self.padding);
        let extras = Extras { version: self.version.map(|version| vec![version]), ..Extras::default() }.encode();
        let value = (!self.deletes).then_some(value.as_bytes());
        let record = Record::new(InputId(self.input as u16), Timestamp(self.at), self.key.as_bytes(), value);
        take(&Record {
            offset: self.number,
            id: self.id.as_bytes(),
            snapshot: self.snapshot,
            extras: &extras,
            ..record
        })
    }
}

/// Records on both sides of time zero, in order or not, and some behind the watermark.
pub fn random_events(rng: &mut Rng, inputs: usize, max: u64) -> Vec<Event> {
    let (disorder, pace) = (rng.choice([0, 3, 12, 200]).unwrap(), rng.choice([1, 2, 6]).unwrap());
    let tolerated = rng.choice([0, disorder / 2, disorder]).unwrap();
    let (count, padding) = match rng.u8(..24) {
        0 => (max, 0),
        1 | 2 => (24, 70_000),
        _ => (rng.u64(1..50), 0),
    };
    let keys = &KEYS[..if padding > 0 || count == max { 1 } else { rng.usize(1..=3) }];
    let (mut time, mut watermark) = (-20, i64::MIN);
    let mut next = |number| {
        time += if count == max { i64::from(rng.u8(..16) == 0) } else { rng.i64(0..=pace) };
        let (at, key) = (time - rng.i64(0..=disorder), *rng.choice(keys).unwrap());
        let event = Event { key, padding, ..event(number, rng.usize(..inputs), at).under(watermark) };
        watermark = watermark.max(at - tolerated - 1);
        event
    };
    (0..count).map(&mut next).collect()
}

/// The records as the join gets them: those that the reader lets through, sorted if the job says so.
pub fn delivered(events: &[Event], delivery: Delivery) -> Vec<Event> {
    let mut events = events.to_vec();
    if delivery == Delivery::EventTime {
        events.retain(|event| event.at > event.watermark);
        events.sort_by_key(|event| (event.at, event.input, event.number));
        events.iter_mut().for_each(|event| event.watermark = event.at - 1);
    }
    events
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    To(&'static str),
    Reject,
    Fail,
}

/// A merge whose verdict follows from the numbers of the rows. With none, the join has no plugin.
#[derive(Clone, Copy, Debug)]
pub struct Judge(pub Option<(u64, &'static [Verdict])>);

impl Judge {
    pub const NONE: Self = Self(None);

    pub fn random(rng: &mut Rng) -> Self {
        use Verdict::{Fail, Reject, To};
        const MOODS: [&[Verdict]; 3] = [
            &[To(MAIN), To("side"), Reject],
            &[To(MAIN), To(MAIN), To("side"), Reject, Fail],
            &[To(MAIN), Reject, Reject, Reject],
        ];
        Self(MOODS.get(rng.usize(..=MOODS.len())).map(|verdicts| (rng.u64(..), *verdicts)))
    }

    pub fn verdict(self, rows: &[Option<u64>]) -> Verdict {
        let Some((seed, verdicts)) = self.0 else { return Verdict::To(MAIN) };
        verdicts[foldhash::quality::FixedState::with_seed(seed).hash_one(rows) as usize % verdicts.len()]
    }

    /// The row of an accepted match. Only a plugin's tells of corrections.
    pub fn row(self, rows: &[Option<u64>], window: Option<(i64, i64)>, correction: bool) -> Value {
        let mut row: Value = NAMES.iter().zip(rows).map(|(name, number)| (*name, json!(number))).collect();
        if let Some((start, end)) = window {
            (row["window_start"], row["window_end"]) = (start.into(), end.into());
        }
        if correction && self.0.is_some() {
            row["correction"] = true.into();
        }
        row
    }

    pub fn merge(self) -> Option<Box<dyn Merge>> {
        self.0.map(|_| Box::new(Judged { judge: self, row: Merged::default() }) as _)
    }
}

struct Judged {
    judge: Judge,
    row: Merged,
}

impl Merge for Judged {
    fn merge(&mut self, _: &Call<'_>, matched: &Match<'_>) -> CallResult<Option<&Merged>> {
        let number = |value: &[u8]| str::from_utf8(&value[..value.len().min(20)]).unwrap().trim().parse().unwrap();
        let rows: Vec<_> = matched.rows.iter().map(|row| row.map(|row| number(row.value))).collect();
        let output = match self.judge.verdict(&rows) {
            Verdict::To(output) => output.to_owned(),
            Verdict::Reject => return Ok(None),
            Verdict::Fail => return Err(CallError::Failed("the judge says no".into())),
        };
        let window = matched.window.map(|(start, end)| (start.0, end.0));
        let mut value = self.judge.row(&rows, window, matched.correction).to_string().into_bytes();
        value.resize(value.len() + matched.rows.iter().flatten().map(|row| row.value.len()).sum::<usize>(), b' ');
        self.row = Merged { output, value, ..Merged::default() };
        Ok(Some(&self.row))
    }
}

/// Runs a check with many seeds under each delivery. A failure's output names its case.
pub fn for_many_seeds(seeds: u64, check: impl Fn(&mut Rng, Delivery)) {
    for seed in 0..seeds {
        for delivery in [Delivery::Arrival, Delivery::EventTime] {
            let outcome =
                std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| check(&mut Rng::with_seed(seed), delivery)));
            assert!(outcome.is_ok(), "seed {seed}, {delivery:?} delivery");
        }
    }
}
