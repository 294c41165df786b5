//! What a rule can see and do during one call. Everything here is undone if the call fails.

use anyhow::Result;

use super::{CallError, CallResult, Effect, Paused, Pending, RowTime, Settings};
use crate::job::OnError;
use crate::model::wire::Damaged;
use crate::model::{
    DeadLetter, Extras, Marks, Millis, Observation, Payload, Record, Row, Subject, TimeDomain, Timer, Timestamp,
};
use crate::state::{Clocks, Direction, Expiry, KeyedState, SmallEntry, Visit};

/// Reading is not limited, so a watched call could otherwise fill the memory with what it read.
pub const MAX_EFFECTS: usize = 200;

/// How long an entry outlives the call that wrote it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Ttl {
    pub domain: TimeDomain,
    pub span: Millis,
}

/// The times that hold throughout one call.
#[derive(Clone, Copy, Debug)]
pub(super) struct Times {
    pub watermark: Timestamp,
    pub clocks: Clocks,
    /// A timer at or below these fires without waiting for more input.
    pub due: Clocks,
    /// See [`RowTime::watermark`].
    pub settled: Timestamp,
}

pub struct Call<'a> {
    state: &'a mut KeyedState,
    pending: &'a mut Pending,
    settings: &'a Settings,
    times: Times,
    /// Only kept while an observer wants this key.
    pub(super) effects: Option<Vec<Effect>>,
    pub(super) first_row: usize,
    first_dead_letter: usize,
    row_time: Option<Timestamp>,
}

impl<'a> Call<'a> {
    pub(super) fn begin(
        state: &'a mut KeyedState,
        pending: &'a mut Pending,
        settings: &'a Settings,
        times: Times,
        observed: bool,
    ) -> Self {
        state.begin();
        let (first_row, first_dead_letter) = (pending.outputs.len(), pending.dead_letters.len());
        Self {
            state,
            pending,
            settings,
            times,
            effects: observed.then(Vec::new),
            first_row,
            first_dead_letter,
            row_time: None,
        }
    }

    /// Undoes the call so far, so that it can be tried again.
    pub fn roll_back(&mut self) -> Result<()> {
        self.pending.outputs.truncate(self.first_row);
        self.pending.times.truncate(self.first_row);
        self.row_time = None;
        self.forget_observations(0);
        self.pending.dead_letters.truncate(self.first_dead_letter);
        self.state.roll_back()
    }

    pub fn key(&self) -> &[u8] {
        self.state.key()
    }

    pub fn watermark(&self) -> Timestamp {
        self.times.watermark
    }

    /// The watermark, or the record's timestamp if that is later, or an event-time timer's own.
    pub fn event_time(&self) -> Timestamp {
        self.times.clocks.event
    }

    pub fn now(&self) -> Timestamp {
        self.times.clocks.processing
    }

    /// The state version of the current key.
    pub fn state_version(&self) -> u32 {
        self.state.state_version()
    }

    pub fn get(&mut self, name: &str) -> Result<Option<&[u8]>> {
        let value = self.state.get(name, self.times.clocks)?;
        note(&mut self.effects, || read(name, None, value));
        Ok(value)
    }

    pub fn put(&mut self, name: &str, value: &[u8], ttl: Option<Ttl>) -> Result<()> {
        note(&mut self.effects, || write(name, None, Some(value)));
        self.state.put(name, value, self.expiry(ttl))
    }

    pub fn remove(&mut self, name: &str) -> Result<()> {
        note(&mut self.effects, || write(name, None, None));
        self.state.remove(name)
    }

    pub fn map_get(&mut self, name: &str, key: &[u8]) -> Result<Option<&[u8]>> {
        let value = self.state.map_get(name, key, self.times.clocks)?;
        note(&mut self.effects, || read(name, Some(key), value));
        Ok(value)
    }

