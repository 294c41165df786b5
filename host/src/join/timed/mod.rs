//! Joins that buffer rows by timestamp. Each kind only decides which spans of rows meet and when
//! they leave; it says so as [`Work`], which is then done in bounded steps.

mod buffer;
mod interval;
mod passes;
mod sessions;
mod sliding;
mod temporal;

pub use interval::Interval;
pub use sessions::Sessions;
pub use sliding::Sliding;
pub use temporal::Temporal;

use super::function::JoinFunction;
use super::layout::Work;
use super::page::{self, Budget};
use crate::job::{JoinKind, Plan};
use crate::model::{InputId, Marks, Record, Timer, Timestamp};
use crate::shard::{Call, CallResult, Rule};
use buffer::Buffer;
use passes::Passes;

pub trait Kind: Send + 'static {
    fn on_record(&self, call: &mut Call<'_>, buffer: &mut Buffer, record: &Record<'_>, work: &mut Work) -> CallResult;

    fn on_timer(&self, call: &mut Call<'_>, buffer: &mut Buffer, at: Timestamp, work: &mut Work) -> CallResult;

    /// Called whenever the passes have run out. The work ends when this adds none.
    fn plan_more(&self, _work: &mut Work) {}

    /// Gives the key the timers that it would have, had the join always been as it is now.
    fn reset_timers(&self, _call: &mut Call<'_>, _buffer: &mut Buffer) -> CallResult {
        Ok(())
    }

    /// Whether the record is of any use. Only a temporal table can make something of a delete.
    fn wants(&self, record: &Record<'_>) -> bool {
        record.value.is_some()
    }
}

pub fn rule(kind: impl Kind, plan: &Plan, function: JoinFunction) -> Box<dyn Rule> {
    let is_temporal = plan.join.as_ref().is_some_and(|join| join.kind == JoinKind::Temporal);
    let row_time = if is_temporal { Some(0) } else { plan.row_time.map(InputId::index) };
    Box::new(TimedJoin {
        kind,
        buffer: Buffer::new(plan),
        passes: Passes::new(function, row_time),
        work: Work::default(),
        state_version: plan.native_state_version(),
    })
}

struct TimedJoin<K> {
    kind: K,
    buffer: Buffer,
    passes: Passes,
    work: Work,
    state_version: u32,
}

impl<K: Kind> TimedJoin<K> {
    fn reset(&mut self) {
        self.work.passes.clear();
        (self.work.window, self.work.correction, self.work.slides) = (None, false, None);
    }

    fn work(&mut self, call: &mut Call<'_>) -> CallResult {
        let mut budget = Budget::default();
        loop {
            if self.work.passes.is_empty() {
                self.kind.plan_more(&mut self.work);
            }
            if self.work.passes.is_empty() {
                return Ok(());
            }
            if budget.is_spent() {
                return Ok(page::put_off(call, &self.work)?);
            }
            self.passes.step(call, &mut self.buffer, &mut self.work, &mut budget)?;
        }
    }
}

impl<K: Kind> Rule for TimedJoin<K> {
    fn on_record(&mut self, call: &mut Call<'_>, record: &Record<'_>) -> CallResult {
        self.reset();
        let is_change = record.value.is_none() || Marks::of(record.extras).has(Marks::UPDATE);
        // An update of a row whose time has passed is of an event that has been counted.
        if self.buffer.changes_rows(record)
            && (self.buffer.amend(call, record)? || is_change && !record.snapshot && record.at < call.watermark())
        {
            return Ok(());
        }
        if self.kind.wants(record) {
            self.kind.on_record(call, &mut self.buffer, record, &mut self.work)?;
        }
        self.work(call)
    }

    fn on_timer(&mut self, call: &mut Call<'_>, timer: &Timer) -> CallResult {
        self.reset();
        self.kind.on_timer(call, &mut self.buffer, timer.at, &mut self.work)?;
        self.work(call)
    }

    fn on_continue(&mut self, call: &mut Call<'_>) -> CallResult {
        self.work = page::take_up(call)?;
        self.work(call)
    }

    fn state_version(&self) -> u32 {
        self.state_version
    }

    fn migrate(&mut self, call: &mut Call<'_>, _: u32) -> CallResult {
        self.kind.reset_timers(call, &mut self.buffer)
    }
}

/// Times are reckoned in 128 bits, where no bound can overflow, and brought back by this.
fn clamp(time: i128) -> Timestamp {
    Timestamp(time.clamp(i64::MIN.into(), i64::MAX.into()) as i64)
}

fn wide(at: Timestamp) -> i128 {
    at.0.into()
}
