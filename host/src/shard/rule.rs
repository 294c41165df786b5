//! The seams between a shard and its business logic.

use super::Call;
use crate::model::{Header, Record, Timer, Timestamp};

#[derive(Debug)]
pub enum CallError {
    /// The rule's fault. The call is undone, and the job's `on-error` applies.
    Failed(String),
    /// Not the rule's fault, and never shown to it. The job stops without committing.
    Host(anyhow::Error),
}

impl<E: Into<anyhow::Error>> From<E> for CallError {
    fn from(error: E) -> Self {
        Self::Host(error.into())
    }
}

pub type CallResult<T = ()> = Result<T, CallError>;

/// A plugin's `process-element` and `on-timer`, or a join. One value serves any shard, so it
/// keeps nothing about a key between calls.
pub trait Rule: Send {
    fn on_record(&mut self, call: &mut Call<'_>, record: &Record<'_>) -> CallResult;

    fn on_timer(&mut self, call: &mut Call<'_>, timer: &Timer) -> CallResult;

    /// Goes on with work that [`Call::continue_later`] put off.
    fn on_continue(&mut self, _call: &mut Call<'_>) -> CallResult {
        Ok(())
    }

    /// The version of the state that this rule writes.
    fn state_version(&self) -> u32 {
        1
    }

    /// Converts the current key from an older state version.
    fn migrate(&mut self, _call: &mut Call<'_>, stored: u32) -> CallResult {
        Err(CallError::Failed(format!("this rule cannot convert state of version {stored}")))
    }

    /// Brings the current key up to date with the rule as it is now.
    fn revisit(&mut self, _call: &mut Call<'_>) -> CallResult {
        Ok(())
    }

    /// Withdraws the rows that stand for the current key, whose state is about to be deleted.
    fn retract(&mut self, _call: &mut Call<'_>) -> CallResult {
        Ok(())
    }
}

/// Shapes or rejects a join's matches.
pub trait Merge: Send {
    /// Gives the row for a match, or none to reject it. It emits nothing itself.
    fn merge(&mut self, call: &Call<'_>, matched: &Match<'_>) -> CallResult<Option<&Merged>>;
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Match<'a> {
    /// A slot per input; the missing side of an outer row is empty.
    pub rows: &'a [Option<MatchRow<'a>>],
    /// Start and exclusive end.
    pub window: Option<(Timestamp, Timestamp)>,
    /// A record within the allowed lateness made this match.
    pub correction: bool,
    pub row_version: Option<u64>,
    /// The join retracts rows, so the row may not have a key of its own.
    pub retractable: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MatchRow<'a> {
    pub at: Timestamp,
    pub value: &'a [u8],
    /// Encoded [`crate::model::Extras`], of which a merge reads only the lookups.
    pub extras: &'a [u8],
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Merged {
    pub output: String,
    pub key: Option<Vec<u8>>,
    pub value: Vec<u8>,
    pub headers: Vec<Header>,
    /// No row is emitted, yet the records have matched and so get no outer rows: SQL's `WHERE`.
    pub withheld: bool,
}
