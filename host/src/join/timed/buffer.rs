//! The current key's rows, in time order in each buffer.

use anyhow::Result;

use super::{clamp, wide};
use crate::job::{Input, JoinKind, Plan};
use crate::join::function;
use crate::join::layout::{BufferKind, RowPosition, Span, StoredRow};
use crate::join::page::{self, Page};
use crate::model::{Record, Timestamp};
use crate::shard::Call;
use crate::state::Direction;

impl Span {
    /// The rows whose timestamps are from `first` to `last`, both included.
    pub fn between(kind: BufferKind, first: i128, last: i128) -> Self {
        let beyond_time = first > wide(Timestamp::MAX) || last < wide(Timestamp::MIN);
        let (first, last) = if beyond_time { (1, 0) } else { (first, last) };
        Self {
            kind,
            first: RowPosition { at: clamp(first), number: 0 },
            last: RowPosition { at: clamp(last), number: u64::MAX },
        }
    }

    pub fn up_to(kind: BufferKind, last: i128) -> Self {
        Self::between(kind, i128::MIN, last)
    }

    pub fn from(kind: BufferKind, first: i128) -> Self {
        Self::between(kind, first, i128::MAX)
    }

    pub fn single(kind: BufferKind, position: RowPosition) -> Self {
        Self { kind, first: position, last: position }
    }
}

impl RowPosition {
    pub fn next(self) -> Self {
        Self { number: self.number + 1, ..self }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Tag {
    None,
    Id,
    /// Whether it is from a snapshot, its partition, and its offset.
    LogPosition,
}

pub struct Buffer {
    has_lookups: bool,
    /// By input: what a row is stored with, for a later change to find it by.
    tags: Vec<Tag>,
    /// Room for two keys, or a key and a row.
    scratch: (Vec<u8>, Vec<u8>),
}

impl Buffer {
    pub fn new(plan: &Plan) -> Self {
        let is_temporal = plan.join.as_ref().is_some_and(|join| join.kind == JoinKind::Temporal);
        let tag = |(side, input): (usize, &Input)| match input.changes_rows {
            true => Tag::Id,
            false if is_temporal && side == 1 && input.format.has_envelope() => Tag::LogPosition,
            false => Tag::None,
        };
        Self {
            tags: plan.inputs.iter().enumerate().map(tag).collect(),
            has_lookups: !plan.lookups.is_empty(),
            scratch: Default::default(),
        }
    }

    /// Keeps the record, and gives the span of its row.
    pub fn add(&mut self, call: &mut Call<'_>, record: &Record<'_>) -> Result<Span> {
        let kind = BufferKind::FRESH[record.input.index()];
        let position = RowPosition { at: record.at, number: call.next_sequence() };
        let lookups = function::lookups(record, self.has_lookups)?;
        self.put(
            call,
            kind,
            position,
            StoredRow { rank: &self.tag(record), lookups: &lookups, value: record.value, ..StoredRow::default() },
        )?;
        Ok(Span::single(kind, position))
    }

    fn tag(&self, record: &Record<'_>) -> Vec<u8> {
        match self.tags[record.input.index()] {
            Tag::None => Vec::new(),
            Tag::Id => [b"i", record.id].concat(),
            Tag::LogPosition => {
                [&[record.snapshot.into()][..], &record.partition.to_be_bytes(), &record.offset.to_be_bytes()].concat()
            }
        }
    }

    pub fn changes_rows(&self, record: &Record<'_>) -> bool {
        self.tags[record.input.index()] == Tag::Id
    }

    /// Gives the waiting row with the record's id its new value, or deletes it. Says whether there was one.
    pub fn amend(&mut self, call: &mut Call<'_>, record: &Record<'_>) -> Result<bool> {
        let (tag, side, lookups) =
            (self.tag(record), record.input.index(), function::lookups(record, self.has_lookups)?);
        for kind in [BufferKind::FRESH[side], BufferKind::FIRED[side]] {
            let mut found = None;
            call.map_scan(kind.name(), (&[], None), Direction::Ascending, &mut |key, row| {
                found =
                    StoredRow::decode(row).ok().filter(|row| row.rank == tag).map(|row| (key.to_vec(), row.matches));
                found.is_none()
            })?;
            let Some((key, matches)) = found else { continue };
            let row = StoredRow { at: None, matches, rank: &tag, lookups: &lookups, value: record.value };
            match record.value {
                Some(_) => self.put(call, kind, RowPosition::decode(&key)?, row)?,
                None => call.map_remove(kind.name(), &key)?,
            }
            return Ok(true);
        }
        Ok(false)
    }

    /// A snapshot row's time is when it was read, which may be later than that of a change that follows it in the log.
    /// Drops such a row for this version, or says that this is one.
    pub fn settle_with_snapshot(&mut self, call: &mut Call<'_>, version: &Record<'_>) -> Result<bool> {
        if self.tags[version.input.index()] != Tag::LogPosition {
            return Ok(true);
        }
        let (own, span) = (self.tag(version), Span::up_to(BufferKind::Right, i128::MAX));
        let read = |key: &[u8], row: &[u8]| {
            Ok((key.to_vec(), RowPosition::decode(key)?.at, StoredRow::decode(row)?.rank.to_vec()))
        };
        let last = page::first(call, span.kind.name(), self.range(span), Direction::Descending, read)?;
        let Some((key, at, other)) = last.filter(|(.., other)| other.get(1..5) == own.get(1..5)) else {
            return Ok(true);
        };
        if other[0] == 1 && other[5..] < own[5..] && at > version.at {
            call.map_remove(span.kind.name(), &key)?;
        }
        Ok(!(version.snapshot && other[5..] > own[5..]))
    }

    pub fn put(
        &mut self,
        call: &mut Call<'_>,
        kind: BufferKind,
        position: RowPosition,
        row: StoredRow<'_>,
    ) -> Result<()> {
        let (key, value) = &mut self.scratch;
        position.encode(key);
        row.encode(value);
        call.map_put(kind.name(), key, value, None)
    }

    pub fn load(&mut self, call: &mut Call<'_>, span: Span, max: usize, page: &mut Page) -> Result<()> {
        page.load(call, span.kind.name(), self.range(span), max)
    }

    pub fn earliest(&mut self, call: &mut Call<'_>, span: Span) -> Result<Option<Timestamp>> {
        let time = |key: &[u8], _: &[u8]| Ok(RowPosition::decode(key)?.at);
        page::first(call, span.kind.name(), self.range(span), Direction::Ascending, time)
    }

    /// The span's last row, and whether it has a value.
    pub fn latest(&mut self, call: &mut Call<'_>, span: Span) -> Result<Option<(RowPosition, bool)>> {
        let read = |key: &[u8], row: &[u8]| Ok((RowPosition::decode(key)?, StoredRow::decode(row)?.value.is_some()));
        page::first(call, span.kind.name(), self.range(span), Direction::Descending, read)
    }

    /// Room to write a value in.
    pub fn scratch(&mut self) -> &mut Vec<u8> {
        &mut self.scratch.1
    }

    fn range(&mut self, span: Span) -> (&[u8], Option<&[u8]>) {
        let (lower, upper) = &mut self.scratch;
        span.first.encode(lower);
        span.last.encode(upper);
        upper.push(0);
        (lower, Some(upper))
    }
}
