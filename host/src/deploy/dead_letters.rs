//! Listing a job's dead letters, and feeding them back through its rule.

use std::collections::BTreeSet;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::LiveJob;
use crate::job::Plan;
use crate::model::Timestamp;
use crate::runtime::{Command, Edits, Retry, RetryCounts, StoredDeadLetter};
use crate::state::{Direction, Store};

pub const OUT_OF_ORDER: &str = "they reach the rule out of order, after later records of their keys";

#[derive(Clone, Debug, Serialize, Deserialize, utoipa::ToSchema)]
pub struct DeadLetterView {
    pub number: u64,
    pub failed_at: Timestamp,
    pub version: String,
    /// A record that could not be read, or a failed merge, cannot be tried again.
    pub retriable: bool,
    /// What to do about one that cannot.
    #[serde(default)]
    pub advice: Option<String>,
    /// Its row in the `dead-letter` output.
    pub row: serde_json::Value,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Retried {
    /// Those that fail again become new dead letters.
    pub retried: u64,
    pub not_retriable: u64,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Discarded {
    pub discarded: u64,
}

/// The `max` latest, newest first, of one stage or else of the whole job.
pub fn list_dead_letters(
    store: &dyn Store,
    plan: &Plan,
    stage: Option<&str>,
    max: usize,
) -> Result<Vec<DeadLetterView>> {
    stage.map(|name| plan.find_stage(Some(name))).transpose()?;
    let mut kept = Vec::new();
    StoredDeadLetter::scan(store, Direction::Descending, |found| {
        kept.extend((kept.len() < max && stage.is_none_or(|stage| stage == found.stage)).then_some(found));
        kept.len() < max
    })?;
    let view = |stored: StoredDeadLetter| {
        let (retriable, row) = (stored.is_retriable(plan), stored.to_json(plan)?);
        Ok(DeadLetterView {
            advice: stored.advice(plan).map(str::to_owned),
            number: stored.number,
            failed_at: stored.failed_at,
            version: stored.version,
            retriable,
            row,
        })
    };
    kept.into_iter().map(view).collect()
}

impl LiveJob {
    /// Hands dead letters to the running rule, oldest first, and forgets them in the same commit.
    /// With no `numbers` it takes them all, or all of one `stage`.
    pub fn retry_dead_letters(&self, numbers: Option<Vec<u64>>, stage: Option<String>) -> Result<Retried> {
        stage.as_ref().map(|name| self.plan().find_stage(Some(name))).transpose()?;
        let RetryCounts { retried, not_retriable } =
            self.job.ask(|reply| Command::RetryDeadLetters(Retry::new(numbers, stage), reply))?;
        self.letter_count.lock().take();
        if retried > 0 {
            self.job.spec.log.warn(format!("retried {retried} dead letters; {OUT_OF_ORDER}"));
        }
        Ok(Retried { retried, not_retriable })
    }

    /// Forgets those of these letters that are kept, and are of the `stage` if one is named. Their rows in the
    /// `dead-letter` output stay.
    pub fn discard_dead_letters(&self, numbers: &BTreeSet<u64>, stage: Option<&str>) -> Result<Discarded> {
        stage.map(|name| self.plan().find_stage(Some(name))).transpose()?;
        let mut dead_letters = Vec::new();
        StoredDeadLetter::scan(self.store(), Direction::Ascending, |found| {
            let is_chosen = numbers.contains(&found.number) && stage.is_none_or(|stage| stage == found.stage);
            dead_letters.extend(is_chosen.then_some(found.number));
            true
        })?;
        let discarded = dead_letters.len() as u64;
        if discarded > 0 {
            self.job.ask(|reply| Command::Edit(Edits { dead_letters, ..Edits::default() }, reply))?;
            self.letter_count.lock().take();
            self.job.spec.log.info(format!("discarded {discarded} dead letters"));
        }
        Ok(Discarded { discarded })
    }
}
