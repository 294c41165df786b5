//! `[select]` as a join's [`Merge`]: typed columns and conditions, with no plugin.

mod evaluate;
mod read;
mod write;

use evaluate::{Rows, Side};
use read::RowReader;

use crate::expression::Expr;
use crate::job::{Plan, Select};
use crate::model::{MAIN, Record, Timer};
use crate::shard::{Call, CallError, CallResult, Match, Merge, Merged, Rule};

/// The merge of a job that has a `[select]`.
pub fn merge(plan: &Plan) -> Option<Box<dyn Merge>> {
    let select = plan.select.clone()?;
    let row = Merged { output: MAIN.to_owned(), key: (!select.key.is_empty()).then(Vec::new), ..Merged::default() };
    Some(Box::new(Selection {
        readers: readers(plan, &select),
        writer: write::Writer::new(&select, plan.limits.row_bytes),
        select,
        row,
    }))
}

/// Makes a join turn away records that do not fit their `[select]` types. Found only at a match, such
/// a record would spoil every match of its key.
pub fn with_type_checks(plan: &Plan, join: Box<dyn Rule>) -> Box<dyn Rule> {
    match &plan.select {
        Some(select) => Box::new(TypeChecked { readers: readers(plan, select), join }),
        None => join,
    }
}

fn readers(plan: &Plan, select: &Select) -> Vec<RowReader> {
    select.from.iter().map(|input| RowReader::new(input, &plan.limits)).collect()
}

struct Selection {
    select: Select,
    readers: Vec<RowReader>,
    writer: write::Writer,
    row: Merged,
}

impl Merge for Selection {
    fn merge(&mut self, _call: &Call<'_>, matched: &Match<'_>) -> CallResult<Option<&Merged>> {
        let select = &self.select;
        let mut sides = Vec::with_capacity(matched.rows.len());
        for ((row, reader), input) in matched.rows.iter().zip(&mut self.readers).zip(&select.from) {
            sides.push(match row {
                Some(row) => {
                    Some(Side::new(reader.read(row.value).map_err(CallError::Failed)?, row.at, matched.window, input))
                }
                None => None,
            });
        }
        let rows = Rows(&sides);
        let passes = |condition: &Option<Expr>| condition.as_ref().is_none_or(|condition| rows.holds(condition));
        let is_pair = sides.iter().flatten().nth(1).is_some();
        let admitted = sides.iter().zip(&select.from).all(|(side, input)| side.is_none() || passes(&input.filter));
        if !admitted || (is_pair && !passes(&select.on)) {
            return Ok(None);
        }
        self.row.withheld = !passes(&select.filter);
        if !self.row.withheld {
            self.writer.object(select, 0..select.columns.len(), &rows, &mut self.row.value);
            if let Some(key) = &mut self.row.key {
                self.writer.object(select, select.key.iter().copied(), &rows, key);
            }
        }
        Ok(Some(&self.row))
    }
}

struct TypeChecked {
    readers: Vec<RowReader>,
    join: Box<dyn Rule>,
}

impl Rule for TypeChecked {
    fn on_record(&mut self, call: &mut Call<'_>, record: &Record<'_>) -> CallResult {
        if let Some(value) = record.value {
            self.readers[record.input.index()].read(value).map_err(CallError::Failed)?;
        }
        self.join.on_record(call, record)
    }

    fn on_timer(&mut self, call: &mut Call<'_>, timer: &Timer) -> CallResult {
        self.join.on_timer(call, timer)
    }

    fn on_continue(&mut self, call: &mut Call<'_>) -> CallResult {
        self.join.on_continue(call)
    }
}
