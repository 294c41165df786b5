//! The native joins. Each is a [`Rule`] on the shard's own state and timers.
//!
//! [`timed`] joins buffer rows by timestamp and only ever append to their outputs. [`table`] joins
//! keep rows by identity, and retract what a change makes untrue.

mod directory;
mod function;
mod layout;
mod legend;
mod page;
mod recency;
mod table;
#[cfg(test)]
mod tests;
mod timed;

pub use directory::{DirectoryRule, RowDirectory};
pub use legend::JoinState;

use crate::job::{Delivery, JoinKind, Plan, Window};
use crate::model::Millis;
use crate::shard::{Merge, Rule};
use function::JoinFunction;
use table::TableJoin;
use timed::{Interval, Sessions, Sliding, Temporal};

/// The rule of a job that has a `[join]`. Without `merge`, a match is a row with a member per input.
pub fn rule(plan: &Plan, merge: Option<Box<dyn Merge>>) -> Box<dyn Rule> {
    let join = plan.join.as_ref().expect("only a job with a join asks for one");
    let outer = join.sides.outer();
    let function = JoinFunction::new(plan, merge);
    match join.kind {
        JoinKind::Interval { lower, upper } => timed::rule(Interval { lower, upper, outer }, plan, function),
        JoinKind::Window { window, allowed_lateness } => {
            // Sorted delivery has turned late records away, so no window needs to wait for them.
            let sorted = plan.delivery == Delivery::EventTime;
            let lateness = if sorted { Millis::ZERO } else { allowed_lateness };
            match window {
                Window::Sliding { size, slide, offset } => {
                    timed::rule(Sliding::new(size, slide, offset, lateness, outer), plan, function)
                }
                Window::Session { gap } => timed::rule(Sessions { gap, lateness, sorted, outer }, plan, function),
            }
        }
        JoinKind::Temporal => timed::rule(Temporal { outer: outer[0] }, plan, function),
        JoinKind::Regular { .. } if plan.listed_inputs().len() > 2 => {
            Box::new(TableJoin::latest(plan, None, outer[0], function))
        }
        JoinKind::Regular { ttl } => Box::new(TableJoin::regular(plan, ttl, outer, function)),
        JoinKind::Latest { ttl } => Box::new(TableJoin::latest(plan, ttl, outer[0], function)),
    }
}

/// How far behind the watermark the rows of a plan's rule may be. A later stage's watermark trails by this.
pub fn hold_back(plan: &Plan) -> Millis {
    let Some(join) = &plan.join else {
        // A session ends 1 ms after the time that its row has.
        return Millis(if plan.aggregate.is_some() { 2 } else { 1 });
    };
    let behind = match join.kind {
        JoinKind::Interval { lower, upper } => {
            let keeps_own_time =
                |side: usize| join.sides.outer()[side] || plan.row_time.is_some_and(|input| input.index() == side);
            let stays = [upper.map(|upper| upper.0), lower.map(|lower| lower.0.saturating_neg())];
            (0..2).filter(|side| keeps_own_time(*side)).map(|side| stays[side].unwrap_or(i64::MAX)).fold(0, i64::max)
        }
        JoinKind::Window { allowed_lateness, .. } if plan.delivery == Delivery::Arrival => allowed_lateness.0,
        JoinKind::Window { .. } | JoinKind::Temporal | JoinKind::Regular { .. } | JoinKind::Latest { .. } => 0,
    };
    Millis(behind.saturating_add(1))
}
