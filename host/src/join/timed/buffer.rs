//! The current key's rows, in time order on each shelf.

use anyhow::Result;

use super::{clamp, wide};
use crate::job::Plan;
use crate::join::layout::{Place, Shelf, Span, StoredRow};
use crate::join::page::{self, Page};
use crate::join::shaper;
use crate::model::{Record, Timestamp};
use crate::shard::Call;
use crate::state::Direction;

impl Span {
    /// The rows whose timestamps are from `first` to `last`, both included.
    pub fn between(shelf: Shelf, first: i128, last: i128) -> Self {
        let beyond_time = first > wide(Timestamp::MAX) || last < wide(Timestamp::MIN);
        let (first, last) = if beyond_time { (1, 0) } else { (first, last) };
        Self { shelf, first: Place { at: clamp(first), number: 0 }, last: Place { at: clamp(last), number: u64::MAX } }
    }

    pub fn up_to(shelf: Shelf, last: i128) -> Self {
        Self::between(shelf, i128::MIN, last)
    }

    pub fn from(shelf: Shelf, first: i128) -> Self {
        Self::between(shelf, first, i128::MAX)
    }

    pub fn single(shelf: Shelf, place: Place) -> Self {
        Self { shelf, first: place, last: place }
    }
}

impl Place {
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
        let shelf = Shelf::FRESH[record.input.index()];
        let place = Place { at: record.at, number: call.next_sequence() };
        let lookups = shaper::lookups(record, self.has_lookups)?;
        self.put(call, shelf, place, StoredRow { lookups: &lookups, value: record.value, ..StoredRow::default() })?;
        Ok(Span::single(shelf, place))
    }

    pub fn put(&mut self, call: &mut Call<'_>, shelf: Shelf, place: Place, row: StoredRow<'_>) -> Result<()> {
        let (key, value) = &mut self.scratch;
        place.encode(key);
        row.encode(value);
        call.map_put(shelf.name(), key, value, None)
    }

    pub fn load(&mut self, call: &mut Call<'_>, span: Span, most: usize, page: &mut Page) -> Result<()> {
        page.load(call, span.shelf.name(), self.range(span), most)
    }

    pub fn earliest(&mut self, call: &mut Call<'_>, span: Span) -> Result<Option<Timestamp>> {
        let time = |key: &[u8], _: &[u8]| Ok(Place::decode(key)?.at);
        page::first(call, span.shelf.name(), self.range(span), Direction::Ascending, time)
    }

    /// The span's last row, and whether it has a value.
    pub fn latest(&mut self, call: &mut Call<'_>, span: Span) -> Result<Option<(Place, bool)>> {
        let read = |key: &[u8], row: &[u8]| Ok((Place::decode(key)?, StoredRow::decode(row)?.value.is_some()));
        page::first(call, span.shelf.name(), self.range(span), Direction::Descending, read)
    }

    /// Room to spell a value in.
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
