//! One input's rows under the current key.

use anyhow::Result;

use super::combination::Part;
use super::expiry;
use crate::job::Plan;
use crate::join::layout::{self, Change, StoredRow, name};
use crate::join::recency::Recency;
use crate::join::{function, page};
use crate::model::wire::{self, Cursor, Damaged};
use crate::model::{Millis, Record, Timestamp};
use crate::shard::Call;
use crate::state::Direction;

pub struct InputTable {
    index: usize,
    /// Each record is a row of its own, and none is ever changed.
    pub appends: bool,
    /// A row without matches gets an outer row.
    pub outer: bool,
    /// The other inputs combine even while this one has no row.
    pub optional: bool,
    pub in_output_key: bool,
    pub is_added: bool,
    /// Its rows stay until their key is migrated.
    pub is_removed: bool,
    /// The time-to-live of each row. Rows are then ordered by expiry, so a scan skips the expired.
    pub ttl: Option<Millis>,
    pub rows: String,
    pub expiries: String,
    pub deleted: String,
    recency: Recency,
    has_lookups: bool,
    rank: Vec<u8>,
    key: Vec<u8>,
    encoded: Vec<u8>,
}

impl InputTable {
    pub fn new(plan: &Plan, index: usize) -> Self {
        Self {
            index,
            appends: false,
            outer: false,
            optional: false,
            in_output_key: plan.inputs[index].id.is_some(),
            is_added: plan.inputs[index].added_at.is_some(),
            is_removed: plan.inputs[index].is_removed(),
            ttl: None,
            rows: name::rows(index),
            expiries: name::expiries(index),
            deleted: name::deleted(index),
            recency: Recency::of(&plan.inputs[index], plan.delivery),
            has_lookups: !plan.lookups.is_empty(),
            rank: Vec::new(),
            key: Vec::new(),
            encoded: Vec::new(),
        }
    }

    #[inline]
    pub fn part<'a>(&self, (key, stored): (&'a [u8], &'a [u8])) -> Result<Part<'a>, Damaged> {
        let mut key = Cursor(key);
        let expires = self.ttl.map(|_| key.time()).transpose()?;
        Part::decode(key.0, expires, stored)
    }

    /// The place and the id of the first row at or after `position`.
    pub fn first_from(&self, call: &mut Call<'_>, position: &[u8]) -> Result<Option<(Vec<u8>, Vec<u8>)>> {
        let id_at = if self.ttl.is_some() { size_of::<Timestamp>() } else { 0 };
        page::first(call, &self.rows, (position, None), Direction::Ascending, |key, _| {
            Ok((key.to_vec(), key.get(id_at..).ok_or(Damaged)?.to_vec()))
        })
    }

    /// Fills in a change that leaves the first living row at or after `position` as it is. Gives the place after that row.
    pub fn prepare_stored(&self, call: &mut Call<'_>, position: &[u8], change: &mut Change) -> Result<Option<Vec<u8>>> {
        let living = self.ttl.map(|_| wire::time_bytes(call.event_time() + Millis::ONE));
        let from = living.as_ref().map_or(position, |living| position.max(living));
        let copy = |key: &[u8], row: &[u8]| Ok((key.to_vec(), row.to_vec()));
        let Some((key, old)) = page::first(call, &self.rows, (from, None), Direction::Ascending, copy)? else {
            return Ok(None);
        };
        let (mut id, mut new) = (Cursor(&key), Vec::new());
        let expires = self.ttl.map(|_| id.time()).transpose()?;
        StoredRow { matches: 0, ..StoredRow::decode(&old)? }.encode(&mut new);
        *change = Change { input: self.index, id: id.0.to_vec(), old, new, expires, ..Change::default() };
        Ok(Some([&key[..], &[0]].concat()))
    }

    /// Fills in the change that the record makes, and says whether it makes one.
    pub fn prepare(&mut self, call: &mut Call<'_>, record: &Record<'_>, change: &mut Change) -> Result<bool> {
        (change.input, change.matches, change.partner_matches) = (record.input.index(), 0, None);
        change.expires = self.ttl.map(|ttl| expiry::deadline(call, record, self, ttl));
        change.positions.clear();
        [&mut change.id, &mut change.old, &mut change.new, &mut self.rank].into_iter().for_each(Vec::clear);
        if self.appends {
            layout::put_serial(&mut change.id, call.next_sequence());
        } else {
            change.id.extend_from_slice(record.id);
            if !self.replace(call, record, change)? {
                return Ok(false);
            }
        }
        if record.value.is_some() {
            let rank = if self.recency == Recency::Timestamp { &[] } else { self.rank.as_slice() };
            let lookups = function::lookups(record, self.has_lookups)?;
            StoredRow { at: Some(record.at), matches: 0, rank, lookups: &lookups, value: record.value }
                .encode(&mut change.new);
        }
        if change.old.is_empty() && change.new.is_empty() {
            call.count_unmatched(record);
        }
        let comes_or_goes = change.old.is_empty() != change.new.is_empty();
        change.alone = self.optional && comes_or_goes && !self.has_other_row(call, &change.id)?;
        Ok(comes_or_goes || !change.new.is_empty())
    }

