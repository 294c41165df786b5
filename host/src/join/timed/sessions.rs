//! Session windows, which span both inputs and grow or merge as records come.
//!
//! A session that grows keeps its early timer, which then sets the next.

use anyhow::Result;

use super::{Buffer, Kind, clamp, wide};
use crate::join::layout::{self, BufferKind, Disposition, Session, Span, Work, name};
use crate::join::page;
use crate::model::wire::{self, Cursor};
use crate::model::{LATE, Millis, Record, TimeDomain, Timestamp};
use crate::shard::{Call, CallResult};
use crate::state::Direction;

pub struct Sessions {
    pub gap: Millis,
    pub lateness: Millis,
    /// Records come in time order, each after the timers before it.
    pub sorted: bool,
    pub outer: [bool; 2],
}

/// The first session whose last record is at or after `from`, with that record's timestamp.
fn first_from(call: &mut Call<'_>, from: Timestamp) -> Result<Option<(Timestamp, Session)>> {
    let read = |key: &[u8], value: &[u8]| Ok((Cursor(key).time()?, layout::decode(value)?));
    page::first(call, name::SESSIONS, (&wire::time_bytes(from), None), Direction::Ascending, read)
}

fn save(call: &mut Call<'_>, buffer: &mut Buffer, last: Timestamp, session: &Session) -> Result<()> {
    let encoded = buffer.scratch();
    layout::encode(session, encoded);
    call.map_put(name::SESSIONS, &wire::time_bytes(last), encoded, None)
}

fn forget(call: &mut Call<'_>, last: Timestamp) -> Result<()> {
    call.map_remove(name::SESSIONS, &wire::time_bytes(last))
}

impl Sessions {
    /// How long after its last record a session fires. In time order, a timer 1 ms before the end
    /// would always shut out the record that is exactly one gap away.
    fn delay(&self) -> Millis {
        Millis(self.gap.0 - i64::from(!self.sorted))
    }

    fn due(&self, last: Timestamp, fired: bool) -> Timestamp {
        last + self.delay() + if fired { self.lateness } else { Millis::ZERO }
    }

    /// Plans the pairs that no earlier firing has offered.
    fn fire(
        &self,
        call: &mut Call<'_>,
        buffer: &mut Buffer,
        last: Timestamp,
        session: Session,
        work: &mut Work,
    ) -> Result<()> {
        let (start, end) = (wide(session.start), wide(last));
        let all = |kind| Span::between(kind, start, end);
        work.window = Some((session.start, last + self.gap));
        work.pair(all(BufferKind::Left), all(BufferKind::Right), self.outer);
        if !session.parts.is_empty() {
            work.correction = true;
            work.pair(all(BufferKind::Left), all(BufferKind::FiredRight), [self.outer[0], false]);
            work.pair(all(BufferKind::FiredLeft), all(BufferKind::Right), [false, self.outer[1]]);
        }
        for (from, to) in session.parts.iter().map(|(from, to)| (wide(*from), wide(*to))) {
            let part = Span::between(BufferKind::FiredLeft, from, to);
            work.pair(part, Span::between(BufferKind::FiredRight, start, from - 1), [false; 2]);
            work.pair(part, Span::between(BufferKind::FiredRight, to + 1, end), [false; 2]);
        }
        let disposition = if self.lateness == Millis::ZERO { Disposition::Drop } else { Disposition::Retire };
        BufferKind::FRESH.into_iter().for_each(|kind| work.release(all(kind), self.outer[kind.side()], disposition));
        if disposition == Disposition::Drop {
            return forget(call, last);
        }
        save(call, buffer, last, &Session { start: session.start, fired: true, parts: vec![(session.start, last)] })?;
        call.set_timer(TimeDomain::EventTime, self.due(last, true))
    }
}

impl Kind for Sessions {
    fn on_record(&self, call: &mut Call<'_>, buffer: &mut Buffer, record: &Record<'_>, work: &mut Work) -> CallResult {
        let (mut last, mut session) = (record.at, Session { start: record.at, fired: false, parts: Vec::new() });
        let mut has_timer = false;
        while let Some((its_last, touched)) = first_from(call, record.at - self.gap)?
            && touched.start <= record.at + self.gap
        {
            forget(call, its_last)?;
            (session.start, last) = (session.start.min(touched.start), last.max(its_last));
            session.parts.extend(touched.parts);
            has_timer |= !touched.fired;
        }
        // A session that it touched is still kept, so this can only be true of a record on its own.
        if self.due(last, true) <= call.watermark() && !record.snapshot {
            return call.forward(LATE, record);
        }
        buffer.add(call, record)?;
        if self.due(last, false) <= call.watermark() {
            work.correction = true;
            return Ok(self.fire(call, buffer, last, session, work)?);
        }
        if !has_timer {
            call.set_timer(TimeDomain::EventTime, self.due(last, false))?;
        }
        Ok(save(call, buffer, last, &session)?)
    }

    fn on_timer(&self, call: &mut Call<'_>, buffer: &mut Buffer, at: Timestamp, work: &mut Work) -> CallResult {
        // At the end of time any session may be due. They go one by one, as each sets this timer again.
        let unfired_from = if at == Timestamp::MAX { Timestamp::MIN } else { at - self.delay() };
        if let Some((last, session)) = first_from(call, unfired_from)?
            && !session.fired
            && self.due(last, false) <= at
        {
            self.fire(call, buffer, last, session, work)?;
        }
        if let Some((last, session)) = first_from(call, Timestamp::MIN)?
            && session.fired
            && self.due(last, true) <= at
        {
            forget(call, last)?;
            for kind in BufferKind::FIRED {
                work.release(Span::between(kind, wide(session.start), wide(last)), false, Disposition::Drop);
            }
        }
        for from in [Timestamp::MIN, clamp(wide(unfired_from) + 1)] {
            let Some((last, session)) = first_from(call, from)? else { break };
            call.set_timer(TimeDomain::EventTime, self.due(last, session.fired))?;
        }
        Ok(())
    }
}
