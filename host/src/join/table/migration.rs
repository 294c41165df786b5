//! Fits a key to a join whose `ttl` has changed, or that has lost a table. It is done in one call, however large
//! the key.

use anyhow::Result;

use super::rows::InputTable;
use super::{TableJoin, expiry};
use crate::join::layout::{NextRow, StoredRow, name};
use crate::join::page::{self, Budget};
use crate::model::wire::{self, Cursor};
use crate::model::{Millis, TimeDomain, Timestamp};
use crate::shard::{Call, CallResult};
use crate::state::{Direction, Expiry};

impl TableJoin {
    pub(super) fn adjust(&mut self, call: &mut Call<'_>, old_ttl: Option<Millis>) -> CallResult {
        let (ttl, expires_rows) = (self.ttls[self.ttls.len() - 1], self.expires_rows);
        // Work that was put off has its places in the rows as they are stored.
        self.tables.iter_mut().filter(|_| expires_rows).for_each(|table| table.ttl = old_ttl);
        let finished = self.finish_work(call);
        self.tables.iter_mut().filter(|_| expires_rows).for_each(|table| table.ttl = ttl);
        finished?;
        match (old_ttl, ttl) {
            _ if old_ttl == ttl => {}
            ttls if expires_rows => retime_rows(call, &self.tables, ttls)?,
            ttls => retime_key(call, &self.tables, ttls)?,
        }
        (0..self.tables.len()).try_for_each(|input| self.empty_if_removed(call, input))
    }

    fn finish_work(&mut self, call: &mut Call<'_>) -> CallResult {
        if call.get(name::TASK)?.is_some() {
            self.change = page::take_up(call)?;
            self.work_within(call, &mut Budget::endless())?;
        }
        if call.get(name::REVISIT)?.is_some() {
            call.remove(name::REVISIT)?;
            self.merge_again(call, NextRow::default(), &mut Budget::endless())?;
        }
        Ok(())
    }

    /// Deletes its rows like any others, so that what they were part of is replaced.
    fn empty_if_removed(&mut self, call: &mut Call<'_>, input: usize) -> CallResult {
        if !self.tables[input].is_removed {
            return Ok(());
        }
        while self.tables[input].prepare_stored(call, &[], &mut self.change)?.is_some() {
            self.change.new.clear();
            self.change.alone = !self.tables[input].has_other_row(call, &self.change.id)?;
            self.work_within(call, &mut Budget::endless())?;
        }
        Ok(call.map_clear(&self.tables[input].deleted)?)
    }
}

type Ttls = (Option<Millis>, Option<Millis>);

/// What had no expiry counts its `ttl` from `start`.
fn moved(expires: Option<Timestamp>, (old, new): Ttls, start: Timestamp) -> Option<Timestamp> {
    Some(expires.zip(old).map_or(start, |(expires, old)| expires - old) + new?)
}

/// The later of the call's time and that of the key's newest row.
fn start(call: &mut Call<'_>, tables: &[InputTable]) -> Result<Timestamp> {
    let mut start = call.event_time();
    for table in tables {
        call.map_scan(&table.rows, (&[], None), Direction::Ascending, &mut |_, row| {
            start = StoredRow::decode(row).ok().and_then(|row| row.at).map_or(start, |at| at.max(start));
            true
        })?;
    }
    Ok(start)
}

fn retime_key(call: &mut Call<'_>, tables: &[InputTable], ttls: Ttls) -> Result<()> {
    let (expires, start) = (expiry::read(call.get(name::EXPIRY)?)?, start(call, tables)?);
    call.whole_key().clear_timers()?;
    let Some(expires) = moved(expires, ttls, start) else { return call.remove(name::EXPIRY) };
    call.set_timer(TimeDomain::EventTime, expires)?;
    call.put(name::EXPIRY, &wire::time_bytes(expires), None)
}

fn retime_rows(call: &mut Call<'_>, tables: &[InputTable], ttls: Ttls) -> Result<()> {
    let start = start(call, tables)?;
    call.whole_key().clear_timers()?;
    // All that expires in a join's key does so with its rows.
    call.whole_key().retime(|state, expiry| {
        let follows_rows =
            [name::EMITTED, name::OWNERS].contains(&state) || tables.iter().any(|own| own.deleted == state);
        let at = moved(expiry.map(|expiry| expiry.at), ttls, start).filter(|_| expiry.is_some() || follows_rows)?;
        Some(Expiry { domain: TimeDomain::EventTime, at })
    })?;
    for table in tables {
        let mut rows = Vec::new();
        call.map_scan(&table.rows, (&[], None), Direction::Ascending, &mut |key, row| {
            rows.push((key.to_vec(), row.to_vec()));
            true
        })?;
        call.map_clear(&table.rows)?;
        call.map_clear(&table.expiries)?;
        for (index, (key, row)) in rows.iter().enumerate() {
            let mut id = Cursor(key);
            let expires = moved(ttls.0.map(|_| id.time()).transpose()?, ttls, start);
            let prefix = expires.map_or(Vec::new(), |expires| wire::time_bytes(expires).into());
            call.map_put(&table.rows, &[&prefix, id.0].concat(), row, None)?;
            if expires.is_some() && !table.appends {
                call.map_put(&table.expiries, id.0, &prefix, None)?;
            }
            expires.filter(|_| index == 0).map(|first| call.set_timer(TimeDomain::EventTime, first)).transpose()?;
        }
    }
    Ok(())
}
