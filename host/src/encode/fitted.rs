//! Fails the call that makes a row which its output cannot take, while the call can still be undone.

use super::{RowEncoders, encoders};
use crate::job::Plan;
use crate::model::{Payload, Record, Timer};
use crate::shard::{Call, CallError, CallResult, Match, Merge, Merged, Rule};

pub struct Fitted<T: ?Sized> {
    inner: Box<T>,
    encoders: Result<RowEncoders, String>,
}

impl<T: ?Sized> Fitted<T> {
    fn new(inner: Box<T>, stage: &Plan) -> Box<Self> {
        Box::new(Self { inner, encoders: encoders(stage).map_err(|error| format!("{error:#}")) })
    }
}

fn check(encoders: &Result<RowEncoders, String>, output: &str, row: &[u8]) -> CallResult {
    let encoder = encoders.as_ref().map_err(|cause| CallError::Failed(cause.clone()))?.get(output);
    encoder.map_or(Ok(()), |encoder| encoder.value(row).map(drop).map_err(CallError::Failed))
}

impl Fitted<dyn Merge> {
    pub fn merge(inner: Box<dyn Merge>, stage: &Plan) -> Box<dyn Merge> {
        if stage.output_formats.is_empty() { inner } else { Self::new(inner, stage) }
    }
}

impl Merge for Fitted<dyn Merge> {
    fn merge(&mut self, call: &Call<'_>, matched: &Match<'_>) -> CallResult<Option<&Merged>> {
        let row = self.inner.merge(call, matched)?;
        row.filter(|row| !row.withheld).map_or(Ok(()), |row| check(&self.encoders, &row.output, &row.value))?;
        Ok(row)
    }
}

impl Fitted<dyn Rule> {
    pub fn rule(inner: Box<dyn Rule>, stage: &Plan) -> Box<dyn Rule> {
        if stage.output_formats.is_empty() { inner } else { Self::new(inner, stage) }
    }

    fn check_rows(&self, call: &Call<'_>) -> CallResult {
        call.rows().try_for_each(|row| match row.payload {
            Payload::Value(value) => check(&self.encoders, row.output, value),
            Payload::Retraction(_) => Ok(()),
        })
    }
}

impl Rule for Fitted<dyn Rule> {
    fn on_record(&mut self, call: &mut Call<'_>, record: &Record<'_>) -> CallResult {
        self.inner.on_record(call, record)?;
        self.check_rows(call)
    }

    fn on_timer(&mut self, call: &mut Call<'_>, timer: &Timer) -> CallResult {
        self.inner.on_timer(call, timer)?;
        self.check_rows(call)
    }

    fn on_continue(&mut self, call: &mut Call<'_>) -> CallResult {
        self.inner.on_continue(call)?;
        self.check_rows(call)
    }

    fn state_version(&self) -> u32 {
        self.inner.state_version()
    }

    fn migrate(&mut self, call: &mut Call<'_>, stored: u32) -> CallResult {
        self.inner.migrate(call, stored)?;
        self.check_rows(call)
    }

    fn revisit(&mut self, call: &mut Call<'_>) -> CallResult {
        self.inner.revisit(call)?;
        self.check_rows(call)
    }

    fn retract(&mut self, call: &mut Call<'_>) -> CallResult {
        self.inner.retract(call)
    }
}
