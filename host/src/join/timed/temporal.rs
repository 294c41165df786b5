//! The temporal join: each left record with the right version that was current at its timestamp.

use super::{Buffer, Kind, wide};
use crate::join::layout::{BufferKind, Disposition, RowPosition, Span, Work};
use crate::model::{LATE, Record, TimeDomain, Timestamp};
use crate::shard::{Call, CallResult};

pub struct Temporal {
    pub outer: bool,
}

impl Kind for Temporal {
    fn wants(&self, record: &Record<'_>) -> bool {
        record.value.is_some() || record.input.index() == BufferKind::Right.side()
    }

    fn on_record(&self, call: &mut Call<'_>, buffer: &mut Buffer, record: &Record<'_>, _: &mut Work) -> CallResult {
        let is_version = record.input.index() == BufferKind::Right.side();
        if !is_version && record.at <= call.watermark() && !record.snapshot {
            return call.forward(LATE, record);
        }
        if !buffer.settle_with_snapshot(call, record)? {
            return Ok(());
        }
        buffer.add(call, record)?;
        // A version from the past may itself be the one that has been superseded.
        let due = if is_version { record.at.max(call.watermark()) } else { record.at };
        Ok(call.set_timer(TimeDomain::EventTime, due)?)
    }

    fn on_timer(&self, call: &mut Call<'_>, buffer: &mut Buffer, at: Timestamp, work: &mut Work) -> CallResult {
        let (waiting, versions) = (Span::up_to(BufferKind::Left, wide(at)), Span::up_to(BufferKind::Right, wide(at)));
        if let Some((current, exists)) = buffer.latest(call, versions)? {
            if exists {
                work.pair(waiting, Span::single(BufferKind::Right, current), [self.outer, false]);
            }
            // The current version stays even if it is a delete, or a straggler would revive the row.
            let last = RowPosition { number: current.number - 1, ..current };
            work.release(Span { last, ..versions }, false, Disposition::Drop);
        }
        work.release(waiting, self.outer, Disposition::Drop);
        Ok(())
    }
}
