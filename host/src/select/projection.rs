//! `[select]` over single records: each gives a row, none, or one for each item of `unnest`.
//!
//! The rows of a change stream's record are kept under its id, so that they are withdrawn as they were emitted,
//! whatever the clock, a lookup or a plugin would say by then.

use std::borrow::Cow;

use super::function::ScalarFunction;
use super::write::{blank_row, cause_of, emit_change, write_row};
use crate::expression::{Context, Outcome, Rows, Side, Value};
use crate::format::typed::RowReader;
use crate::job::{Plan, Select};
use crate::model::wire::Damaged;
use crate::model::{Extras, Limits, MAIN, Marks, Record, Row, Subject, Timer};
use crate::shard::{Call, CallError, CallResult, Merge, Merged, Rule};

/// A map from an input's position and a row's, each as four bytes, to the row.
const EMITTED: &str = "emitted";

pub struct Projection {
    select: Select,
    readers: Vec<RowReader>,
    context: Context,
    function: Option<ScalarFunction>,
    /// By input.
    changes: Vec<bool>,
    positions: Vec<Option<usize>>,
    limits: Limits,
}

impl Projection {
    pub fn new(plan: &Plan, select: Select, plugin: Option<Box<dyn Merge>>) -> Self {
        Self {
            readers: select.from.iter().map(|input| RowReader::new(input, &plan.limits)).collect(),
            context: Context::new(&plan.time_zone, &plan.limits),
            function: select
                .function
                .clone()
                .zip(plugin)
                .map(|(signature, plugin)| ScalarFunction::new(signature, plugin)),
            changes: plan.inputs.iter().map(|input| input.format.is_change_stream()).collect(),
            positions: plan.input_positions(),
            limits: plan.limits,
            select,
        }
    }

    fn rows_of(&mut self, call: &Call<'_>, record: &Record<'_>) -> CallResult<Vec<Merged>> {
        let made = record.value.map_or(Ok(Vec::new()), |value| self.evaluate(call, record, value));
        if let Some(error) = self.function.as_ref().and_then(|function| function.host_failure.take()) {
            return Err(CallError::Host(error));
        }
        let made = made.map_err(CallError::Failed)?;
        made.iter().try_for_each(|row| {
            call.check_row(&Row::new(MAIN, row.key.as_deref().unwrap_or(call.key()), &row.value))
        })?;
        Ok(made)
    }

    fn evaluate(&mut self, call: &Call<'_>, record: &Record<'_>, value: &[u8]) -> Outcome<Vec<Merged>> {
        let (select, context, input) = (&self.select, &self.context, self.positions[record.input.index()]);
        let input = input.ok_or("its input has been removed from the job")?;
        context.begin();
        let side = self.readers[input].side((value, record.extras), record.at, context)?;
        let function = self.function.as_ref().map(|function| |arguments| function.call(call, record.at, arguments));
        let plugin = function.as_ref().map(|function| function as _);
        let alone = with_only(input, side, select.from.len());
        let (rows, mut made, mut bytes) = (Rows { plugin, ..Rows::new(&alone, context) }, Vec::new(), 0);
        let mut add = |sides: &[Option<Side<'_>>]| {
            let (rows, mut row) = (Rows { plugin, ..Rows::new(sides, context) }, blank_row(select));
            if rows.pass(select.filter.as_ref())? {
                write_row(select, &rows, self.limits.row_bytes, &mut row)?;
                bytes += row.value.len() + size_of::<Merged>();
                made.push(row);
            }
            match self.limits.call_output_bytes {
                max if bytes > max => {
                    Err(format!("the record makes more than {max} bytes of rows (`limits.call-output`)"))
                }
                _ => Ok(()),
            }
        };
        if !rows.pass(select.from[input].filter.as_ref())? {
            return Ok(Vec::new());
        }
        let mut stands_alone = select.unnest.as_ref().is_none_or(|unnest| unnest.is_outer);
        if let Some(unnest) = &select.unnest {
            for (item, number) in items(&*rows.value(&unnest.items)?).iter().zip(1..) {
                let sides = [Some(Side { element: Some((item, number)), ..side })];
                context.spend(size_of::<Value>())?;
                if (Rows { plugin, ..Rows::new(&sides, context) }).pass(select.on.as_ref())? {
                    stands_alone = false;
                    add(&sides)?;
                }
            }
        }
        if stands_alone {
            add(&alone)?;
        }
        Ok(made)
    }

