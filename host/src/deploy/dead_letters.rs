//! Listing a job's dead letters, and feeding them back through its rule.

use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::LiveJob;
use crate::model::Timestamp;
use crate::runtime::{Amendment, KeptLetter};
use crate::state::{Direction, Store};

#[derive(Clone, Debug, Serialize, Deserialize, utoipa::ToSchema)]
pub struct DeadLetterView {
    pub number: u64,
    pub failed_at: Timestamp,
    pub version: String,
    /// A record that could not be read, or a failed merge, cannot be tried again.
    pub retriable: bool,
    /// Its row in the `dead-letter` output.
    pub row: serde_json::Value,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Retried {
    /// Those that fail again become new dead letters.
    pub retried: u64,
    pub not_retriable: u64,
}

/// The `most` latest, newest first.
pub fn list_dead_letters(store: &dyn Store, inputs: &[String], most: usize) -> Result<Vec<DeadLetterView>> {
    let mut kept = Vec::new();
    KeptLetter::scan(store, Direction::Descending, |found| {
        kept.extend((kept.len() < most).then_some(found));
        kept.len() < most
    })?;
    let view = |KeptLetter { number, failed_at, version, letter }| {
        Ok(DeadLetterView {
            number,
            failed_at,
            version,
            retriable: letter.retry()?.is_some(),
            row: letter.to_json(inputs)?,
        })
    };
    kept.into_iter().map(view).collect()
}

impl LiveJob {
    /// Hands dead letters to the running rule, oldest first, and forgets them in the same commit.
    /// With no `numbers` it takes them all.
    pub fn retry_dead_letters(&self, numbers: Option<Vec<u64>>) -> Result<Retried> {
        let counts = Arc::new(Mutex::new(Retried::default()));
        let (own_counts, mut last) = (counts.clone(), None);
        self.job.amend(Box::new(move |committed| {
            let (mut amendment, mut not_retriable, mut newest) = (Amendment::default(), 0, 0);
            KeptLetter::scan(&**committed.store, Direction::Ascending, |kept| {
                newest = kept.number;
                // When asked again, letters that have come since may be these very ones, failed anew.
                let chosen = last.is_none_or(|last| kept.number <= last)
                    && numbers.as_ref().is_none_or(|numbers| numbers.contains(&kept.number));
                if chosen && matches!(kept.letter.retry(), Ok(Some(_))) {
                    amendment.changes.delete(&KeptLetter::key(kept.number));
                    amendment.retries.push(kept.letter);
                } else {
                    not_retriable += u64::from(chosen);
                }
                true
            })?;
            if last.is_none() {
                last = Some(newest);
                *own_counts.lock() = Retried { retried: amendment.retries.len() as u64, not_retriable };
            }
            Ok(amendment)
        }))?;
        Ok(*counts.lock())
    }
}
