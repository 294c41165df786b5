//! Every stored byte of an aggregate.

use jiff::SignedDuration;

use crate::expression::{EPOCH, Value};
use crate::model::wire::{self, Cursor, Damaged};
use crate::model::{Decimal, Timestamp};

/// A map from a window's end to its [`Group`]. Where there are no windows, and for an open session, that is [`ENDLESS`].
pub const GROUPS: &str = "groups";
/// A map of what a group's accumulators hold beyond themselves. Each key starts with an [`entry_prefix`].
pub const ENTRIES: &str = "entries";
/// A map from the id of a change stream's row to its [`Contribution`].
pub const ROWS: &str = "rows";
/// A value: the end of the last window whose entries are still being deleted.
pub const CLOSED: &str = "closed";
/// A named timer: for the end of a session, or of a group's time-to-live.
pub const END: &str = "end";
pub const ENDLESS: Timestamp = Timestamp::MIN;

#[derive(Clone, Copy)]
pub enum EntryKind {
    /// From a value's place to the value.
    Ordered = 0,
    /// From a value's [`sort_key`] to how often it is there, and its place.
    Distinct = 1,
}

pub fn entry_prefix(window: Timestamp, call: usize, kind: EntryKind) -> Vec<u8> {
    [&wire::time_bytes(window)[..], &(call as u16).to_be_bytes(), &[kind as u8]].concat()
}

