//! What expressions are evaluated within: a time zone, and limits on time and memory.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use jiff::SignedDuration;
use jiff::civil::DateTime;
use jiff::tz::{Offset, TimeZone};

use super::functions::Patterns;
use super::{EPOCH, Outcome, Value};
use crate::model::{Limits, Millis, Timestamp};

/// The clock is read after so many steps, so an ordinary row never reads it. A step is about one byte.
const STEPS_BETWEEN_CHECKS: usize = 1 << 16;

pub struct Context {
    pub zone: TimeZone,
    pub(super) patterns: RefCell<Patterns>,
    pub(super) call_time: Duration,
    max_value_bytes: usize,
    max_held_bytes: usize,
    steps: Cell<usize>,
    held_bytes: Cell<usize>,
    started: Cell<Option<Instant>>,
}

impl Context {
    pub fn new(zone: &TimeZone, limits: &Limits) -> Self {
        let (patterns, steps, held_bytes, started) = Default::default();
        Self {
            zone: zone.clone(),
            call_time: limits.call_time,
            max_value_bytes: limits.value_bytes.max(limits.record_bytes),
            max_held_bytes: limits.guest_memory_bytes,
            patterns,
            steps,
            held_bytes,
            started,
        }
    }

    /// Starts the limits afresh, for the next record or match.
    #[inline]
    pub fn begin(&self) {
        self.steps.set(0);
        self.held_bytes.set(0);
        self.started.set(None);
    }

    /// Call it before the work.
    #[inline]
    pub fn spend(&self, steps: usize) -> Outcome<()> {
        self.steps.set(self.steps.get().saturating_add(steps));
        if self.steps.get() < STEPS_BETWEEN_CHECKS { Ok(()) } else { self.check_time() }
    }

    #[cold]
    fn check_time(&self) -> Outcome<()> {
        let started = self.started.get().unwrap_or_else(Instant::now);
        self.started.set(Some(started));
        self.steps.set(0);
        if started.elapsed() > self.call_time { Err(self.out_of_time()) } else { Ok(()) }
    }

    pub(super) fn out_of_time(&self) -> String {
        format!("the expressions need more than {} (`limits.call-time`)", Millis(self.call_time.as_millis() as i64))
    }

    /// Counts a value that has been made.
    #[inline]
    pub fn hold(&self, value: &Value) -> Outcome<()> {
        let bytes = value.size();
        self.held_bytes.set(self.held_bytes.get() + bytes);
        self.check_memory(self.held_bytes.get())?;
        self.spend(bytes + 1)
    }

    /// Counts a function's arguments. They may be one large column many times over, which it then copies.
    #[inline]
    pub(super) fn take(&self, bytes: usize) -> Outcome<()> {
        self.check_memory(bytes)?;
        self.spend(bytes)
    }

    #[inline]
    fn check_memory(&self, bytes: usize) -> Outcome<()> {
        if bytes > self.max_held_bytes {
            return Err(format!(
                "the expressions make more than {} bytes of values (`limits.guest-memory`)",
                self.max_held_bytes
            ));
        }
        Ok(())
    }

    /// Refuses text of this length before it is made.
    pub(super) fn allow(&self, bytes: usize) -> Outcome<()> {
        if bytes > self.max_value_bytes {
            return Err(format!("a result would be longer than {} bytes (`limits.value-size`)", self.max_value_bytes));
        }
        Ok(())
    }

    pub(super) fn to_local(&self, utc: DateTime) -> DateTime {
        to_local(utc, &self.zone)
    }

    /// The local time, counted as if it were UTC.
    pub fn local_millis(&self, at: Timestamp) -> Timestamp {
        let offset =
            jiff::Timestamp::from_millisecond(at.0).map_or(Offset::UTC, |instant| self.zone.to_offset(instant));
        at + Millis(i64::from(offset.seconds()) * 1000)
    }

    /// Undoes [`Self::local_millis`]. A time that comes twice is the second.
    pub fn last_instant_of(&self, local: Timestamp) -> Timestamp {
        let Value::Moment(moment) = Value::after(EPOCH, local.0) else { return local };
        self.zone.to_ambiguous_timestamp(moment).later().map_or(local, |instant| Timestamp(instant.as_millisecond()))
    }
}

pub(super) fn to_local(utc: DateTime, zone: &TimeZone) -> DateTime {
    Offset::UTC.to_timestamp(utc).map_or(utc, |instant| zone.to_datetime(instant))
}

/// A time that comes twice is the first, and one that the clocks skip is moved on, as in Java.
pub(super) fn to_utc(local: DateTime, zone: &TimeZone) -> DateTime {
    zone.to_timestamp(local).map_or(local, |instant| Offset::UTC.to_datetime(instant))
}

/// An IANA name, or an offset such as `GMT+08:00`.
pub fn time_zone(name: &str) -> Option<TimeZone> {
    let offset = name.strip_prefix("GMT").or(name.strip_prefix("UTC")).unwrap_or(name);
    let Some(digits) = offset.strip_prefix(['+', '-']) else { return TimeZone::get(name).ok() };
    let (hours, minutes) =
        digits.split_once(':').or(digits.split_at_checked(2).filter(|_| digits.len() == 4)).unwrap_or((digits, "0"));
    let minutes = i64::from(hours.parse::<u8>().ok()?) * 60 + i64::from(minutes.parse::<u8>().ok()?);
    let signed = SignedDuration::from_mins(if offset.starts_with('-') { -minutes } else { minutes });
    Offset::try_from(signed).ok().map(TimeZone::fixed)
}
