//! The plugin's own metrics, which the host serves beside the job's. [`Setup`](crate::Setup) declares them.
//!
//! Any hook may use them, with its [`Context`](crate::Context) or [`Match`](crate::Match) as the call. A value
//! counts once its call is committed. One that is not finite fails the call.

use crate::Call;

/// A sum over all keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Counter(pub(crate) u32);

impl Counter {
    /// Adds to the sum. A negative amount fails the call.
    pub fn add(self, call: &Call, amount: impl Into<f64>) {
        call.host().observe(self.0, amount.into());
    }
}

/// The value that was set last, under whichever key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gauge(pub(crate) u32);

impl Gauge {
    /// Replaces the value.
    pub fn set(self, call: &Call, value: impl Into<f64>) {
        call.host().observe(self.0, value.into());
    }
}

/// How many values were at or below each of its bounds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Histogram(pub(crate) u32);

impl Histogram {
    /// Counts one value.
    pub fn observe(self, call: &Call, value: impl Into<f64>) {
        call.host().observe(self.0, value.into());
    }
}