    /// Tells a row from every other of the stage. `number` is its position, or its place among the appended rows.
    fn identity(&self, call: &Call<'_>, input: usize, number: u64) -> Option<Vec<u8>> {
        let is_key_enough = self.changes.len() == 1 && self.select.unnest.is_none();
        let parts = || [input.to_string(), call.key().escape_ascii().to_string(), number.to_string()];
        (!is_key_enough).then(|| serde_json::Value::from(parts()).to_string().into_bytes())
    }

    fn replace(&self, call: &mut Call<'_>, input: usize, rows: &[Merged]) -> CallResult {
        for position in 0.. {
            let (entry, new) = (entry_key(input, position), rows.get(position).map(|row| &row.value[..]));
            let old = call.map_get(EMITTED, &entry)?.map(<[u8]>::to_vec);
            match new {
                None if old.is_none() => break,
                None => call.map_remove(EMITTED, &entry)?,
                Some(new) if old.as_deref() != Some(new) => call.map_put(EMITTED, &entry, new, None)?,
                Some(_) => {}
            }
            emit_change(call, self.identity(call, input, position as u64).as_deref(), old.as_deref(), new)?;
        }
        Ok(())
    }
}

fn entry_key(input: usize, position: usize) -> Vec<u8> {
    [input as u32, position as u32].map(u32::to_be_bytes).concat()
}

fn with_only(input: usize, side: Side<'_>, inputs: usize) -> Vec<Option<Side<'_>>> {
    (0..inputs).map(|own| (own == input).then_some(side)).collect()
}

/// A map's items are rows of a key and a value.
fn items(whole: &Value) -> Cow<'_, [Value]> {
    match whole {
        Value::List(items) => items.into(),
        Value::Map(entries) => {
            entries.iter().map(|(key, value)| Value::List(vec![Value::Text(key.clone()), value.clone()])).collect()
        }
        _ => Cow::default(),
    }
}

impl Rule for Projection {
    fn on_record(&mut self, call: &mut Call<'_>, record: &Record<'_>) -> CallResult {
        let input = record.input.index();
        if Marks::of(record.extras).has(Marks::TRUNCATION)
            && !Extras::decode(record.extras)?.facts.truncation.ok_or(Damaged)?.covers_row(call.key())
        {
            return Ok(());
        }
        call.set_row_time(Some(record.at));
        let rows = self.rows_of(call, record);
        if self.changes[input] {
            // The row's earlier version is gone, whatever is wrong with the new one.
            let rows = cause_of(rows)?;
            self.replace(call, input, rows.as_deref().unwrap_or_default())?;
            return Ok(rows.map_or_else(|cause| call.fail_part(&cause, Subject::record(record)), |_| Ok(()))?);
        }
        for row in rows? {
            let number = self.changes.contains(&true).then(|| call.next_sequence());
            let identity = row.key.or_else(|| self.identity(call, input, number?));
            emit_change(call, identity.as_deref(), None, Some(&row.value))?;
        }
        Ok(())
    }

    fn on_timer(&mut self, _: &mut Call<'_>, _: &Timer) -> CallResult {
        Ok(())
    }

    fn retract(&mut self, call: &mut Call<'_>) -> CallResult {
        (0..self.changes.len()).try_for_each(|input| self.replace(call, input, &[]))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn format_2_is_pinned() {
        assert_eq!((super::EMITTED, super::entry_key(1, 258)), ("emitted", vec![0, 0, 0, 1, 0, 0, 1, 2]));
    }
}
