//! Combines the partitions' watermarks into the one that an input gate moves to.

use serde::{Deserialize, Serialize};

use super::Tournament;
use crate::job::Input;
use crate::model::{Millis, PartitionId, Timestamp};

/// A record is stamped a moment before it can be read, so time that follows the clock trails it.
const CLOCK_MARGIN: Millis = Millis(1000);

/// An input's options that concern time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TimeRules {
    pub out_of_order: Millis,
    pub idle_after: Option<Millis>,
    pub required: bool,
    /// Its partitions are read first, and neither hold the watermark nor move it.
    pub has_no_watermark: bool,
}

impl TimeRules {
    pub fn of(input: &Input) -> Self {
        Self {
            out_of_order: input.out_of_order,
            idle_after: input.idle_after,
            required: input.required,
            has_no_watermark: !input.has_watermark,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Activity {
    /// It has unread records, or may have.
    Flowing,
    /// A transaction is open, or the broker is away.
    Blocked,
    /// Caught up, but not yet for `idle-after`.
    Quiet,
    Idle,
    /// Ended under `on-end = "flush"`.
    Flushed,
}

#[derive(Clone, Copy, Debug)]
pub struct PartitionClock {
    pub id: PartitionId,
    pub rules: TimeRules,
    pub largest: Timestamp,
    pub activity: Activity,
    pub quiet_since: Timestamp,
}

impl PartitionClock {
    pub fn new(id: PartitionId, rules: TimeRules, largest: Timestamp) -> Self {
        Self { id, rules, largest, activity: Activity::Flowing, quiet_since: Timestamp::MIN }
    }

    /// The largest timestamp − `out-of-order` − 1 ms.
    #[inline]
    pub fn watermark(&self) -> Timestamp {
        if self.rules.has_no_watermark { Timestamp::MIN } else { self.largest - self.rules.out_of_order - Millis::ONE }
    }

    /// Only time spent caught up counts towards idleness.
    pub fn caught_up(&mut self, now: Timestamp) {
        if !matches!(self.activity, Activity::Quiet | Activity::Idle) {
            (self.activity, self.quiet_since) = (Activity::Quiet, now);
        }
        if self.rules.idle_after.is_some_and(|span| now.since(self.quiet_since) >= span) {
            self.activity = Activity::Idle;
        }
    }

    #[inline]
    fn active_watermark(&self) -> Option<Timestamp> {
        self.is_active().then(|| self.watermark())
    }

    #[inline]
    fn is_active(&self) -> bool {
        !matches!(self.activity, Activity::Idle | Activity::Flushed) && !self.rules.has_no_watermark
    }
}

pub struct Valve {
    /// In the order of their ids.
    clocks: Vec<PartitionClock>,
    /// Among the active ones.
    lowest: Tournament,
    /// The lowest of those that stand for an idle `required` input.
    standing_in: Option<usize>,
    idle: usize,
    advance_when_idle: bool,
}

impl Valve {
    pub fn new(advance_when_idle: bool) -> Self {
        Self { clocks: Vec::new(), lowest: Tournament::default(), standing_in: None, idle: 0, advance_when_idle }
    }

    #[inline]
    pub fn clocks(&self) -> &[PartitionClock] {
        &self.clocks
    }

    pub fn has_idle(&self) -> bool {
        self.idle > 0
    }

    /// Gives the new partition's index.
    pub fn add(&mut self, clock: PartitionClock) -> usize {
        let index = self.clocks.partition_point(|other| other.id < clock.id);
        self.clocks.insert(index, clock);
        self.idle += usize::from(clock.activity == Activity::Idle);
        self.lowest = Tournament::of(self.clocks.iter().map(PartitionClock::active_watermark));
        self.standing_in = self.find_standing_in();
        index
    }

    #[inline]
    pub fn update(&mut self, index: usize, change: impl FnOnce(&mut PartitionClock)) {
        let (old, new) = (self.clocks[index], &mut self.clocks[index]);
        change(new);
        self.lowest.set(index, new.active_watermark());
        let [was_idle, is_idle] = [old.activity, new.activity].map(|activity| activity == Activity::Idle);
        self.idle = self.idle + usize::from(is_idle) - usize::from(was_idle);
        let has_moved =
            was_idle != is_idle || old.is_active() != new.is_active() || is_idle && old.largest != new.largest;
        if new.rules.required && has_moved {
            self.standing_in = self.find_standing_in();
        }
    }

    /// Where the partitions, as they stand, would put the watermark.
    #[inline]
    pub fn target(&self, now: Timestamp) -> Timestamp {
        self.holder().map_or_else(|| self.unheld(now), PartitionClock::watermark)
    }

    /// The partition past whose watermark the job's cannot go: the lowest that is active or that
    /// stands for an idle `required` input.
    #[inline]
    pub fn holder(&self) -> Option<&PartitionClock> {
        self.lowest
            .lowest()
            .into_iter()
            .chain(self.standing_in)
            .map(|index| &self.clocks[index])
            .min_by_key(|clock| clock.watermark())
    }

    fn find_standing_in(&self) -> Option<usize> {
        let inputs = self.clocks.chunk_by(|a, b| a.id.input == b.id.input);
        let silent = inputs.filter(|input| input[0].rules.required && !input.iter().any(PartitionClock::is_active));
        let standing_in = silent.filter_map(|input| {
            input.iter().filter(|clock| clock.activity == Activity::Idle).max_by_key(|clock| clock.watermark())
        });
        let lowest = standing_in.min_by_key(|clock| clock.watermark())?;
        Some(self.clocks.partition_point(|clock| clock.id < lowest.id))
    }

    /// Where time goes when every partition is idle or flushed.
    fn unheld(&self, now: Timestamp) -> Timestamp {
        let Some(largest) = self.clocks.iter().map(PartitionClock::watermark).max() else { return Timestamp::MIN };
        let idle = self.clocks.iter().filter(|clock| clock.activity == Activity::Idle);
        match idle.map(|clock| clock.rules.out_of_order).max() {
            None if self.clocks.iter().all(|clock| clock.activity == Activity::Flushed) => Timestamp::MAX,
            Some(disorder) if self.advance_when_idle => largest.max(now - disorder - CLOCK_MARGIN),
            _ => largest,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::InputId;

    const NOW: Timestamp = Timestamp(1_000_000);
    const IDLES: TimeRules =
        TimeRules { out_of_order: Millis(0), idle_after: Some(Millis(100)), required: false, has_no_watermark: false };
    const REQUIRED: TimeRules = TimeRules { required: true, ..IDLES };
    use Activity::{Blocked, Flowing, Flushed, Idle, Quiet};

    /// Each partition is its input, rules, largest timestamp and activity.
    fn valve(advance_when_idle: bool, partitions: &[(u16, TimeRules, i64, Activity)]) -> Valve {
        let mut valve = Valve::new(advance_when_idle);
        for (number, (input, rules, largest, activity)) in (0..).zip(partitions) {
            let id = PartitionId { input: InputId(*input), number };
            valve.add(PartitionClock { activity: *activity, ..PartitionClock::new(id, *rules, Timestamp(*largest)) });
        }
        valve
    }

    fn watermark(partitions: &[(u16, TimeRules, i64, Activity)]) -> i64 {
        valve(false, partitions).target(NOW).0
    }

    #[test]
    fn a_partition_trails_its_largest_timestamp_by_the_disorder_and_a_millisecond() {
        let rules = TimeRules { out_of_order: Millis(5), ..IDLES };
        assert_eq!(watermark(&[(0, rules, 20, Flowing)]), 14);
        assert_eq!(watermark(&[(0, rules, i64::MIN + 2, Flowing)]), i64::MIN);
    }

    #[test]
    fn the_lowest_partition_that_is_not_idle_decides() {
        for holding in [Flowing, Blocked, Quiet] {
            assert_eq!(watermark(&[(0, IDLES, 5, Idle), (0, IDLES, 10, holding), (1, IDLES, 20, Flowing)]), 9);
        }
    }

    #[test]
    fn the_highest_decides_once_all_are_idle() {
        assert_eq!(watermark(&[(0, IDLES, 5, Idle), (1, IDLES, 20, Idle)]), 19);
    }

    #[test]
    fn a_required_input_holds_time_only_when_all_its_partitions_are_idle() {
        assert_eq!(watermark(&[(0, IDLES, 50, Flowing), (1, REQUIRED, 5, Idle), (1, REQUIRED, 8, Idle)]), 7);
        assert_eq!(watermark(&[(0, IDLES, 50, Flowing), (1, REQUIRED, 5, Idle), (1, REQUIRED, 30, Flowing)]), 29);
    }

    #[test]
    fn time_follows_the_clock_only_while_all_are_idle_and_none_is_required() {
        let with = |rules, activity| valve(true, &[(0, IDLES, 5, Idle), (1, rules, 20, activity)]).target(NOW);
        assert_eq!(with(IDLES, Idle), NOW - CLOCK_MARGIN);
        assert_eq!(with(IDLES, Blocked), Timestamp(19));
        assert_eq!(with(REQUIRED, Idle), Timestamp(19));
    }

    #[test]
    fn time_ends_with_the_last_input_and_not_before() {
        assert_eq!(watermark(&[(0, IDLES, 5, Flushed), (1, IDLES, 20, Idle)]), 19);
        assert_eq!(watermark(&[(0, IDLES, 5, Flushed), (1, REQUIRED, 20, Flushed)]), i64::MAX);
    }

    #[test]
    fn idleness_begins_exactly_idle_after_catching_up() {
        let mut clock = valve(false, &[(0, IDLES, 5, Flowing)]).clocks[0];
        let mut at = |millis, before: Option<Activity>| {
            clock.activity = before.unwrap_or(clock.activity);
            clock.caught_up(Timestamp(millis));
            clock.activity
        };
        assert_eq!([at(0, None), at(99, None), at(100, None)], [Quiet, Quiet, Idle]);
        assert_eq!([at(500, Some(Blocked)), at(600, None)], [Quiet, Idle]);
    }
}
