//! Values and ordered maps of the current key, with their time-to-live.

use anyhow::Result;

use super::layout::{self, TIMER_HEAD, due, entry};
use super::{Direction, KeyedState, Visit, inline};
use crate::model::wire::{Cursor, Damaged};
use crate::model::{TimeDomain, Timestamp};

/// How many entries of a cleared map one step deletes.
const SWEEP_ENTRIES: usize = 128;
const SMALL_STATE_BYTES: usize = 1024;

/// When an entry stops being visible.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Expiry {
    pub domain: TimeDomain,
    pub at: Timestamp,
}

/// The times against which a call's reads are judged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Clocks {
    pub event: Timestamp,
    pub processing: Timestamp,
}

impl Clocks {
    /// Sees everything that has not been deleted yet.
    pub const TIMELESS: Self = Self { event: Timestamp::MIN, processing: Timestamp::MIN };

    pub fn of(&self, domain: TimeDomain) -> Timestamp {
        match domain {
            TimeDomain::EventTime => self.event,
            TimeDomain::ProcessingTime => self.processing,
        }
    }
}

/// A stored value starts with a zero byte, or with the head of the timer queue entry that expires it.
const NO_EXPIRY: u8 = 0;

#[inline]
pub(super) fn unwrap_value(stored: &[u8]) -> Result<(Option<Expiry>, &[u8]), Damaged> {
    let Some(domain) = layout::timer_domain(stored) else {
        return stored.strip_prefix(&[NO_EXPIRY]).map(|value| (None, value)).ok_or(Damaged);
    };
    let (head, value) = stored.split_at_checked(TIMER_HEAD).ok_or(Damaged)?;
    Ok((Some(Expiry { domain, at: Cursor(&head[1..]).time()? }), value))
}

#[inline]
fn visible(stored: &[u8], clocks: Clocks) -> Result<Option<&[u8]>, Damaged> {
    let (expiry, value) = unwrap_value(stored)?;
    Ok(expiry.is_none_or(|expiry| clocks.of(expiry.domain) < expiry.at).then_some(value))
}

fn expiry_head(expiry: Expiry) -> [u8; TIMER_HEAD] {
    layout::timer_head(expiry.domain, expiry.at, due::EXPIRY)
}

/// Which of a key's entries: a value's name, or a map's name and a key within it.
type Address<'a> = (&'a str, Option<&'a [u8]>);

/// A value, or one entry of a map.
pub struct SmallEntry<'a> {
    pub name: &'a [u8],
    pub map_key: Option<&'a [u8]>,
    pub value: &'a [u8],
}

impl<'a> SmallEntry<'a> {
    #[inline]
    fn parse(key: &'a [u8], value: &'a [u8]) -> Result<Self, Damaged> {
        let mut from = Cursor(key);
        if from.byte()? == entry::VALUE {
            return Ok(Self { name: from.0, map_key: None, value });
        }
        // Only a spilled key has maps of more than one generation.
        let (name, _generation) = (from.bytes()?, from.number()?);
        Ok(Self { name, map_key: Some(from.0), value })
    }
}

