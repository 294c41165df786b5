//! Tumbling and sliding windows. A row is kept once, however many windows it is in.
//!
//! Window `n` starts at `offset + n * slide`. A timer fires the window that ends with it, if there is
//! one. Every timer is set for a time to come, so no window fires twice.

use super::{Buffer, Kind, clamp, wide};
use crate::join::layout::{BufferKind, Disposition, Slides, Span, Work};
use crate::model::{LATE, Millis, Record, TimeDomain, Timestamp};
use crate::shard::{Call, CallResult};

pub struct Sliding {
    size: i128,
    slide: i128,
    offset: i128,
    lateness: i128,
    outer: [bool; 2],
}

impl Sliding {
    pub fn new(size: Millis, slide: Millis, offset: Millis, lateness: Millis, outer: [bool; 2]) -> Self {
        let [size, slide, offset, lateness] = [size, slide, offset, lateness].map(|span| span.0.into());
        Self { size, slide, offset, lateness, outer }
    }

    fn start(&self, window: i128) -> i128 {
        self.offset + window * self.slide
    }

    fn last_millisecond(&self, window: i128) -> i128 {
        self.start(window) + self.size - 1
    }

    fn last_started_by(&self, time: i128) -> i128 {
        (time - self.offset).div_euclid(self.slide)
    }

    /// The first window whose last millisecond is `time` or later.
    fn first_reaching(&self, time: i128) -> i128 {
        self.last_started_by(time - self.size) + 1
    }

    /// The first window that has not fired by this watermark, and the first that still takes records.
    fn open_and_kept(&self, watermark: i128) -> (i128, i128) {
        (self.first_reaching(watermark + 1), self.first_reaching(watermark + 1 - self.lateness))
    }

    /// When a row next needs attention: to fire the next of its windows, or else to be dropped.
    fn next_due(&self, at: i128, open: i128) -> i128 {
        let next = self.first_reaching(at).max(open);
        if self.start(next) <= at {
            return self.last_millisecond(next);
        }
        self.last_millisecond(self.last_started_by(at)) + self.lateness
    }

    fn on_late_record(
        &self,
        call: &mut Call<'_>,
        buffer: &mut Buffer,
        record: &Record<'_>,
        work: &mut Work,
    ) -> CallResult {
        let (at, watermark) = (wide(record.at), wide(call.watermark()));
        let (first, last) = (self.first_reaching(at), self.last_started_by(at));
        let (open, kept) = self.open_and_kept(watermark);
        let too_late = if first > last { at + self.lateness <= watermark } else { last < kept };
        if too_late && !record.snapshot {
            return call.forward(LATE, record);
        }
        if first > last {
            return Ok(());
        }
        if !too_late {
            call.set_timer(TimeDomain::EventTime, clamp(self.next_due(at, open)))?;
        }
        let next = if too_late { first } else { first.max(kept) };
        let late = Some(buffer.add(call, record)?);
        work.slides = Some(Slides { next, last: last.min(open - 1), late, kept_from: self.start(kept) });
        Ok(())
    }

    fn plan_window(&self, window: i128, late: Option<Span>, work: &mut Work) {
        let (start, last) = (self.start(window), self.last_millisecond(window));
        (work.window, work.correction) = (Some((clamp(start), clamp(last + 1))), late.is_some());
        let mut spans = BufferKind::FRESH.map(|kind| Span::between(kind, start, last));
        let mut outer = self.outer;
        if let Some(row) = late {
            // The other side's rows have had their outer rows, or their matches.
            (spans[row.kind.side()], outer[1 - row.kind.side()]) = (row, false);
        }
        work.pair(spans[0], spans[1], outer);
        for span in spans.into_iter().filter(|span| outer[span.kind.side()]) {
            work.release(span, true, Disposition::Keep);
        }
    }
}

impl Kind for Sliding {
    fn on_record(&self, call: &mut Call<'_>, buffer: &mut Buffer, record: &Record<'_>, work: &mut Work) -> CallResult {
        if record.at <= call.watermark() {
            return self.on_late_record(call, buffer, record, work);
        }
        let first = self.first_reaching(wide(record.at));
        // Windows that slide further than they are long leave gaps.
        if self.start(first) <= wide(record.at) {
            buffer.add(call, record)?;
            call.set_timer(TimeDomain::EventTime, clamp(self.last_millisecond(first)))?;
        }
        Ok(())
    }

    fn on_timer(&self, call: &mut Call<'_>, buffer: &mut Buffer, at: Timestamp, work: &mut Work) -> CallResult {
        let (time, next) = (wide(at), self.first_reaching(wide(at)));
        if at == Timestamp::MAX {
            work.slides = Some(Slides { next, last: self.last_started_by(time), late: None, kept_from: time + 1 });
            return Ok(());
        }
        let (open, kept) = self.open_and_kept(time);
        work.slides = Some(Slides { next, last: open - 1, late: None, kept_from: self.start(kept) });
        for window in [Some(open), (kept < open).then_some(kept)].into_iter().flatten() {
            for kind in BufferKind::FRESH {
                if let Some(oldest) = buffer.earliest(call, Span::from(kind, self.start(window)))? {
                    call.set_timer(TimeDomain::EventTime, clamp(self.next_due(wide(oldest), open)))?;
                }
            }
        }
        Ok(())
    }

    fn plan_more(&self, work: &mut Work) {
        let Some(slides) = work.slides.take() else { return };
        if slides.next <= slides.last {
            self.plan_window(slides.next, slides.late, work);
            work.slides = Some(Slides { next: slides.next + 1, ..slides });
        } else {
            for kind in BufferKind::FRESH {
                work.release(Span::up_to(kind, slides.kept_from - 1), false, Disposition::Drop);
            }
        }
    }
}
