//! What is due for the current key, and when: timers, held records, expiries and sweeps.
//!
//! They share one order per clock, so one loop fires them all, in bounded steps.

use anyhow::Result;

use super::calendar::SmallKey;
use super::layout::{self, TIMER_HEAD, due, entry};
use super::{Direction, KeyedState};
use crate::model::wire::{self, Cursor, Damaged};
use crate::model::{Record, TimeDomain, Timer, Timestamp};

/// An entry taken off the timer queue.
#[derive(Debug, PartialEq, Eq)]
pub enum Due {
    /// The times of the call that asked to be continued.
    Continuation { watermark: Timestamp, event_time: Timestamp },
    /// An encoded record whose turn has come.
    Record(Vec<u8>),
    /// `chained` says that the timer was already due when it was set.
    Timer { timer: Timer, chained: bool },
    /// An expiry or a sweep, which has been carried out.
    Upkeep,
}

fn time_of(timer_key: &[u8]) -> Result<Timestamp, Damaged> {
    Cursor(timer_key.get(1..).ok_or(Damaged)?).time()
}

fn name_key(name: &[u8]) -> Vec<u8> {
    [&[entry::TIMER_NAME], name].concat()
}

/// The timer that a timer queue entry stands for, if it is one.
pub(super) fn parse_timer(key: &[u8]) -> Result<Option<Timer>, Damaged> {
    let Some(domain) = layout::timer_domain(key).filter(|_| layout::is_timer(key)) else { return Ok(None) };
    let named = key[TIMER_HEAD - 1] == due::NAMED_TIMER;
    let name = named.then(|| layout::text(&key[TIMER_HEAD..])).transpose()?;
    Ok(Some(Timer { domain, at: time_of(key)?, name: name.map(str::to_owned) }))
}

impl KeyedState {
    pub fn set_timer(&mut self, domain: TimeDomain, at: Timestamp, chained: bool) -> Result<()> {
        let key = layout::timer_head(domain, at, due::TIMER);
        if self.entry(&key)?.is_none() {
            self.set_entry(&key, Some(&[chained.into()]))?;
        }
        Ok(())
    }

    pub fn cancel_timer(&mut self, domain: TimeDomain, at: Timestamp) -> Result<()> {
        self.set_entry(&layout::timer_head(domain, at, due::TIMER), None)
    }

    pub fn set_named_timer(&mut self, name: &str, domain: TimeDomain, at: Timestamp, chained: bool) -> Result<()> {
        let head = layout::timer_head(domain, at, due::NAMED_TIMER);
        self.point_name(name, Some(&head))?;
        self.with_key([&head, name.as_bytes()], |state, timer| state.set_entry(timer, Some(&[chained.into()])))
    }

    pub fn cancel_named_timer(&mut self, name: &str) -> Result<()> {
        self.point_name(name, None)
    }

    /// Has a name point to the timer queue entry of this `head`, and removes the one that it pointed to.
    fn point_name(&mut self, name: &str, head: Option<&[u8]>) -> Result<()> {
        let old = self.with_key([&[entry::TIMER_NAME], name.as_bytes()], |state, pointer| {
            state.swap_entry(pointer, head, |old| old.map(<[u8; TIMER_HEAD]>::try_from).transpose())
        })?;
        match old.map_err(|_| Damaged)? {
            Some(old) if Some(&old[..]) != head => {
                self.with_key([&old, name.as_bytes()], |state, timer| state.set_entry(timer, None))
            }
            _ => Ok(()),
        }
    }

    /// Joins the parts of an entry's key without allocating.
    fn with_key<R>(&mut self, parts: [&[u8]; 2], then: impl FnOnce(&mut Self, &[u8]) -> R) -> R {
        let mut key = std::mem::take(&mut self.scratch.0);
        key.clear();
        parts.iter().for_each(|part| key.extend_from_slice(part));
        let outcome = then(self, &key);
        self.scratch.0 = key;
        outcome
    }

    /// Keeps a record until the watermark reaches its timestamp.
    pub fn hold(&mut self, record: &Record<'_>) -> Result<()> {
        let mut key = layout::timer_head(TimeDomain::EventTime, record.at, due::HELD_RECORD).to_vec();
        key.extend_from_slice(&record.input.0.to_be_bytes());
        key.extend_from_slice(&record.partition.to_be_bytes());
        key.extend_from_slice(&record.offset.to_be_bytes());
        // One message of a change stream can hold several rows of one key.
        let place = key.len();
        for tie in 1_u32.. {
            if self.entry(&key)?.is_none() {
                break;
            }
            key.truncate(place);
            key.extend_from_slice(&tie.to_be_bytes());
        }
        let mut encoded = std::mem::take(&mut self.scratch.1);
        encoded.clear();
        record.encode(&mut encoded);
        self.set_entry(&key, Some(&encoded))?;
        self.scratch.1 = encoded;
        Ok(())
    }

