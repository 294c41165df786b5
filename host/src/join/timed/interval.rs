//! The interval join: left + lower <= right <= left + upper.
//!
//! A side has one timer, for its oldest row.

use super::{Buffer, Kind, clamp, wide};
use crate::join::layout::{BufferKind, Disposition, Span, Work};
use crate::model::{LATE, Millis, Record, TimeDomain, Timestamp};
use crate::shard::{Call, CallResult};

pub struct Interval {
    pub lower: Option<Millis>,
    pub upper: Option<Millis>,
    pub outer: [bool; 2],
}

/// Stands for an open bound: further than any two timestamps are apart.
const ENDLESS: i128 = 1 << 65;

impl Interval {
    /// How far from a row of this side its earliest and its latest partner may be.
    fn reach(&self, side: usize) -> (i128, i128) {
        let lower = self.lower.map_or(-ENDLESS, |lower| lower.0.into());
        let upper = self.upper.map_or(ENDLESS, |upper| upper.0.into());
        if side == 0 { (lower, upper) } else { (-upper, -lower) }
    }

    /// How long after its timestamp a row leaves. A record at the watermark is not yet late, hence the 1.
    /// A row that can always match needs no timer, unless its outer row is due when the input ends.
    fn stay(&self, side: usize) -> Option<i128> {
        let (_, latest) = self.reach(side);
        (latest < ENDLESS || self.outer[side]).then_some(latest + 1)
    }
}

impl Kind for Interval {
    fn on_record(&self, call: &mut Call<'_>, buffer: &mut Buffer, record: &Record<'_>, work: &mut Work) -> CallResult {
        if record.at < call.watermark() && !record.snapshot {
            return call.forward(LATE, record);
        }
        let (side, at) = (record.input.index(), wide(record.at));
        if let Some(stay) = self.stay(side)
            && buffer.earliest(call, Span::up_to(BufferKind::FRESH[side], at))?.is_none()
        {
            call.set_timer(TimeDomain::EventTime, clamp(at + stay))?;
        }
        let (earliest, latest) = self.reach(side);
        let partners = Span::between(BufferKind::FRESH[1 - side], at + earliest, at + latest);
        work.meet(buffer.add(call, record)?, partners, self.outer);
        Ok(())
    }

    fn reset_timers(&self, call: &mut Call<'_>, buffer: &mut Buffer) -> CallResult {
        call.whole_key().clear_timers()?;
        for kind in BufferKind::FRESH {
            let oldest = buffer.earliest(call, Span::up_to(kind, i128::MAX))?;
            if let Some((oldest, stay)) = oldest.zip(self.stay(kind.side())) {
                call.set_timer(TimeDomain::EventTime, clamp(wide(oldest) + stay))?;
            }
        }
        Ok(())
    }

    fn on_timer(&self, call: &mut Call<'_>, buffer: &mut Buffer, at: Timestamp, work: &mut Work) -> CallResult {
        for kind in BufferKind::FRESH {
            let Some(stay) = self.stay(kind.side()) else { continue };
            let last = if at == Timestamp::MAX { wide(at) } else { wide(at) - stay };
            work.release(Span::up_to(kind, last), self.outer[kind.side()], Disposition::Drop);
            if let Some(oldest) = buffer.earliest(call, Span::from(kind, last + 1))? {
                call.set_timer(TimeDomain::EventTime, clamp(wide(oldest) + stay))?;
            }
        }
        Ok(())
    }
}
