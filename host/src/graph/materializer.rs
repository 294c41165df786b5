//! Writes an output that is keyed by its own columns. Rows for one key come from many shards, in any order.
//!
//! It holds a key's live rows by identity, almost always one. Its event time counts *generations*: a record
//! carries the one in which it came, and the watermark passes a generation once all other effects of the same
//! source changes have come too. A key is written then, and only if its row has changed.

use crate::model::wire::{self, Cursor, Damaged};
use crate::model::{Extras, MAIN, Millis, Payload, Record, Row, TimeDomain, Timer, Timestamp};
use crate::shard::{Call, CallResult, Content, Edit, NewState, Rule, Ttl};
use crate::state::Direction;

/// At a start, takes a materializer past every generation that an earlier run may have left open.
pub const GENERATION_LEAP: Millis = Millis(1 << 32);

/// A map from an identity to its [`LiveRow`].
const ROWS: &str = "r";
/// A value: the identity of the row that came last.
const NEWEST: &str = "n";
/// A value, while a write is due: what the output holds, as one of the three below.
const WRITTEN: &str = "w";
/// A value, while a write is due: the generation of the last retraction.
const RETRACTED: &str = "x";

/// An empty value: the output may hold a row that another stage wrote, before this one had the output.
const INHERITED: &str = "i";

const NOTHING: u8 = 0;
/// Followed by the row.
const ROW: u8 = 1;
/// A row was withdrawn that is not held here: it was written by an earlier release, or has been forgotten.
const UNKNOWN: u8 = 2;

/// Longer than the two halves of a move can be apart.
const MIN_RETENTION: Millis = Millis(3_600_000);
const DISCARDED_AT_ONCE: usize = 64;

struct LiveRow<'a> {
    generation: Timestamp,
    extras: &'a [u8],
    value: &'a [u8],
}

impl<'a> LiveRow<'a> {
    fn encode(&self, out: &mut Vec<u8>) {
        out.clear();
        wire::put_time(out, self.generation);
        wire::put_bytes(out, self.extras);
        out.extend_from_slice(self.value);
    }

    fn decode(bytes: &'a [u8]) -> Result<Self, Damaged> {
        let mut from = Cursor(bytes);
        Ok(Self { generation: from.time()?, extras: from.bytes()?, value: from.0 })
    }
}

pub struct Materializer {
    /// Set if an earlier stage lets rows expire, which it does without a retraction.
    retention: Option<Ttl>,
    /// A row is withdrawn by its value, also when another replaces it.
    with_before_images: bool,
    encoded: Vec<u8>,
}

impl Materializer {
    pub fn new(forgets_after: Option<Millis>, with_before_images: bool) -> Self {
        let retention = |ttl: Millis| Ttl { domain: TimeDomain::ProcessingTime, span: ttl.max(MIN_RETENTION) };
        Self { retention: forgets_after.map(retention), with_before_images, encoded: Vec::new() }
    }
}

/// Makes a key an inherited one.
pub fn inherit() -> Edit {
    let mark = NewState { name: INHERITED.to_owned(), content: Content::Value(Some(Vec::new())), ttl: None };
    Edit::Set { states: vec![mark], timers: None }
}

fn take_inherited(call: &mut Call<'_>) -> CallResult<bool> {
    let is_inherited = call.get(INHERITED)?.is_some();
    if is_inherited {
        call.remove(INHERITED)?;
    }
    Ok(is_inherited)
}

/// The identity and the stored form of the row that stands for the key: the newest, or else any.
fn survivor(call: &mut Call<'_>) -> CallResult<Option<(Vec<u8>, Vec<u8>)>> {
    if let Some(id) = call.get(NEWEST)?.map(<[u8]>::to_vec)
        && let Some(row) = call.map_get(ROWS, &id)?
    {
        return Ok(Some((id, row.to_vec())));
    }
    let mut first = None;
    call.map_scan(ROWS, (&[], None), Direction::Ascending, &mut |id, row| {
        first.replace((id.to_vec(), row.to_vec())).is_some()
    })?;
    Ok(first)
}

