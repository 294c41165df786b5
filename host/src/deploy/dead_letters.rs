//! Listing a job's dead letters, and feeding them back through its rule.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::LiveJob;
use crate::model::Timestamp;
use crate::runtime::{Command, Retry, RetryCounts, StoredDeadLetter};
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

/// The `max` latest, newest first.
pub fn list_dead_letters(store: &dyn Store, inputs: &[String], max: usize) -> Result<Vec<DeadLetterView>> {
    let mut kept = Vec::new();
    StoredDeadLetter::scan(store, Direction::Descending, |found| {
        kept.extend((kept.len() < max).then_some(found));
        kept.len() < max
    })?;
    let view = |StoredDeadLetter { number, failed_at, version, letter }| {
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
        let RetryCounts { retried, not_retriable } =
            self.job.ask(|reply| Command::RetryDeadLetters(Retry::new(numbers), reply))?;
        Ok(Retried { retried, not_retriable })
    }
}
