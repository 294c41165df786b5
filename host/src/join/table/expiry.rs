//! Time-to-live: of a whole key in a `latest` join, and of each row in a `regular` one. Neither emits.
//!
//! A key, or a table, has one timer. When that proves early, it sets the next.

use anyhow::Result;

use super::rows::InputTable;
use crate::join::layout::name;
use crate::join::page::{self, PAGE_ENTRIES, Page};
use crate::model::wire::{self, Cursor, Damaged};
use crate::model::{Millis, Record, TimeDomain, Timestamp};
use crate::shard::{Call, Ttl};
use crate::state::Direction;

/// A snapshot row may have been last updated long ago, so its time-to-live starts when it is read. For the backlog of
/// an input that was added, that is the time that the job has reached.
pub fn deadline(call: &Call<'_>, record: &Record<'_>, table: &InputTable, ttl: Millis) -> Timestamp {
    let by_clock = record.snapshot && !(table.is_added && call.watermark() > Timestamp::MIN);
    (if by_clock { call.event_time().max(call.now()) } else { call.event_time() }) + ttl
}

pub fn until(call: &Call<'_>, expires: Option<Timestamp>) -> Option<Ttl> {
    expires.map(|expires| Ttl { domain: TimeDomain::EventTime, span: expires.since(call.event_time()) })
}

pub fn read(stored: Option<&[u8]>) -> Result<Option<Timestamp>, Damaged> {
    stored.map(|stored| Cursor(stored).time()).transpose()
}

pub fn renew_key(call: &mut Call<'_>, tables: &[InputTable], deadline: Timestamp) -> Result<()> {
    match read(call.get(name::EXPIRY)?)? {
        None => call.set_timer(TimeDomain::EventTime, deadline)?,
        // The record is ahead of the watermark, so the timer has yet to fire.
        Some(expires) if expires <= call.event_time() => clear_key(call, tables)?,
        Some(expires) if expires >= deadline => return Ok(()),
        Some(_) => {}
    }
    call.put(name::EXPIRY, &wire::time_bytes(deadline), None)
}

pub fn review_key(call: &mut Call<'_>, tables: &[InputTable]) -> Result<()> {
    match read(call.get(name::EXPIRY)?)? {
        Some(expires) if expires > call.watermark() => call.set_timer(TimeDomain::EventTime, expires),
        _ => clear_key(call, tables),
    }
}

fn clear_key(call: &mut Call<'_>, tables: &[InputTable]) -> Result<()> {
    for table in tables {
        call.map_clear(&table.rows)?;
        call.map_clear(&table.deleted)?;
    }
    call.map_clear(name::EMITTED)?;
    call.map_clear(name::OWNERS)?;
    call.remove(name::EXPIRY)
}

/// Makes sure of a timer at or before the expiry of a row that is about to be stored.
pub fn watch_row(call: &mut Call<'_>, table: &InputTable, expires: Timestamp) -> Result<()> {
    if first_expiry(call, table)?.is_none_or(|first| expires < first) {
        call.set_timer(TimeDomain::EventTime, expires)?;
    }
    Ok(())
}

/// Drops a page of expired rows. If there are more, the next timer is due at once.
pub fn drop_rows(call: &mut Call<'_>, table: &InputTable) -> Result<()> {
    let (mut page, living) = (Page::default(), call.watermark().0.checked_add(1).map(Timestamp).map(wire::time_bytes));
    page.load(call, &table.rows, (&[], living.as_ref().map(|time| &time[..])), PAGE_ENTRIES)?;
    for entry in page.iter() {
        call.map_remove(&table.rows, entry.0)?;
        if !table.appends {
            call.map_remove(&table.expiries, table.part(entry)?.id)?;
        }
    }
    first_expiry(call, table)?.map_or(Ok(()), |first| call.set_timer(TimeDomain::EventTime, first))
}

fn first_expiry(call: &mut Call<'_>, table: &InputTable) -> Result<Option<Timestamp>> {
    page::first(call, &table.rows, (&[], None), Direction::Ascending, |key, _| Cursor(key).time())
}