/// Another row of a generation that has passed may have expired upstream, and must not come back to life.
fn discard_others(call: &mut Call<'_>, survivor: &[u8], passed: Timestamp) -> CallResult {
    let mut others = Vec::new();
    call.map_scan(ROWS, (&[], None), Direction::Ascending, &mut |id, row| {
        others.extend(
            (id != survivor && LiveRow::decode(row).is_ok_and(|row| row.generation <= passed)).then(|| id.to_vec()),
        );
        others.len() < DISCARDED_AT_ONCE
    })?;
    Ok(others.iter().try_for_each(|id| call.map_remove(ROWS, id))?)
}

impl Rule for Materializer {
    fn on_record(&mut self, call: &mut Call<'_>, record: &Record<'_>) -> CallResult {
        let generation = record.at.max(call.watermark() + Millis::ONE);
        if call.get(WRITTEN)?.is_none() {
            let written = match survivor(call)? {
                Some((_, row)) => [&[ROW], LiveRow::decode(&row)?.value].concat(),
                None if take_inherited(call)? => vec![UNKNOWN],
                None => vec![NOTHING],
            };
            call.put(WRITTEN, &written, None)?;
            call.set_timer(TimeDomain::EventTime, generation)?;
        }
        if let Some(value) = record.value {
            LiveRow { generation, extras: record.extras, value }.encode(&mut self.encoded);
            call.map_put(ROWS, record.id, &self.encoded, self.retention)?;
            return Ok(call.put(NEWEST, record.id, self.retention)?);
        }
        if call.map_get(ROWS, record.id)?.is_none() && call.get(WRITTEN)? == Some(&[NOTHING]) {
            call.put(WRITTEN, &[UNKNOWN], None)?;
        }
        call.map_remove(ROWS, record.id)?;
        Ok(call.put(RETRACTED, &wire::time_bytes(generation), None)?)
    }

    fn on_timer(&mut self, call: &mut Call<'_>, _: &Timer) -> CallResult {
        let (written, passed) = (call.get(WRITTEN)?.ok_or(Damaged)?.to_vec(), call.watermark());
        let before = written.strip_prefix(&[ROW]).filter(|_| self.with_before_images);
        let retraction = Row { output: MAIN, key: None, payload: Payload::Retraction(before), headers: &[] };
        if let Some((id, stored)) = survivor(call)? {
            let LiveRow { extras, value, .. } = LiveRow::decode(&stored)?;
            if written.split_first() != Some((&ROW, value)) {
                before.map_or(Ok(()), |_| call.emit(retraction))?;
                let headers = &Extras::decode(extras)?.headers;
                call.emit(Row { output: MAIN, key: None, payload: Payload::Value(value), headers })?;
            }
            call.put(NEWEST, &id, self.retention)?;
            if self.retention.is_some() {
                discard_others(call, &id, passed)?;
            }
        } else {
            let retracted = call.get(RETRACTED)?.map(|at| Cursor(at).time()).transpose()?;
            // The insert that the same source change brings may still be on its way.
            if let Some(generation) = retracted.filter(|generation| *generation > passed) {
                return Ok(call.set_timer(TimeDomain::EventTime, generation)?);
            }
            if written != [NOTHING] {
                call.emit(retraction)?;
            }
            call.remove(NEWEST)?;
        }
        call.remove(RETRACTED)?;
        Ok(call.remove(WRITTEN)?)
    }

    fn revisit(&mut self, call: &mut Call<'_>) -> CallResult {
        let retraction = Row { output: MAIN, key: None, payload: Payload::Retraction(None), headers: &[] };
        if take_inherited(call)? { call.emit(retraction) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_2_is_pinned() {
        let mut encoded = Vec::new();
        LiveRow { generation: Timestamp(5), extras: &[0xee], value: b"{}" }.encode(&mut encoded);
        assert_eq!(encoded, wire::unhex("8000000000000005 01ee 7b7d"));
        assert_eq!(
            ([ROWS, NEWEST, WRITTEN, RETRACTED, INHERITED].concat(), [NOTHING, ROW, UNKNOWN]),
            ("rnwxi".into(), [0, 1, 2])
        );
    }
}
