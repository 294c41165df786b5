//! Points and spans of time. All arithmetic saturates, so extreme input cannot wrap around.

use std::fmt;
use std::ops::{Add, Sub};
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Milliseconds since 1970-01-01T00:00:00Z.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Timestamp(pub i64);

impl Timestamp {
    /// The watermark before any record.
    pub const MIN: Self = Self(i64::MIN);
    /// The watermark once every input has ended.
    pub const MAX: Self = Self(i64::MAX);

    /// Reads the system clock. Shards never call this: to them time is an argument.
    pub fn now() -> Self {
        Self(jiff::Timestamp::now().as_millisecond())
    }

    pub fn since(self, earlier: Self) -> Millis {
        Millis(self.0.saturating_sub(earlier.0))
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (*self, jiff::Timestamp::from_millisecond(self.0)) {
            (Self::MIN, _) => f.write_str("the start of time"),
            (Self::MAX, _) => f.write_str("the end of time"),
            (_, Ok(time)) => time.fmt(f),
            (_, Err(_)) => write!(f, "{} ms", self.0),
        }
    }
}

/// A span of time, possibly negative.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Millis(pub i64);

impl Millis {
    pub const ZERO: Self = Self(0);
    pub const ONE: Self = Self(1);

    /// A negative span counts as none.
    pub fn to_duration(self) -> Duration {
        Duration::from_millis(self.0.try_into().unwrap_or(0))
    }
}

/// Writes the span as a job file would, in the largest unit that divides it.
impl fmt::Display for Millis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = [(86_400_000, "d"), (3_600_000, "h"), (60_000, "m"), (1000, "s")];
        match units.iter().find(|(size, _)| self.0 != 0 && self.0 % size == 0) {
            Some((size, unit)) => write!(f, "{}{unit}", self.0 / size),
            None => write!(f, "{}ms", self.0),
        }
    }
}

impl Add<Millis> for Timestamp {
    type Output = Self;

    fn add(self, span: Millis) -> Self {
        Self(self.0.saturating_add(span.0))
    }
}

impl Sub<Millis> for Timestamp {
    type Output = Self;

    fn sub(self, span: Millis) -> Self {
        Self(self.0.saturating_sub(span.0))
    }
}

/// Which clock a timer or a time-to-live follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum TimeDomain {
    EventTime,
    ProcessingTime,
}

impl TimeDomain {
    pub const BOTH: [Self; 2] = [Self::EventTime, Self::ProcessingTime];
}

impl fmt::Display for TimeDomain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::EventTime => "event-time",
            Self::ProcessingTime => "processing-time",
        })
    }
}

/// One of a key's timers.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Timer {
    pub domain: TimeDomain,
    pub at: Timestamp,
    pub name: Option<String>,
}
