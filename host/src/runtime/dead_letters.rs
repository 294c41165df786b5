//! The latest dead letters, kept with the state so that they can be listed and tried again.

use std::collections::VecDeque;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::job::Plan;
use crate::model::wire::{Cursor, Damaged};
use crate::model::{DeadLetter, ShardId, Subject, Timestamp};
use crate::state::layout::{self, Table};
use crate::state::{Changes, Direction, Store};

const MAX_LETTERS: usize = 10_000;
const MAX_BYTES: usize = 64 * 1024 * 1024;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StoredDeadLetter {
    pub number: u64,
    pub failed_at: Timestamp,
    pub version: String,
    pub letter: DeadLetter,
    /// Empty for a message that reached no stage. In format 2, it is the bytes after the fields above.
    #[serde(skip)]
    pub stage: String,
}

/// The row under the bare prefix holds the next number, so that none is used twice.
fn counter_key() -> [u8; 3] {
    layout::table_prefix(ShardId::CONTROL, Table::DeadLetter)
}

impl StoredDeadLetter {
    pub fn key(number: u64) -> Vec<u8> {
        layout::row_key(ShardId::CONTROL, Table::DeadLetter, &number.to_be_bytes())
    }

    pub fn encode(&self) -> Vec<u8> {
        [&postcard::to_stdvec(self).expect("plain data always serialises"), self.stage.as_bytes()].concat()
    }

    pub fn decode(row: &[u8]) -> Result<Self, Damaged> {
        let (letter, stage) = postcard::take_from_bytes(row).map_err(|_| Damaged)?;
        Ok(Self { stage: String::from_utf8(stage.to_vec()).map_err(|_| Damaged)?, ..letter })
    }

    /// Its row in the `dead-letter` output.
    pub fn to_json(&self, plan: &Plan) -> Result<serde_json::Value, Damaged> {
        let mut row = self.letter.to_json(&self.inputs(plan))?;
        if !self.stage.is_empty() {
            row["stage"] = self.stage.clone().into();
        }
        Ok(row)
    }

    /// One line for a log.
    pub fn describe(&self, plan: &Plan) -> Result<String, Damaged> {
        let line = self.letter.describe(&self.inputs(plan))?;
        Ok(if self.stage.is_empty() { line } else { format!("in stage `{}`, {line}", self.stage) })
    }

    /// The position of its stage, unless that has been removed.
    pub fn stage_in(&self, plan: &Plan) -> Option<usize> {
        let names = plan.stage_names();
        (0..names.len()).find(|at| [names[*at], plan.stored_name(*at)].contains(&self.stage.as_str()))
    }

    pub fn is_retriable(&self, plan: &Plan) -> bool {
        self.stage_in(plan).is_some() && matches!(self.letter.retry(), Ok(Some(_)))
    }

    /// What to do about it, if it cannot be retried.
    pub fn advice(&self, plan: &Plan) -> Option<&'static str> {
        (!self.is_retriable(plan)).then_some(match self.letter.subject {
            Subject::Unreadable { .. } => {
                "it never reached the rule; correct the record, and write it to its input again"
            }
            Subject::Match { .. } => {
                "its match failed; repair the cause, and write one of its records to the input again"
            }
            Subject::Row { .. } => {
                "a stage's row could not be passed on; repair that stage, and write its record to the input again"
            }
            Subject::Key(_) => "a revisit or a repair of its key failed; run that again",
            Subject::Record(_) | Subject::Timer { .. } => "its stage has been removed from the job",
        })
    }

    /// How many are kept.
    pub fn count(store: &dyn Store) -> Result<u64> {
        let mut count = 0;
        store.scan(&Self::key(0), &Self::key(u64::MAX), Direction::Ascending, &mut |_, _| {
            count += 1;
            true
        })?;
        Ok(count)
    }

    fn inputs(&self, plan: &Plan) -> Vec<String> {
        let stage = plan.stages.iter().find(|stage| stage.name == self.stage);
        stage.map_or(&plan.inputs, |stage| &stage.inputs).iter().map(|input| input.name.clone()).collect()
    }

    /// Visits the letters from the oldest or the newest, for as long as `visit` says to go on.
    pub fn scan(store: &dyn Store, direction: Direction, mut visit: impl FnMut(Self) -> bool) -> Result<()> {
        let mut outcome = Ok(true);
        store.scan(&Self::key(0), &Self::key(u64::MAX), direction, &mut |_, row| {
            outcome = Self::decode(row).map(&mut visit);
            outcome == Ok(true)
        })?;
        Ok(outcome.map(drop)?)
    }
}

/// Adds letters and drops the oldest.
pub(super) struct DeadLetterStore {
    next: u64,
    /// How far apart its numbers are.
    stride: u64,
    /// Numbers and sizes. A letter that was tried again stays here after its row has gone.
    kept: VecDeque<(u64, usize)>,
    bytes: usize,
}

impl DeadLetterStore {
    /// Uses only the numbers that leave `remainder` when divided by `stride`.
    pub fn load(store: &dyn Store, remainder: u64, stride: u64) -> Result<Self> {
        let next = store.get(&counter_key())?.map(|row| Cursor(&row).array()).transpose()?;
        let mut kept = VecDeque::new();
        StoredDeadLetter::scan(store, Direction::Ascending, |found| {
            kept.push_back((found.number, found.letter.size()));
            true
        })?;
        // Of several processes, the last to write the counter need not be the furthest.
        let next = next.map_or(1, u64::from_be_bytes).max(kept.back().map_or(1, |(number, _)| number + 1));
        let next = next.next_multiple_of(stride) + remainder;
        Ok(Self { next, stride, bytes: kept.iter().map(|(_, size)| size).sum(), kept })
    }

    pub fn keep(&mut self, letters: Vec<StoredDeadLetter>, changes: &mut Changes) {
        if letters.is_empty() {
            return;
        }
        let surplus = letters.len().saturating_sub(MAX_LETTERS);
        for letter in letters.into_iter().skip(surplus) {
            self.bytes += letter.letter.size();
            self.kept.push_back((self.next, letter.letter.size()));
            changes.put(&StoredDeadLetter::key(self.next), &StoredDeadLetter { number: self.next, ..letter }.encode());
            self.next += self.stride;
        }
        while (self.kept.len() > MAX_LETTERS || self.bytes > MAX_BYTES)
            && let Some((number, size)) = self.kept.pop_front()
        {
            self.bytes -= size;
            changes.delete(&StoredDeadLetter::key(number));
        }
        changes.put(&counter_key(), &self.next.to_be_bytes());
    }
}