    pub fn map_put(&mut self, name: &str, key: &[u8], value: &[u8], ttl: Option<Ttl>) -> Result<()> {
        note(&mut self.effects, || write(name, Some(key), Some(value)));
        self.state.map_put(name, key, value, self.expiry(ttl))
    }

    pub fn map_remove(&mut self, name: &str, key: &[u8]) -> Result<()> {
        note(&mut self.effects, || write(name, Some(key), None));
        self.state.map_remove(name, key)
    }

    pub fn map_clear(&mut self, name: &str) -> Result<()> {
        note(&mut self.effects, || Effect::ClearMap { state: name.to_owned() });
        self.state.map_clear(name)
    }

    /// Visits the entries with `lower` <= key < `upper`. What it visits is brought into memory, so
    /// a caller stops after a page.
    pub fn map_scan(
        &mut self,
        name: &str,
        (lower, upper): (&[u8], Option<&[u8]>),
        direction: Direction,
        visit: Visit<'_>,
    ) -> Result<()> {
        self.state.map_scan(name, (lower, upper), direction, self.times.clocks, &mut |key, value| {
            note(&mut self.effects, || read(name, Some(key), Some(value)));
            visit(key, value)
        })
    }

    /// All of the key's values, or all of its maps' entries, if they are few. A watched call gets
    /// none, so that its trace shows what the rule read.
    #[inline]
    pub fn small_state(&self, of_maps: bool) -> Option<impl Iterator<Item = Result<SmallEntry<'_>, Damaged>>> {
        self.state.small_state(of_maps, self.times.clocks).filter(|_| self.effects.is_none())
    }

    /// For changes to all of the key's entries, which no trace shows singly.
    pub fn whole_key(&mut self) -> &mut KeyedState {
        self.state
    }

    /// It counts unless the call fails.
    pub fn observe(&self, observation: Observation) {
        self.pending.observations.borrow_mut().push(observation);
    }

    #[inline]
    pub fn observations(&self) -> usize {
        self.pending.observations.borrow().len()
    }

    /// Undoes all but the first `kept`, for a part of the call that has failed.
    pub fn forget_observations(&self, kept: usize) {
        self.pending.observations.borrow_mut().truncate(kept);
    }

    fn expiry(&self, ttl: Option<Ttl>) -> Option<Expiry> {
        ttl.map(|Ttl { domain, span }| Expiry { domain, at: self.times.clocks.of(domain) + span })
    }

    pub fn set_timer(&mut self, domain: TimeDomain, at: Timestamp) -> Result<()> {
        note(&mut self.effects, || Effect::SetTimer(Timer { domain, at, name: None }));
        self.state.set_timer(domain, at, at <= self.times.due.of(domain))
    }

    pub fn cancel_timer(&mut self, domain: TimeDomain, at: Timestamp) -> Result<()> {
        note(&mut self.effects, || Effect::CancelTimer { domain, at });
        self.state.cancel_timer(domain, at)
    }

    pub fn set_named_timer(&mut self, name: &str, domain: TimeDomain, at: Timestamp) -> Result<()> {
        note(&mut self.effects, || Effect::SetTimer(Timer { domain, at, name: Some(name.to_owned()) }));
        self.state.set_named_timer(name, domain, at, at <= self.times.due.of(domain))
    }

    pub fn cancel_named_timer(&mut self, name: &str) -> Result<()> {
        note(&mut self.effects, || Effect::CancelNamedTimer(name.to_owned()));
        self.state.cancel_named_timer(name)
    }

    /// Has [`super::Rule::on_continue`] called, with this call's times, before the key's next record
    /// or event-time timer. A commit may come in between, so the rule keeps its place in its state.
    pub fn continue_later(&mut self) -> Result<()> {
        self.state.continue_later(self.times.watermark, self.times.clocks.event)
    }

    /// Fails if no destination could take the row.
    pub fn check_row(&self, row: &Row<'_>) -> CallResult {
        let (size, limit) = (row.size(), self.settings.row_bytes);
        if size > limit {
            return Err(CallError::Failed(format!(
                "a row of {size} bytes for `{}` is over the limit of {limit} (`limits.row-size`)",
                row.output
            )));
        }
        Ok(())
    }

    /// Gives the rows that this call emits from here on an event time other than the call's own.
    pub fn set_row_time(&mut self, at: Option<Timestamp>) {
        self.row_time = at;
    }

    /// Emits a row. If it has no key, it gets the current one.
    pub fn emit(&mut self, row: Row<'_>) -> CallResult {
        let row = Row { key: row.key.or(Some(self.state.key())), ..row };
        self.check_row(&row)?;
        if self.settings.emits_at(self.times.clocks.event) {
            self.pending.outputs.push(row);
            if self.settings.times_rows {
                let (at, snapshot) = (self.row_time.unwrap_or(self.times.clocks.event), self.pending.snapshot);
                self.pending.times.push(RowTime { at, watermark: self.times.settled, snapshot });
            }
        }
        Ok(())
    }

    /// Emits a record as it was read.
    pub fn forward(&mut self, output: &str, record: &Record<'_>) -> CallResult {
        self.emit(unchanged(output, record, &Extras::decode(record.extras)?))
    }

    /// What this call has emitted so far.
    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        self.pending.outputs.since(self.first_row)
    }

    /// A number above every one that this key has had before, even if its state was deleted since.
    pub fn next_sequence(&mut self) -> u64 {
        self.pending.sequence += 1;
        self.pending.sequence
    }

    /// Notes that rows of several inputs met, whatever `merge` made of them.
    pub fn count_match(&mut self) {
        self.pending.counters.matches += 1;
    }

    /// Has a truncation brought to this key again, with this as its id.
    pub fn resume_truncation_at(&mut self, position: Vec<u8>) {
        self.pending.resume_at = Some(position);
    }

    /// Notes that a change was dropped for its version.
    pub fn count_stale(&mut self) {
        self.pending.counters.stale_changes += 1;
    }

    /// Notes a delete that found no row, if it was a tombstone.
    pub fn count_unmatched(&mut self, delete: &Record<'_>) {
        self.pending.counters.unmatched_tombstones += u64::from(Marks::of(delete.extras).has(Marks::TOMBSTONE));
    }

    /// Notes one more call into a plugin within this one.
    pub fn count_merge(&mut self) {
        self.pending.counters.merges += 1;
    }

    /// Applies the job's `on-error` to one part of this call, which then goes on.
    pub fn fail_part(&mut self, cause: &str, subject: Subject) -> Result<()> {
        if self.settings.on_error == OnError::Pause {
            return Err(Paused { key: String::from_utf8_lossy(self.key()).into(), cause: cause.to_owned() }.into());
        }
        self.pending.counters.failed += 1;
        self.pending.dead_letter(DeadLetter::new(cause, subject));
        Ok(())
    }
}

/// The row that passes a record on as it was read.
pub fn unchanged<'a>(output: &'a str, record: &Record<'a>, extras: &'a Extras) -> Row<'a> {
    Row {
        output,
        key: record.message_key.or(Some(record.key)),
        payload: extras.original.as_deref().or(record.value).map_or(Payload::Retraction(None), Payload::Value),
        headers: &extras.headers,
    }
}

#[inline]
fn note(effects: &mut Option<Vec<Effect>>, effect: impl FnOnce() -> Effect) {
    if let Some(effects) = effects.as_mut().filter(|effects| effects.len() < MAX_EFFECTS) {
        effects.push(effect());
    }
}

fn read(name: &str, entry: Option<&[u8]>, value: Option<&[u8]>) -> Effect {
    Effect::Read { state: name.to_owned(), entry: entry.map(Vec::from), value: value.map(Vec::from) }
}

fn write(name: &str, entry: Option<&[u8]>, value: Option<&[u8]>) -> Effect {
    Effect::Write { state: name.to_owned(), entry: entry.map(Vec::from), value: value.map(Vec::from) }
}
