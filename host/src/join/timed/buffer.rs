//! The current key's rows, in time order in each buffer.

use anyhow::Result;

use super::{clamp, wide};
use crate::job::Plan;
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

pub struct Buffer {
    has_lookups: bool,
    /// Room for two keys, or a key and a row.
    scratch: (Vec<u8>, Vec<u8>),
}

impl Buffer {
    pub fn new(plan: &Plan) -> Self {
        Self { has_lookups: !plan.lookups.is_empty(), scratch: Default::default() }
    }

    /// Keeps the record, and gives the span of its row.
    pub fn add(&mut self, call: &mut Call<'_>, record: &Record<'_>) -> Result<Span> {
        let kind = BufferKind::FRESH[record.input.index()];
        let position = RowPosition { at: record.at, number: call.next_sequence() };
        let lookups = function::lookups(record, self.has_lookups)?;
        self.put(call, kind, position, StoredRow { lookups: &lookups, value: record.value, ..StoredRow::default() })?;
        Ok(Span::single(kind, position))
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
