//! Keeps a change stream's large columns with their row's key, to fill in the updates that leave them out.
//! This comes before the rule's call, and so holds even if that fails.

use anyhow::Result;

use crate::format::large_columns::{self, Filled};
use crate::model::{Extras, InputId, Marks, Millis, Record, TimeDomain, Timestamp};
use crate::state::{Clocks, Expiry, KeyedState};

/// A record's value and extras once its large columns have been seen to.
pub struct Completed(Option<Vec<u8>>, Vec<u8>);

impl Completed {
    pub fn applied_to<'a>(&'a self, record: &Record<'a>) -> Record<'a> {
        Record { value: self.0.as_deref(), extras: &self.1, ..*record }
    }
}

/// A map from a row's id to an object of its large columns.
pub(super) fn map_name(input: InputId) -> String {
    format!("mortise-large-{}", input.0)
}

/// For a record with [`Marks::LARGE`], under the open key. `id` tells its row from the key's others.
pub fn complete_large_columns(
    state: &mut KeyedState,
    id: &[u8],
    record: &Record<'_>,
    ttl: Option<Millis>,
    now: Timestamp,
) -> Result<Completed> {
    let (name, mut extras) = (map_name(record.input), Extras::decode(record.extras)?);
    let columns = std::mem::take(&mut extras.facts.columns);
    extras.facts.marks.set(Marks::LARGE, false);
    let Some(row) = record.value else {
        state.map_remove(&name, id)?;
        return Ok(Completed(None, extras.encode()));
    };
    let earlier = state.map_get(&name, id, Clocks::TIMELESS)?.unwrap_or(b"{}");
    let Filled { row, kept, missing } = large_columns::fill(row, &columns, earlier);
    if kept != earlier || ttl.is_some() {
        // A join counts a snapshot row's time-to-live from the clock.
        let start = if record.snapshot { record.at.max(now) } else { record.at };
        state.map_put(
            &name,
            id,
            &kept,
            ttl.map(|ttl| Expiry { domain: TimeDomain::EventTime, at: start + ttl + ttl }),
        )?;
    }
    extras.facts.marks.set(Marks::INCOMPLETE, !missing.is_empty());
    extras.facts.columns = missing;
    Ok(Completed(Some(row), extras.encode()))
}
