//! Notices a job that runs but gets nowhere, and says what would help.

use std::cell::Cell;
use std::fmt::Write;

use super::exchange::InputSample;
use super::status::{Status, TimeStatus};
use crate::job::{Aggregate, Delivery, Input, Join, JoinKind, Plan};
use crate::model::{Log, Millis, Timestamp};
use crate::shard::Counters;
use crate::time::{Activity, Valve};

/// How long a state of affairs must last to be worth a warning.
const PATIENCE: Millis = Millis(10_000);
/// A partition that is fed steadily is quiet between any two records, so a shorter standstill says nothing.
const MIN_STANDSTILL: Millis = Millis(5000);
const REPEAT_AFTER: Millis = Millis(600_000);
const FLOWING_RECORDS: u64 = 10;

/// Whether any stage could have a row, a timer or an expiry wait for the watermark.
pub fn waits_for_event_time(plan: &Plan) -> bool {
    let waits = |delivery, join: &Option<Join>, aggregate: &Option<Aggregate>, selects: bool| {
        let by_rule = match join.as_ref().map(|join| join.kind) {
            Some(JoinKind::Regular { ttl } | JoinKind::Latest { ttl }) => ttl.is_some(),
            Some(_) => true,
            None => !selects,
        };
        by_rule || delivery == Delivery::EventTime || aggregate.as_ref().is_some_and(|own| own.window.is_some())
    };
    match &plan.stages[..] {
        [] => waits(plan.delivery, &plan.join, &plan.aggregate, plan.select.is_some()),
        stages => stages.iter().any(|own| waits(own.delivery, &own.join, &own.aggregate, own.select.is_some())),
    }
}

/// The watermark as it was last seen, and since when.
#[derive(Default)]
pub struct Standstill(Cell<Option<(Timestamp, Timestamp)>>);

impl Standstill {
    /// Gives nothing unless the watermark has stood for a while, and that matters to the job.
    pub fn explain(&self, plan: &Plan, valve: &Valve, watermark: Timestamp, now: Timestamp) -> Option<String> {
        let since = self.0.get().filter(|(seen, _)| *seen == watermark).map_or(now, |(_, since)| since);
        self.0.set(Some((watermark, since)));
        let quiet = valve.holder().filter(|holder| holder.activity == Activity::Quiet);
        let since = quiet.map_or(since, |holder| since.max(holder.quiet_since));
        let matters = now.since(since) >= MIN_STANDSTILL && waits_for_event_time(plan);
        matters.then(|| why_time_stands(plan, valve, watermark)).flatten()
    }
}

/// Gives nothing while the partition that holds the watermark is being read.
fn why_time_stands(plan: &Plan, valve: &Valve, watermark: Timestamp) -> Option<String> {
    let Some(holder) = valve.holder() else {
        let stands = !plan.advance_when_idle && watermark != Timestamp::MAX;
        return stands.then(|| "every input is idle; `advance-when-idle = true` lets time follow the clock".to_owned());
    };
    let name = &plan.inputs[holder.id.input.index()].name;
    let reason = match (holder.activity, holder.rules.idle_after) {
        (Activity::Flowing | Activity::Flushed, _) => return None,
        (Activity::Blocked, _) => {
            let turn = if plan.is_tenants { "it waits for its turn to fetch, " } else { "" };
            format!("{turn}its broker cannot be reached, or a producer's transaction is open")
        }
        (Activity::Idle, _) => "the input is idle but has `required = true`, so time waits for its producer".to_owned(),
        (Activity::Quiet, Some(span)) => format!("it is quiet, and counts as idle after {span} (`idle-after`)"),
        (Activity::Quiet, None) => {
            "it is quiet; set `idle-after` on the input, so that the watermark moves on without it".to_owned()
        }
    };
    Some(format!(
        "partition {} of input `{name}` holds the watermark: {reason}",
        crate::model::PartitionId::within_topic(holder.id.number)
    ))
}

/// Warns when the watermark has stood still while something waits for it.
pub struct StuckTime {
    watermark: Option<Timestamp>,
    warn_at: Timestamp,
    warned: Option<String>,
}

impl StuckTime {
    pub fn new(now: Timestamp) -> Self {
        Self { watermark: None, warn_at: now + PATIENCE, warned: None }
    }

    pub fn check(&mut self, status: &Status, now: Timestamp, log: &Log) {
        let TimeStatus { watermark, held_because, inputs } = &status.time;
        if *watermark != self.watermark {
            *self = Self { watermark: *watermark, ..Self::new(now) };
        }
        let due = if *held_because == self.warned { self.warn_at + REPEAT_AFTER } else { self.warn_at };
        let Some(reason) = held_because.as_ref().filter(|_| now >= due && status.keys > 0) else { return };
        let mut message = format!("event time stands at {}: {reason}.", watermark.unwrap_or(Timestamp::MIN));
        for input in inputs {
            if let Some(disorder) = input.disorder_p99_ms.map(Millis) {
                write!(message, " Disorder of `{}` (p99): {disorder}.", input.name).ok();
            }
        }
        log.warn(message);
        (self.warn_at, self.warned) = (now + PATIENCE, held_because.clone());
    }
}

/// Says so if a join has had records from two inputs for `lasted`, or to their end, and no match.
pub fn nothing_matches(
    plan: &Plan,
    samples: &[InputSample],
    done: &Counters,
    lasted: Option<Millis>,
) -> Option<String> {
    let join = plan.join.as_ref().filter(|_| done.matches == 0)?;
    let matches_wait = matches!(join.kind, JoinKind::Window { .. } | JoinKind::Temporal);
    let had_its_chance = (done.timers > 0 || !matches_wait) && (done.records > 0 || plan.delivery == Delivery::Arrival);
    let enough = match lasted {
        None => 1,
        Some(span) if span >= PATIENCE && had_its_chance => FLOWING_RECORDS,
        Some(_) => return None,
    };
    let flowing = plan.inputs.iter().zip(samples).filter(|(_, sample)| sample.records >= enough);
    let sample = |(input, sample): (&Input, &InputSample)| match input.keyless_key() {
        Some(keyless) if keyless == sample.sample_key => {
            format!("`{}` has records whose key is missing or null", input.name)
        }
        _ => format!("`{}` has keys like {:?}", input.name, String::from_utf8_lossy(&sample.sample_key)),
    };
    let samples: Vec<_> = flowing.map(sample).collect();
    (samples.len() > 1).then(|| {
        format!("nothing has matched: {}. Check each input's `key`, and the join's time range", samples.join(", and "))
    })
}
