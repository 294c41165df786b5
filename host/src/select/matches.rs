//! `[select]` over the matches of a join.

use super::write::{blank_row, write_row};
use crate::expression::{Context, Outcome, Rows, Side};
use crate::format::typed::RowReader;
use crate::job::{Plan, Select};
use crate::model::InputId;
use crate::shard::{Call, CallError, CallResult, Match, Merge, Merged};

pub struct Selection {
    select: Select,
    /// In the order of `select`'s inputs.
    inputs: Vec<InputId>,
    readers: Vec<RowReader>,
    context: Context,
    gives_pairs: bool,
    row_bytes: usize,
    row: Merged,
}

impl Selection {
    pub fn new(plan: &Plan, select: Select) -> Self {
        Self {
            readers: select.from.iter().map(|input| RowReader::new(input, &plan.limits)).collect(),
            inputs: plan.listed_inputs(),
            context: Context::new(&plan.time_zone, &plan.limits),
            gives_pairs: plan.join.as_ref().is_some_and(|join| join.sides.gives_pairs()),
            row_bytes: plan.limits.row_bytes,
            row: blank_row(&select),
            select,
        }
    }

    /// Says whether the rows match.
    fn shape(&mut self, matched: &Match<'_>) -> Outcome<bool> {
        let (select, context) = (&self.select, &self.context);
        context.begin();
        let mut sides = Vec::with_capacity(matched.rows.len());
        for ((id, reader), input) in self.inputs.iter().zip(&mut self.readers).zip(&select.from) {
            let row = matched.rows[id.index()];
            let local = |at| if input.local_windows { context.local_millis(at) } else { at };
            let shared = matched.window.map(|(start, end)| (local(start), local(end)));
            let side = row.map(|row| reader.side((row.value, row.extras), row.at, context)).transpose()?;
            sides.push(side.map(|side| Side { window: shared.or(side.window), ..side }));
        }
        let (rows, is_pair) = (Rows::new(&sides, context), sides.iter().flatten().nth(1).is_some());
        let own = sides.iter().zip(&select.from).filter(|(side, _)| side.is_some()).map(|(_, input)| &input.filter);
        for condition in own.chain(is_pair.then_some(&select.on)) {
            if !rows.pass(condition.as_ref())? {
                return Ok(false);
            }
        }
        self.row.withheld = is_pair && !self.gives_pairs || !rows.pass(select.filter.as_ref())?;
        if !self.row.withheld {
            write_row(select, &rows, self.row_bytes, &mut self.row)?;
        }
        Ok(true)
    }
}

impl Merge for Selection {
    fn merge(&mut self, _call: &Call<'_>, matched: &Match<'_>) -> CallResult<Option<&Merged>> {
        Ok(self.shape(matched).map_err(CallError::Failed)?.then_some(&self.row))
    }
}
