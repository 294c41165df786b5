//! One aggregate of one group: rows go in and come out again, and it gives its value.

use super::layout::{self, Accumulator, ENTRIES, EntryKind};
use crate::expression::{self, AggregateKind, Aggregation, Expr, Op, Operator, Outcome, Rows, Type, Value};
use crate::model::wire::{self, Cursor, Damaged};
use crate::model::{Decimal, Timestamp};
use crate::shard::{Call, CallError, CallResult};
use crate::state::Direction;

pub struct Aggregator {
    call: Expr,
    aggregation: Aggregation,
    position: usize,
    /// Each value is an entry, since all make the result or any may come to.
    keeps_all: bool,
    max_bytes: usize,
}

impl Aggregator {
    /// `retracts` says whether rows may be taken out.
    pub fn new(call: &Expr, position: usize, retracts: bool, max_bytes: usize) -> Self {
        let Op::Aggregate(aggregation) = call.op.clone() else { unreachable!("a grouping's calls are aggregates") };
        let keeps_all = match aggregation.kind {
            AggregateKind::Count | AggregateKind::Sum | AggregateKind::Avg => false,
            AggregateKind::ListAgg(_) | AggregateKind::ArrayAgg => true,
            _ => retracts,
        };
        Self { call: call.clone(), aggregation, position, keeps_all, max_bytes }
    }

    pub fn has_entries(&self) -> bool {
        self.keeps_all || self.aggregation.distinct
    }

    fn picks_last(&self) -> bool {
        matches!(self.aggregation.kind, AggregateKind::Max | AggregateKind::Last)
    }