#[derive(Clone, Debug, PartialEq)]
pub struct Group {
    pub rows: i64,
    /// Its start and its end.
    pub window: (Timestamp, Timestamp),
    pub by: Vec<Value>,
    pub accumulators: Vec<Accumulator>,
    /// The row that stands for it.
    pub emitted: Option<Vec<u8>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Accumulator {
    pub count: i64,
    /// The sum, or the best value so far.
    pub value: Value,
    /// That of the best value.
    pub place: Vec<u8>,
}

/// For each aggregate that counts a row: the value, and its place in that aggregate's order.
pub type Contribution = Vec<Option<(Value, Vec<u8>)>>;

impl Group {
    pub fn encode(&self) -> Vec<u8> {
        let mut out = Vec::new();
        wire::put_number(&mut out, self.rows as u64);
        [self.window.0, self.window.1].into_iter().for_each(|edge| wire::put_time(&mut out, edge));
        wire::put_optional(&mut out, self.emitted.as_deref());
        put_list(&mut out, &self.by, put_value);
        put_list(&mut out, &self.accumulators, |out, own| {
            wire::put_number(out, own.count as u64);
            put_value(out, &own.value);
            wire::put_bytes(out, &own.place);
        });
        out
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, Damaged> {
        let from = &mut Cursor(bytes);
        Ok(Self {
            rows: from.small()?,
            window: (from.time()?, from.time()?),
            emitted: from.optional()?.map(Vec::from),
            by: list(from, value)?,
            accumulators: list(from, |from| {
                Ok(Accumulator { count: from.small()?, value: value(from)?, place: from.bytes()?.to_vec() })
            })?,
        })
    }
}

pub fn encode_contribution(contribution: &Contribution) -> Vec<u8> {
    let mut out = Vec::new();
    put_list(&mut out, contribution, |out, part| {
        wire::put_optional(out, part.as_ref().map(|(_, place)| &place[..]));
        part.iter().for_each(|(value, _)| put_value(out, value));
    });
    out
}

pub fn decode_contribution(bytes: &[u8]) -> Result<Contribution, Damaged> {
    list(&mut Cursor(bytes), |from| from.optional()?.map(|place| Ok((value(from)?, place.to_vec()))).transpose())
}

fn put_list<T>(out: &mut Vec<u8>, items: &[T], put: impl Fn(&mut Vec<u8>, &T)) {
    wire::put_number(out, items.len() as u64);
    items.iter().for_each(|item| put(out, item));
}

fn list<T>(from: &mut Cursor<'_>, item: impl Fn(&mut Cursor<'_>) -> Result<T, Damaged>) -> Result<Vec<T>, Damaged> {
    (0..from.number()?).map(|_| item(from)).collect()
}

pub fn put_value(out: &mut Vec<u8>, value: &Value) {
    match value {
        Value::Null => out.push(0),
        Value::Boolean(truth) => out.push(1 + u8::from(*truth)),
        Value::Integer(number) => {
            out.push(3);
            wire::put_number(out, (number << 1 ^ number >> 63) as u64);
        }
        Value::Exact(number) => {
            out.push(4);
            wire::put_bytes(out, number.to_string().as_bytes());
        }
        Value::Approximate(number) => out.extend([5].into_iter().chain(number.to_be_bytes())),
        Value::Text(text) => {
            out.push(6);
            wire::put_bytes(out, text.as_bytes());
        }
        Value::Moment(moment) => {
            out.extend([7].into_iter().chain(moment.duration_since(EPOCH).as_nanos().to_be_bytes()))
        }
        Value::List(items) => {
            out.push(8);
            put_list(out, items, put_value);
        }
        Value::Map(entries) => {
            out.push(9);
            put_list(out, entries, |out, (name, value)| {
                wire::put_bytes(out, name.as_bytes());
                put_value(out, value);
            });
        }
    }
}

pub fn value(from: &mut Cursor<'_>) -> Result<Value, Damaged> {
    let text = |from: &mut Cursor<'_>| str::from_utf8(from.bytes()?).map(str::to_owned).map_err(|_| Damaged);
    Ok(match from.byte()? {
        0 => Value::Null,
        tag @ (1 | 2) => Value::Boolean(tag == 2),
        3 => from.number().map(|folded| Value::Integer((folded >> 1) as i64 ^ -((folded & 1) as i64)))?,
        4 => Value::Exact(Decimal::parse(&text(from)?).ok_or(Damaged)?),
        5 => Value::Approximate(f64::from_be_bytes(from.array()?)),
        6 => Value::Text(text(from)?),
        7 => {
            let since = SignedDuration::try_from_nanos_i128(i128::from_be_bytes(from.array()?)).ok_or(Damaged)?;
            Value::Moment(EPOCH.checked_add(since).map_err(|_| Damaged)?)
        }
        8 => Value::List(list(from, value)?),
        9 => Value::Map(list(from, |from| Ok((text(from)?, value(from)?)))?),
        _ => return Err(Damaged),
    })
}

/// Adds bytes that sort as values of one type do, with null first. None is the start of another.
pub fn sort_key(out: &mut Vec<u8>, value: &Value) {
    let put_text = |out: &mut Vec<u8>, text: &str| out.extend(text.bytes().map(|byte| byte + 1).chain([0]));
    out.push((!value.is_null()).into());
    match value {
        Value::Null => return,
        Value::Boolean(truth) => out.push((*truth).into()),
        Value::Integer(number) => out.extend((number ^ i64::MIN).to_be_bytes()),
        Value::Exact(number) => out.extend(number.sortable().into_iter().flatten()),
        Value::Approximate(number) => {
            let bits = if number.is_nan() { f64::NAN } else { number + 0.0 }.to_bits();
            out.extend((if bits >> 63 == 1 { !bits } else { bits | 1 << 63 }).to_be_bytes());
        }
        // UTF-8 has no byte 255.
        Value::Text(text) => put_text(out, text),
        Value::Moment(moment) => out.extend((moment.duration_since(EPOCH).as_nanos() ^ i128::MIN).to_be_bytes()),
        Value::List(items) => items.iter().for_each(|item| {
            out.push(1);
            sort_key(out, item);
        }),
        Value::Map(entries) => entries.iter().for_each(|(name, item)| {
            out.push(1);
            put_text(out, name);
            sort_key(out, item);
        }),
    }
    out.push(0);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::wire::unhex;

    fn exact(text: &str) -> Value {
        Value::Exact(Decimal::parse(text).unwrap())
    }

    fn key(value: &Value) -> Vec<u8> {
        let mut out = Vec::new();
        sort_key(&mut out, value);
        out
    }

    #[test]
    fn format_2_is_pinned() {
        let by = vec![
            Value::Boolean(true),
            Value::Integer(-2),
            Value::Approximate(2.0),
            Value::after(EPOCH, 1),
            Value::List(vec![Value::Null]),
            Value::Map(vec![("k".into(), Value::Text("v".into()))]),
        ];
        let accumulators = vec![Accumulator { count: 2, value: exact("1.50"), place: vec![9] }];
        let group =
            Group { rows: 3, window: (Timestamp(1), Timestamp(2)), by, accumulators, emitted: Some(b"{}".to_vec()) };
        let bytes = unhex(
            "03 8000000000000001 8000000000000002 037b7d  06 02 0303 054000000000000000 \
             07000000000000000000000000000f4240 080100 0901016b060176  01 02 0404312e3530 0109",
        );
        assert_eq!((group.encode(), Group::decode(&bytes)), (bytes, Ok(group)));

        let (contribution, bytes) = (vec![None, Some((Value::Integer(1), vec![7]))], unhex("02 00 0207 0302"));
        assert_eq!((encode_contribution(&contribution), decode_contribution(&bytes)), (bytes, Ok(contribution)));
        assert_eq!(entry_prefix(Timestamp(2), 1, EntryKind::Distinct), unhex("8000000000000002 0001 01"));
        assert_eq!(
            [key(&Value::Text("a".into())), key(&Value::Integer(1))],
            ["01 6200 00", "01 8000000000000001 00"].map(unhex)
        );
        assert_eq!([GROUPS, ENTRIES, ROWS, CLOSED, END].join(" "), "groups entries rows closed end");
    }

    #[test]
    fn byte_order_is_value_order_whatever_follows() {
        for ascending in [
            [i64::MIN, -1, 0, 1, i64::MAX].map(Value::Integer),
            ["-10", "-1.5", "0", "1", "1.01"].map(exact),
            [f64::NEG_INFINITY, -1.0, 0.0, 0.5, f64::NAN].map(Value::Approximate),
            ["", "\0", "a", "ab", "é"].map(|text| Value::Text(text.into())),
            [-86_400_000, -1, 0, 1, 1000].map(|millis| Value::after(EPOCH, millis)),
        ] {
            let keys = Vec::from_iter([Value::Null].iter().chain(&ascending).map(key));
            assert!(keys.windows(2).all(|pair| [&pair[0][..], &[255; 9]].concat() < pair[1]), "{ascending:?}");
        }
    }
}
