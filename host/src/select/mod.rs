//! `[select]` as a join's [`Merge`]: typed columns and conditions, with no plugin.

mod admit;
mod evaluate;
mod keying;
mod read;
mod write;

use evaluate::{Rows, Side};
pub use keying::Keying;
use read::RowReader;

use crate::expression::Expr;
use crate::job::{Plan, Select};
use crate::model::MAIN;
use crate::shard::{Call, CallError, CallResult, Match, Merge, Merged};

/// The merge of a job that has a `[select]`.
pub fn merge(plan: &Plan) -> Option<Box<dyn Merge>> {
    let select = plan.select.clone()?;
    let row = Merged { output: MAIN.to_owned(), key: (!select.key.is_empty()).then(Vec::new), ..Merged::default() };
    Some(Box::new(Selection {
        readers: select.from.iter().map(|input| RowReader::new(input, &plan.limits)).collect(),
        writer: write::Writer::new(&select, plan.limits.row_bytes),
        select,
        row,
    }))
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