    /// Finds the row that the record replaces or deletes. Says no if the record is stale.
    fn replace(&mut self, call: &mut Call<'_>, record: &Record<'_>, change: &mut Change) -> Result<bool> {
        let expires = if self.ttl.is_some() { expiry::read(call.map_get(&self.expiries, &change.id)?)? } else { None };
        self.encode_key(expires, &change.id);
        if self.ttl.is_none() || expires.is_some_and(|expires| call.event_time() < expires) {
            change.old.extend_from_slice(call.map_get(&self.rows, &self.key)?.unwrap_or_default());
        }
        if self.recency != Recency::Arrival && !self.outranks(call, record, change)? {
            return Ok(false);
        }
        if expires.is_some() {
            change.expires = change.expires.max(expires);
            call.map_remove(&self.rows, &self.key)?;
            call.map_remove(&self.expiries, &change.id)?;
        }
        Ok(true)
    }

    /// Compares the record with the old row or its deletion, and remembers the rank of a new deletion.
    fn outranks(&mut self, call: &mut Call<'_>, record: &Record<'_>, change: &Change) -> Result<bool> {
        self.recency.rank(record, &mut self.rank)?;
        let old = (!change.old.is_empty()).then(|| StoredRow::decode(&change.old)).transpose()?;
        let old_time = old.and_then(|old| old.at).map(wire::time_bytes);
        let known = match (&old, &old_time) {
            (_, Some(time)) if self.recency == Recency::Timestamp => time,
            (Some(old), _) => old.rank,
            (None, _) => call.map_get(&self.deleted, &change.id)?.unwrap_or_default(),
        };
        let was_deleted = old.is_none() && !known.is_empty();
        if !self.recency.supersedes(&mut self.rank, known, record.value.is_none() && old.is_some()) {
            call.count_stale();
            return Ok(false);
        }
        if record.value.is_none() && !self.rank.is_empty() {
            call.map_put(&self.deleted, &change.id, &self.rank, expiry::until(call, change.expires))?;
        } else if was_deleted {
            call.map_remove(&self.deleted, &change.id)?;
        }
        Ok(true)
    }

    pub fn has_other_row(&self, call: &mut Call<'_>, id: &[u8]) -> Result<bool> {
        let mut found = false;
        if self.in_output_key {
            call.map_scan(&self.rows, (&[], None), Direction::Ascending, &mut |key, _| {
                found = key != id;
                !found
            })?;
        }
        Ok(found)
    }

    /// Stores the outcome of a change whose combinations have all been offered.
    pub fn finish(&mut self, call: &mut Call<'_>, change: &Change) -> Result<()> {
        self.encode_key(change.expires, &change.id);
        if change.new.is_empty() {
            return call.map_remove(&self.rows, &self.key);
        }
        if let Some(expires) = change.expires {
            expiry::watch_row(call, self, expires)?;
            if !self.appends {
                call.map_put(&self.expiries, &change.id, &wire::time_bytes(expires), None)?;
            }
        }
        if !self.outer || change.matches == 0 {
            return call.map_put(&self.rows, &self.key, &change.new, None);
        }
        StoredRow { matches: change.matches, ..StoredRow::decode(&change.new)? }.encode(&mut self.encoded);
        call.map_put(&self.rows, &self.key, &self.encoded, None)
    }

    pub fn put(&mut self, call: &mut Call<'_>, key: &[u8], row: StoredRow<'_>) -> Result<()> {
        row.encode(&mut self.encoded);
        call.map_put(&self.rows, key, &self.encoded, None)
    }

    fn encode_key(&mut self, expires: Option<Timestamp>, id: &[u8]) {
        self.key.clear();
        expires.inspect(|expires| wire::put_time(&mut self.key, *expires));
        self.key.extend_from_slice(id);
    }
}
