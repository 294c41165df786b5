//! A call in one crossing: the request that carries its facts, and the effects that it returns.

mod fields;

use self::fields::Reader;
pub(super) use self::fields::{Binary, BinaryReader, Text, TextReader, Writer};
use super::declarations::Kind;
use super::effect::Effect;
use super::host::Host;
use super::scope::{Scope, Task};
use super::stop::refuse;
use crate::model::{TimeDomain, Timer, Timestamp};
use crate::shard::{Call, CallResult};

const RECORD: i64 = 0;
const EVENT_TIMER: i64 = 1;
const PROCESSING_TIMER: i64 = 2;
const MATCH: i64 = 3;
/// In place of a count: the plugin must ask.
const UNTOLD: i64 = -1;

/// Gives none for a call that has no packed form, or whose strings `out` cannot carry.
#[inline]
pub(super) fn write_request(
    out: &mut impl Writer,
    host: &Host,
    scope: &Scope<'_, '_>,
    timer: Option<&Timer>,
) -> Option<()> {
    let (call, setup) = (scope.call(), &host.setup);
    let mut begin = |kind| {
        out.number(kind);
        out.number(call.watermark().0);
        out.string(Some(call.key()))
    };
    match (&scope.task, timer) {
        (Task::Element(_, record), _) => {
            begin(RECORD)?;
            out.number(setup.positions[record.input.index()]? as i64);
            out.number(record.at.0);
            out.number(setup.formats[record.input.index()].is_change_stream().into());
            out.string(record.value)?;
        }
        (Task::Unprompted(_), Some(timer)) => {
            begin(if timer.domain == TimeDomain::EventTime { EVENT_TIMER } else { PROCESSING_TIMER })?;
            out.number(timer.at.0);
            out.string(timer.name.as_deref().map(str::as_bytes))?;
        }
        (Task::Merge(_, matched, _), _) => {
            begin(MATCH)?;
            let window = matched.window.map_or([0; 3], |(start, end)| [1, start.0, end.0]);
            window.into_iter().for_each(|number| out.number(number));
            return setup.listed.iter().map(|id| matched.rows[id.index()]).try_for_each(|row| {
                out.number(row.map_or(0, |row| row.at.0));
                out.string(row.map(|row| row.value))
            });
        }
        (Task::Unprompted(_) | Task::Migration(_), _) => return None,
    }
    for kind in [Kind::Value, Kind::Map] {
        let start = out.bytes().len();
        if write_state(out, host, call, kind).is_none() {
            out.bytes().truncate(start);
            out.number(UNTOLD);
        }
    }
    Some(())
}

#[inline]
fn write_state<W: Writer>(out: &mut W, host: &Host, call: &Call<'_>, kind: Kind) -> Option<()> {
    if kind == Kind::Map && !W::CARRIES_MAPS || !host.handles.has_state(kind) {
        return None;
    }
    let (entries, mut count) = (call.small_state(kind == Kind::Map)?, 0);
    let place = out.hold_count();
    for entry in entries {
        let entry = entry.ok()?;
        let Some(id) = host.handles.state_named(entry.name, kind) else { continue };
        out.number(id.into());
        entry.map_key.map_or(Some(()), |key| out.string(Some(key)))?;
        out.string(Some(entry.value))?;
        count += 1;
    }
    out.set_count(place, count);
    Some(())
}

#[inline]
pub(super) fn apply_effects<'a>(mut from: impl Reader<'a>, host: &Host, scope: &mut Scope<'_, '_>) -> CallResult {
    while !from.is_empty() {
        let Some(effect) = read_effect(&mut from) else {
            refuse!("the plugin's packed effects do not have the contract's form; build it again with `mortise build`");
        };
        effect.apply(host, scope)?;
    }
    Ok(())
}

#[inline]
fn read_effect<'a>(from: &mut impl Reader<'a>) -> Option<Effect<'a>> {
    Some(match from.number()? {
        0 => Effect::Put(handle(from)?, from.string()?),
        1 => Effect::Clear(handle(from)?),
        2 => Effect::SetAt(domain(from)?, Timestamp(from.number()?)),
        3 => Effect::CancelAt(domain(from)?, Timestamp(from.number()?)),
        4 => Effect::SetNamed(str::from_utf8(from.string()?).ok()?, domain(from)?, Timestamp(from.number()?)),
        5 => Effect::CancelNamed(str::from_utf8(from.string()?).ok()?),
        6 => Effect::Emit(handle(from)?, from.string()?),
        7 => Effect::Observe(handle(from)?, from.float()?),
        8 => Effect::MapPut(handle(from)?, from.string()?, from.string()?),
        9 => Effect::MapRemove(handle(from)?, from.string()?),
        10 => Effect::MapAppend(handle(from)?, from.string()?),
        _ => return None,
    })
}

#[inline]
fn handle<'a>(from: &mut impl Reader<'a>) -> Option<u32> {
    from.number()?.try_into().ok()
}

#[inline]
fn domain<'a>(from: &mut impl Reader<'a>) -> Option<TimeDomain> {
    TimeDomain::BOTH.get(usize::try_from(from.number()?).ok()?).copied()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::wire::unhex;

    #[test]
    fn both_forms_of_an_effect_are_pinned() {
        let expected = Some(Effect::SetNamed("é", TimeDomain::ProcessingTime, Timestamp(-2)));
        let bytes = unhex("0400000000000000 0200000000000000 c3a9 0100000000000000 feffffffffffffff");
        assert_eq!(read_effect(&mut BinaryReader(&bytes)), expected);
        assert_eq!(read_effect(&mut TextReader("4\x1fé\x1f1\x1f-2\x1f")), expected);
        for end in 0..bytes.len() {
            assert_eq!(read_effect(&mut BinaryReader(&bytes[..end])), None);
        }
    }

    #[test]
    fn an_effect_of_another_form_is_refused() {
        for text in ["11|", "1|-1|", "2|2|5|", "2|0|1.5|", "6|0|row", "7|0|many|", "|"] {
            assert_eq!(read_effect(&mut TextReader(&text.replace('|', "\x1f"))), None, "{text}");
        }
    }
}
