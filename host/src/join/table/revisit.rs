//! Goes through all of a key's stored combinations: to merge them again, or to withdraw them.

use super::TableJoin;
use super::combination::{Combination, Part};
use crate::join::layout::{self, NextRow, name};
use crate::join::page::Budget;
use crate::shard::{Call, CallResult};

impl TableJoin {
    /// Every combination has a row of the first input, except for the second one's outer rows.
    fn leads(&self, input: usize) -> bool {
        input == 0 || self.tables.get(input).is_some_and(|table| table.outer)
    }

    /// Treats each leading row from `next` on as if it had come again.
    pub(super) fn merge_again(&mut self, call: &mut Call<'_>, mut next: NextRow, budget: &mut Budget) -> CallResult {
        while self.leads(next.input) {
            let Some(position) = self.tables[next.input].prepare_stored(call, &next.position, &mut self.change)? else {
                next = NextRow { input: next.input + 1, position: Vec::new() };
                continue;
            };
            next.position = position;
            budget.spend(0);
            if !self.work_within(call, budget)? || budget.is_spent() {
                let mut encoded = Vec::new();
                layout::encode(&next, &mut encoded);
                call.put(name::REVISIT, &encoded, None)?;
                return Ok(call.continue_later()?);
            }
        }
        Ok(())
    }

    pub(super) fn resume_revisit(&mut self, call: &mut Call<'_>, budget: &mut Budget) -> CallResult {
        let Some(next) = call.get(name::REVISIT)?.map(layout::decode).transpose()? else { return Ok(()) };
        call.remove(name::REVISIT)?;
        self.merge_again(call, next, budget)
    }

    /// Emits retractions alone: deleting row after row would show outer rows in between.
    pub(super) fn withdraw_all(&mut self, call: &mut Call<'_>) -> CallResult {
        for input in Vec::from_iter((0..2).filter(|input| self.leads(*input))) {
            let (Self { tables, combinations, emitter, change, .. }, mut position) = (&mut *self, Vec::new());
            while let Some(next) = tables[input].prepare_stored(call, &position, change)? {
                let own = Part::changed(change, &change.old)?;
                let mut more = input == 0 && combinations.start(call, tables, input, &[])?;
                while more {
                    emitter.withdraw_match(call, &combinations.combination(tables)?.with(input, own))?;
                    more = combinations.advance(call, tables)?;
                }
                emitter.withdraw(call, &Combination::empty(tables.len()).with(input, own))?;
                position = next;
            }
        }
        Ok(())
    }
}
