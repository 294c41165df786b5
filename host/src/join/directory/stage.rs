//! The row directory as a stage of its own, keyed by row id. It scales with the job, and works in a cluster.

use crate::job::{JoinKind, Plan};
use crate::join::layout::{self, DirectoryEntry, name};
use crate::join::recency::Recency;
use crate::model::wire::{Cursor, Damaged};
use crate::model::{Extras, MAIN, Marks, Millis, Record, Row, TimeDomain, Timer};
use crate::shard::{Call, CallResult, Rule, Ttl};
use crate::state::Expiry;

/// Emits each record that goes on, encoded, as a row of `main`.
pub struct DirectoryRule {
    /// By input.
    has_version: Vec<bool>,
    has_id: Vec<bool>,
    /// How long an entry lasts. A `latest` join's rows live as long as their key, which is not known here.
    /// There is one for each state version, the last of which is written.
    retentions: Vec<Option<Millis>>,
    encoded: Vec<u8>,
}

impl DirectoryRule {
    /// `plan` is that of the stage that the rows go to, whose watermark trails this one's by `lag`.
    pub fn new(plan: &Plan, lag: Millis) -> Self {
        let expires_rows = plan.join.as_ref().is_some_and(|join| matches!(join.kind, JoinKind::Regular { .. }));
        let retention = |version| {
            let ttl = plan.ttl_of_version(version).filter(|_| expires_rows)?;
            Some(Millis(ttl.0.saturating_mul(2).saturating_add(lag.0)))
        };
        Self {
            has_version: plan.inputs.iter().map(|input| input.version.is_some()).collect(),
            has_id: plan.inputs.iter().map(|input| input.id.is_some()).collect(),
            retentions: (1..=plan.native_state_version()).map(retention).collect(),
            encoded: Vec::new(),
        }
    }

    /// The key of a record's entry.
    pub fn key_of(record: &Record<'_>) -> Vec<u8> {
        layout::directory_key(Some(record.input), if record.id.is_empty() { record.key } else { record.id })
    }

    /// What stands in for a record's id on its way here: whether it has a join key, and that key.
    pub fn destination(record: &Record<'_>, keyed: bool) -> Vec<u8> {
        [&[u8::from(keyed)], record.key].concat()
    }

    /// Undoes [`Self::key_of`] and [`Self::destination`], except that the id is the key where there was none.
    pub fn unwrap<'a>(sent: &Record<'a>) -> Result<(Record<'a>, bool), Damaged> {
        let (mut id, mut key) = (Cursor(sent.key), Cursor(sent.id));
        let (_input, keyed) = (id.number()?, key.byte()? != 0);
        Ok((Record { id: id.0, key: key.0, ..*sent }, keyed))
    }

    fn retention(&self) -> Option<Millis> {
        self.retentions[self.retentions.len() - 1]
    }

    fn emit(&mut self, call: &mut Call<'_>, record: &Record<'_>) -> CallResult {
        self.encoded.clear();
        let id = if self.has_id[record.input.index()] { record.id } else { &[] };
        Record { id, ..*record }.encode(&mut self.encoded);
        call.emit(Row::new(MAIN, &[], &self.encoded))
    }
}

impl Rule for DirectoryRule {
    fn on_record(&mut self, call: &mut Call<'_>, sent: &Record<'_>) -> CallResult {
        if Marks::of(sent.extras).has(Marks::TRUNCATION) {
            let (mut key, truncation) =
                (Cursor(sent.key), Extras::decode(sent.extras)?.facts.truncation.ok_or(Damaged)?);
            let is_covered = key.number()? == u64::from(sent.input.0) + 1 && truncation.covers_row(key.0);
            return if is_covered { self.on_record(call, &Record { id: &[0], extras: &[], ..*sent }) } else { Ok(()) };
        }
        let (record, keyed) = Self::unwrap(sent)?;
        let stored = call.get(name::DIRECTORY_ENTRY)?.map(<[u8]>::to_vec);
        let known: DirectoryEntry<'_> = stored.as_deref().map(layout::decode).transpose()?.unwrap_or_default();
        let mut rank = Vec::new();
        if self.has_version[record.input.index()] {
            Recency::Version.rank(&record, &mut rank)?;
            if !Recency::Version.supersedes(&mut rank, known.rank, record.value.is_none() && known.key.is_some()) {
                call.count_stale();
                return Ok(());
            }
        }
        let key = Some(record.key).filter(|_| keyed && record.value.is_some());
        if key.is_none() && rank.is_empty() {
            call.remove(name::DIRECTORY_ENTRY)?;
        } else {
            // A join counts a snapshot row's time-to-live from the clock.
            let delay = if record.snapshot { call.now().since(call.event_time()).0.max(0) } else { 0 };
            let ttl = self
                .retention()
                .map(|span| Ttl { domain: TimeDomain::EventTime, span: Millis(span.0.saturating_add(delay)) });
            layout::encode(&DirectoryEntry { key, rank: &rank, retention: None }, &mut self.encoded);
            call.put(name::DIRECTORY_ENTRY, &self.encoded, ttl)?;
        }
        match known.key.filter(|old| key != Some(old)) {
            Some(old) => self.emit(call, &Record { key: old, value: None, ..record })?,
            // A delete's own key may be a placeholder, so it counts only if the row is not listed.
            None if keyed && key.is_none() => self.emit(call, &record)?,
            None if record.value.is_none() => call.count_unmatched(&record),
            None => {}
        }
        key.map_or(Ok(()), |_| self.emit(call, &record))
    }

    fn on_timer(&mut self, _: &mut Call<'_>, _: &Timer) -> CallResult {
        Ok(())
    }

    fn state_version(&self) -> u32 {
        self.retentions.len() as u32
    }

    /// An entry that never expired stays until its row changes, since the row's time is not known here.
    fn migrate(&mut self, call: &mut Call<'_>, stored: u32) -> CallResult {
        let (old, new) = (self.retentions[stored as usize - 1], self.retention());
        Ok(call.whole_key().retime(|_, expiry| Some(Expiry { at: expiry?.at - old? + new?, ..expiry? }))?)
    }
}