    /// The row's value and its place, unless it does not count. `arrival` rises from row to row.
    pub fn contribution<'a>(&'a self, rows: &Rows<'a>, arrival: u64) -> Outcome<Option<(Value, Vec<u8>)>> {
        if !rows.pass(Some(&self.call.args[1]))? {
            return Ok(None);
        }
        let (value, mut place) = (rows.value(&self.call.args[0])?, Vec::new());
        match self.aggregation.kind {
            _ if value.is_null() && !self.aggregation.keeps_nulls => return Ok(None),
            AggregateKind::Count if !self.aggregation.distinct => return Ok(Some((Value::Null, place))),
            AggregateKind::Count | AggregateKind::Sum | AggregateKind::Avg => {
                return Ok(Some((value.into_owned(), place)));
            }
            AggregateKind::Min | AggregateKind::Max => layout::sort_key(&mut place, &value),
            _ => {}
        }
        for (term, descends) in self.call.args[2..].iter().zip(&self.aggregation.descending) {
            let start = place.len();
            layout::sort_key(&mut place, &*rows.value(term)?);
            place[start..].iter_mut().filter(|_| *descends).for_each(|byte| *byte = !*byte);
        }
        place.extend(arrival.to_be_bytes());
        Ok(Some((value.into_owned(), place)))
    }

    /// `sign` is 1 to add the value, and -1 to take it out.
    pub fn apply(
        &self,
        call: &mut Call<'_>,
        window: Timestamp,
        own: &mut Accumulator,
        (value, place): &(Value, Vec<u8>),
        sign: i64,
    ) -> CallResult {
        let first_place;
        let place = if self.aggregation.distinct {
            let Some(found) = self.count_distinct(call, window, value, place, sign)? else { return Ok(()) };
            first_place = found;
            &first_place
        } else {
            place
        };
        own.count += sign;
        match self.aggregation.kind {
            AggregateKind::Count => {}
            AggregateKind::Sum | AggregateKind::Avg => {
                own.value = if own.count == 0 { Value::Null } else { sum(&own.value, value, sign) }
            }
            _ if self.keeps_all => {
                let (key, mut encoded) = ([&self.prefix(window, EntryKind::Ordered), &place[..]].concat(), Vec::new());
                layout::put_value(&mut encoded, value);
                if sign > 0 { call.map_put(ENTRIES, &key, &encoded, None)? } else { call.map_remove(ENTRIES, &key)? }
            }
            _ if own.count == 1 || (*place > own.place) == self.picks_last() => {
                (own.value, own.place) = (value.clone(), place.clone())
            }
            _ => {}
        }
        Ok(())
    }

    /// Gives the place of the value's first coming if it has just come, or gone for good.
    fn count_distinct(
        &self,
        call: &mut Call<'_>,
        window: Timestamp,
        value: &Value,
        place: &[u8],
        sign: i64,
    ) -> CallResult<Option<Vec<u8>>> {
        let mut key = self.prefix(window, EntryKind::Distinct);
        layout::sort_key(&mut key, value);
        let (before, place): (i64, _) = match call.map_get(ENTRIES, &key)?.map(Cursor) {
            Some(mut stored) => (stored.small()?, stored.0.to_vec()),
            None => (0, place.to_vec()),
        };
        if before + sign > 0 {
            let mut stored = Vec::new();
            wire::put_number(&mut stored, (before + sign) as u64);
            call.map_put(ENTRIES, &key, &[stored, place.clone()].concat(), None)?;
        } else {
            call.map_remove(ENTRIES, &key)?;
        }
        Ok((before == 0 || before + sign == 0).then_some(place))
    }

    fn prefix(&self, window: Timestamp, kind: EntryKind) -> Vec<u8> {
        layout::entry_prefix(window, self.position, kind)
    }

    pub fn result(&self, call: &mut Call<'_>, window: Timestamp, own: &Accumulator) -> CallResult<Value> {
        let ty = &self.call.ty;
        Ok(match &self.aggregation.kind {
            AggregateKind::Count => Value::Integer(own.count),
            _ if own.count == 0 => Value::Null,
            AggregateKind::Sum => {
                expression::average(&own.value, 1, ty).map_err(|cause| CallError::Failed(format!("SUM: {cause}")))?
            }
            AggregateKind::Avg => expression::average(&own.value, own.count, ty)
                .map_err(|cause| CallError::Failed(format!("AVG: {cause}")))?,
            AggregateKind::ArrayAgg => Value::List(self.values(call, window, usize::MAX)?),
            AggregateKind::ListAgg(separator) => {
                let texts =
                    self.values(call, window, usize::MAX)?.into_iter().filter_map(|text| text.key_text(&Type::Text));
                Value::Text(Vec::from_iter(texts).join(separator))
            }
            _ if self.keeps_all => self.values(call, window, 1)?.pop().ok_or(Damaged)?,
            _ => own.value.clone(),
        })
    }

    /// The first so many in their order or, for an aggregate that picks the last, from the end.
    fn values(&self, call: &mut Call<'_>, window: Timestamp, max: usize) -> CallResult<Vec<Value>> {
        let (lower, upper) = (self.prefix(window, EntryKind::Ordered), self.prefix(window, EntryKind::Distinct));
        let direction = if self.picks_last() { Direction::Descending } else { Direction::Ascending };
        let separator =
            if let AggregateKind::ListAgg(separator) = &self.aggregation.kind { separator.len() } else { 1 };
        let (mut values, mut bytes) = (Vec::new(), 0);
        call.map_scan(ENTRIES, (&lower, Some(&upper)), direction, &mut |_, stored| {
            values.push(layout::value(&mut Cursor(stored)));
            bytes += stored.len() + separator;
            values.len() < max && bytes <= 2 * self.max_bytes
        })?;
        if bytes > 2 * self.max_bytes {
            let name = self.aggregation.kind.name();
            return Err(CallError::Failed(format!(
                "{name} is longer than {} bytes (`limits.row-size`)",
                self.max_bytes
            )));
        }
        Ok(values.into_iter().collect::<Result<_, _>>()?)
    }
}

/// An exact sum has as many digits as it needs, so that it is right again once it is back within its type.
fn sum(total: &Value, value: &Value, sign: i64) -> Value {
    let (total, operator) = (
        if total.is_null() { &Value::Integer(0) } else { total },
        if sign > 0 { Operator::Add } else { Operator::Subtract },
    );
    match (total, value) {
        (_, Value::Approximate(_)) => operator.apply(total, value, &Type::Double).ok(),
        (Value::Integer(a), Value::Integer(b)) => {
            b.checked_mul(sign).and_then(|b| a.checked_add(b)).map(Value::Integer)
        }
        _ => None,
    }
    .or_else(|| Some(Value::Exact(total.exact()?.plus(&value.exact()?.times(&Decimal::new(sign, 0))))))
    .unwrap_or(Value::Null)
}