impl KeyedState {
    /// All visible values, or all visible entries of maps, unless the key is too large to copy for every call.
    #[inline]
    pub fn small_state(
        &self,
        of_maps: bool,
        clocks: Clocks,
    ) -> Option<impl Iterator<Item = Result<SmallEntry<'_>, Damaged>>> {
        let tag = if of_maps { entry::MAP } else { entry::VALUE };
        let entries = inline::entries(self.open.inline_bytes().filter(|bytes| bytes.len() <= SMALL_STATE_BYTES)?);
        let tagged = entries
            .take_while(move |(key, _)| key.first() <= Some(&tag))
            .filter(move |(key, _)| key.first() == Some(&tag));
        Some(tagged.filter_map(move |(key, stored)| {
            Some(visible(stored, clocks).transpose()?.and_then(|value| SmallEntry::parse(key, value)))
        }))
    }

    pub fn get(&mut self, name: &str, clocks: Clocks) -> Result<Option<&[u8]>> {
        self.read((name, None), clocks)
    }

    pub fn put(&mut self, name: &str, value: &[u8], expiry: Option<Expiry>) -> Result<()> {
        self.write((name, None), Some(value), expiry)
    }

    pub fn remove(&mut self, name: &str) -> Result<()> {
        self.write((name, None), None, None)
    }

    pub fn map_get(&mut self, name: &str, key: &[u8], clocks: Clocks) -> Result<Option<&[u8]>> {
        self.read((name, Some(key)), clocks)
    }

    pub fn map_put(&mut self, name: &str, key: &[u8], value: &[u8], expiry: Option<Expiry>) -> Result<()> {
        self.write((name, Some(key)), Some(value), expiry)
    }

    pub fn map_remove(&mut self, name: &str, key: &[u8]) -> Result<()> {
        self.write((name, Some(key)), None, None)
    }

    /// Visits the entries with `lower` <= key < `upper`.
    pub fn map_scan(
        &mut self,
        name: &str,
        (lower, upper): (&[u8], Option<&[u8]>),
        direction: Direction,
        clocks: Clocks,
        visit: Visit<'_>,
    ) -> Result<()> {
        let (mut from, mut to) = std::mem::take(&mut self.scratch);
        self.encode((name, Some(lower)), &mut from);
        let prefix = from.len() - lower.len();
        match upper {
            Some(upper) => self.encode((name, Some(upper)), &mut to),
            None => {
                self.encode((name, Some(&[])), &mut to);
                // A map's prefix ends in a number, whose last byte is below 0x80.
                to[prefix - 1] += 1;
            }
        }
        let mut damaged = Ok(());
        self.scan_entries(&from, &to, direction, &mut |key, stored| match visible(stored, clocks) {
            Ok(value) => value.is_none_or(|value| visit(&key[prefix..], value)),
            Err(error) => {
                damaged = Err(error);
                false
            }
        })?;
        self.scratch = (from, to);
        Ok(damaged?)
    }

    /// Costs the same whatever the map's size: most of a large map is left to a sweep.
    pub fn map_clear(&mut self, name: &str) -> Result<()> {
        let (generation, mut prefix) = (self.open.header.generation(name), Vec::new());
        layout::put_map_prefix(&mut prefix, name, generation);
        if self.sweep(&prefix)? {
            // Only a spilled key has more entries than one sweep deletes.
            let generations = &mut self.open.header.spilled.as_mut().ok_or(Damaged)?.generations;
            generations.retain(|(map, _)| map != name);
            generations.push((name.to_owned(), generation + 1));
        }
        Ok(())
    }

    /// Deletes some entries that start with `prefix`. If more are left, says so and schedules them.
    pub(super) fn sweep(&mut self, prefix: &[u8]) -> Result<bool> {
        let mut doomed = Vec::new();
        self.scan_entries(prefix, &layout::past_prefix(prefix), Direction::Ascending, &mut |key, _| {
            doomed.push(key.to_vec());
            doomed.len() <= SWEEP_ENTRIES
        })?;
        for key in doomed.iter().take(SWEEP_ENTRIES) {
            self.replace(key, None, None)?;
        }
        let more = doomed.len() > SWEEP_ENTRIES;
        if more {
            let head = layout::timer_head(TimeDomain::ProcessingTime, Timestamp::MIN, due::SWEEP);
            self.set_entry(&[&head, prefix].concat(), Some(&[]))?;
        }
        Ok(more)
    }

    #[inline]
    fn encode(&self, (name, map_key): Address<'_>, key: &mut Vec<u8>) {
        key.clear();
        match map_key {
            Some(_) => layout::put_map_prefix(key, name, self.open.header.generation(name)),
            None => key.push(entry::VALUE),
        }
        key.extend_from_slice(map_key.unwrap_or(name.as_bytes()));
    }

    fn read(&mut self, address: Address<'_>, clocks: Clocks) -> Result<Option<&[u8]>> {
        let mut key = std::mem::take(&mut self.scratch.0);
        self.encode(address, &mut key);
        self.scratch.0 = key;
        let stored = self.open.entry(&*self.store, &self.scratch.0)?;
        Ok(stored.map(|stored| visible(stored, clocks)).transpose()?.flatten())
    }

    fn write(&mut self, address: Address<'_>, value: Option<&[u8]>, expiry: Option<Expiry>) -> Result<()> {
        let mut key = std::mem::take(&mut self.scratch.0);
        self.encode(address, &mut key);
        self.replace(&key, value, expiry)?;
        self.scratch.0 = key;
        Ok(())
    }

    /// Changes an entry, and with it the timer queue entry that expires it.
    pub(super) fn replace(&mut self, key: &[u8], value: Option<&[u8]>, expiry: Option<Expiry>) -> Result<()> {
        let mut stored = std::mem::take(&mut self.scratch.1);
        stored.clear();
        match expiry {
            Some(expiry) => stored.extend_from_slice(&expiry_head(expiry)),
            None => stored.push(NO_EXPIRY),
        }
        stored.extend_from_slice(value.unwrap_or_default());
        let expiry_of = |old: Option<&[u8]>| old.map_or(Ok(None), |old| unwrap_value(old).map(|(expiry, _)| expiry));
        let old_expiry = self.swap_entry(key, value.map(|_| stored.as_slice()), expiry_of)??;
        self.scratch.1 = stored;
        if old_expiry != expiry {
            for (expiry, marker) in [(old_expiry, None), (expiry, Some(&[][..]))] {
                if let Some(expiry) = expiry {
                    self.set_entry(&[&expiry_head(expiry), key].concat(), marker)?;
                }
            }
        }
        Ok(())
    }
}