    /// Asks for another call before anything else happens to this key.
    pub fn continue_later(&mut self, watermark: Timestamp, event_time: Timestamp) -> Result<()> {
        let key = layout::timer_head(TimeDomain::EventTime, Timestamp::MIN, due::CONTINUATION);
        self.set_entry(&key, Some([watermark, event_time].map(wire::time_bytes).as_flattened()))
    }

    pub fn is_continuing(&mut self) -> Result<bool> {
        Ok(self.entry(&layout::timer_head(TimeDomain::EventTime, Timestamp::MIN, due::CONTINUATION))?.is_some())
    }

    /// The time of the shard's first wake-up, if it is at or before `limit`.
    #[inline]
    pub fn first_indexed(&mut self, domain: TimeDomain, limit: Timestamp) -> Result<Option<Timestamp>> {
        self.timer_index[domain as usize].first_by(limit, &*self.store)
    }

    /// Opens the key of the wake-up that [`Self::first_indexed`] has just found.
    pub fn open_first_indexed(&mut self, domain: TimeDomain, state_version: u32) -> Result<()> {
        let index = &mut self.timer_index[domain as usize];
        let (at, key) = index.take_first().ok_or(Damaged)?;
        if index.is_time_to_look_ahead() {
            self.cache.warm(index.upcoming());
        }
        if self.lacks_keys() && !self.cache.knows(key.bytes()) {
            let upcoming = Vec::from_iter(self.timer_index[domain as usize].upcoming().map(SmallKey::new));
            self.load(upcoming.iter().chain([&key]).map(SmallKey::bytes).collect())?;
        }
        self.open(key.bytes(), state_version)?;
        if self.open.header.armed[domain as usize].take_if(|armed| *armed == at).is_some() {
            (self.open.changed, self.open.rearm[domain as usize]) = (true, true);
        }
        Ok(())
    }

    /// The time of the current key's first timer queue entry.
    pub fn first_due(&mut self, domain: TimeDomain) -> Result<Option<Timestamp>> {
        let (tag, mut first) = (layout::timer_tag(domain), None);
        self.scan_entries(&[tag], &[tag + 1], Direction::Ascending, &mut |key, _| {
            first = Some(time_of(key));
            false
        })?;
        Ok(first.transpose()?)
    }

    /// Takes the current key's first timer queue entry, if it is at or before `limit`.
    pub fn take_due(&mut self, domain: TimeDomain, limit: Timestamp) -> Result<Option<Due>> {
        let (mut key, mut value) = std::mem::take(&mut self.scratch);
        key.clear();
        let upper = layout::timer_head(domain, limit, u8::MAX);
        self.scan_entries(&upper[..1], &upper, Direction::Ascending, &mut |first, stored| {
            first.clone_into(&mut key);
            stored.clone_into(&mut value);
            false
        })?;
        let taken = if key.is_empty() { None } else { Some(self.take_entry(&key, &value)?) };
        self.scratch = (key, value);
        Ok(taken)
    }

    fn take_entry(&mut self, key: &[u8], value: &[u8]) -> Result<Due> {
        self.set_entry(key, None)?;
        let (head, detail) = key.split_at_checked(TIMER_HEAD).ok_or(Damaged)?;
        match head[TIMER_HEAD - 1] {
            due::CONTINUATION => {
                let mut times = Cursor(value);
                return Ok(Due::Continuation { watermark: times.time()?, event_time: times.time()? });
            }
            due::HELD_RECORD => return Ok(Due::Record(value.to_vec())),
            due::NAMED_TIMER => self.set_entry(&name_key(detail), None)?,
            due::EXPIRY => self.set_entry(detail, None)?,
            due::SWEEP => drop(self.sweep(detail)?),
            due::TIMER => {}
            _ => return Err(Damaged.into()),
        }
        Ok(parse_timer(key)?.map_or(Due::Upkeep, |timer| Due::Timer { timer, chained: value == [1] }))
    }

    /// Counts one more link in the current key's chain of timers, and gives the chain's length.
    pub fn lengthen_chain(&mut self) -> u32 {
        self.open.changed = true;
        self.open.header.chain = self.open.header.chain.saturating_add(1);
        self.open.header.chain
    }

    pub fn end_chain(&mut self) {
        self.open.changed |= std::mem::take(&mut self.open.header.chain) > 0;
    }

    /// A first entry that has moved later keeps its early wake-up, which then arms the next. So a
    /// rule that pushes its timer back on every record adds nothing to the index.
    pub(super) fn rearm(&mut self) -> Result<()> {
        for domain in TimeDomain::BOTH {
            let index = domain as usize;
            if !self.open.rearm[index] {
                continue;
            }
            match (self.first_due(domain)?, self.open.header.armed[index]) {
                (Some(first), Some(armed)) if armed <= first => {}
                (first, _) => {
                    self.open.header.armed[index] = first;
                    first.inspect(|at| self.timer_index[index].add(*at, &self.open.key));
                }
            }
        }
        Ok(())
    }
}
