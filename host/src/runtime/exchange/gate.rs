//! The rules that every exchange applies on its receiving side: the watermark never goes back, and
//! a record that it has passed is late. It does no IO.

use std::sync::Arc;

use crate::job::Delivery;
use crate::model::wire::Damaged;
use crate::model::{Extras, LATE, Millis, Outputs, Record, Timestamp};
use crate::shard::{Settings, unchanged};

/// Every node of a cluster has heard of a new input by then.
const NEWS_TRAVELS: Millis = Millis(60_000);

/// Whether a record is of the backlog of an input that was added to a running job: the job's `watermark` has passed
/// it, and its `own` partition's has yet to catch up. It then counts as a snapshot row, which is never late.
#[inline]
pub fn is_backlog(added_at: Option<Timestamp>, record: &Record<'_>, own: Timestamp, watermark: Timestamp) -> bool {
    added_at.is_some_and(|added_at| own < watermark && record.at <= watermark.min(added_at + NEWS_TRAVELS))
}

#[derive(Debug, PartialEq, Eq)]
pub enum Admission {
    InTime,
    Late,
    /// The cause for a dead letter.
    Refused(String),
}

pub struct InputGate {
    settings: Settings,
    watermark: Timestamp,
    steps: Vec<Timestamp>,
}

impl InputGate {
    pub fn new(settings: Settings, watermark: Timestamp) -> Self {
        Self { settings, watermark, steps: Vec::new() }
    }

    #[inline]
    pub fn watermark(&self) -> Timestamp {
        self.watermark
    }

    #[inline]
    pub fn advance_to(&mut self, target: Timestamp) {
        if target > self.watermark {
            self.watermark = target;
            self.steps.push(target);
        }
    }

    /// Adds the record to `late` unless it goes on to its shard. `passed` is the watermark of the record's own
    /// partition, which makes lateness independent of the other partitions' pace.
    #[inline]
    pub fn admit(&self, record: &Record<'_>, passed: Timestamp, late: &mut Outputs) -> Result<Admission, Damaged> {
        let passed = passed.max(self.watermark);
        let is_late = self.settings.delivery == Delivery::EventTime && record.at <= passed && !record.snapshot;
        if is_late && self.settings.emits_at(passed) {
            let (extras, limit) = (Extras::decode(record.extras)?, self.settings.row_bytes);
            let row = unchanged(LATE, record, &extras);
            if row.size() > limit {
                return Ok(Admission::Refused(format!(
                    "the record is late, and its {} bytes are over the limit of {limit} for a row of `{LATE}` \
                     (`limits.row-size`)",
                    row.size()
                )));
            }
            late.push(row);
        }
        Ok(if is_late { Admission::Late } else { Admission::InTime })
    }

    pub fn refusal_after_the_end(input: &str) -> anyhow::Error {
        anyhow::anyhow!(
            "input `{input}` has new records, but this job has finished and fired all its timers. Start afresh with \
             `mortise reset`, and set `on-end = \"suspend\"` for a job that is to go on with more input"
        )
    }

    /// Every value that the watermark has taken since the last call.
    pub fn take_steps(&mut self) -> Arc<[Timestamp]> {
        self.steps.drain(..).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::InputId;

    fn gate(delivery: Delivery) -> InputGate {
        InputGate::new(Settings { delivery, ..Settings::default() }, Timestamp(10))
    }

    #[test]
    fn the_watermark_never_goes_back() {
        let mut gate = gate(Delivery::Arrival);
        [9, 10, 19, 5, 19].into_iter().for_each(|at| gate.advance_to(Timestamp(at)));
        assert_eq!((gate.watermark(), &*gate.take_steps()), (Timestamp(19), &[Timestamp(19)][..]));
    }

    #[test]
    fn a_backlog_is_what_time_has_passed_until_the_new_partition_has_caught_up() {
        let backlog = |added_at: Option<i64>, at, own| {
            let record = Record::new(InputId(0), Timestamp(at), b"k", None);
            is_backlog(added_at.map(Timestamp), &record, Timestamp(own), Timestamp(100_000))
        };
        assert!(backlog(Some(100_000), 100_000, 99_999) && backlog(Some(0), 60_000, 0));
        assert!(!backlog(None, 5, 0) && !backlog(Some(100_000), 5, 100_000) && !backlog(Some(0), 60_001, 0));
    }

    #[test]
    fn a_record_at_or_before_either_watermark_is_late_under_event_time_delivery() {
        let is_late = |delivery, at, own, snapshot| {
            let record = Record { snapshot, ..Record::new(InputId(0), Timestamp(at), b"k", Some(b"{}")) };
            let mut late = Outputs::default();
            let admitted = gate(delivery).admit(&record, Timestamp(own), &mut late).unwrap() == Admission::InTime;
            assert_eq!(late.len(), usize::from(!admitted));
            !admitted
        };
        let sorted =
            [(10, 0), (11, 0), (15, 15), (16, 15)].map(|(at, own)| is_late(Delivery::EventTime, at, own, false));
        assert_eq!(sorted, [true, false, true, false]);
        assert!(!is_late(Delivery::EventTime, 0, 0, true) && !is_late(Delivery::Arrival, 0, 0, false));
    }
}
