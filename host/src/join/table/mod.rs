//! The `regular` and `latest` joins. Each input is a table of rows under the key, and a change to one
//! row goes through the combinations that contain it.
//!
//! A row of an outer side counts its matches, and has its outer row while there are none.

mod combination;
mod combinations;
mod emitted;
mod emitter;
mod expiry;
mod migration;
mod output_key;
mod revisit;
mod rows;

use super::function::JoinFunction;
use super::layout::{Change, NextRow, StoredRow, name};
use super::page::{self, Budget};
use crate::job::{JoinType, Plan};
use crate::model::wire::Damaged;
use crate::model::{Extras, Marks, Millis, Record, Timer};
use crate::shard::{Call, CallResult, Rule};
use combination::{Combination, Part};
use combinations::Combinations;
use emitter::{ChangeEmitter, Step};
use rows::InputTable;

pub struct TableJoin {
    tables: Vec<InputTable>,
    /// The time-to-live of a whole key.
    key_ttl: Option<Millis>,
    /// A `ttl` is that of each row.
    expires_rows: bool,
    /// A left row stands alone while it has matches, and not while it has none.
    is_semi: bool,
    combinations: Combinations,
    emitter: ChangeEmitter,
    change: Change,
    /// Of each state version, the last of which is written.
    ttls: Vec<Option<Millis>>,
}

impl TableJoin {
    pub fn regular(plan: &Plan, ttl: Option<Millis>, outer: [bool; 2], function: JoinFunction) -> Self {
        let table = |index| {
            let mut table = InputTable::new(plan, index);
            let input = &plan.inputs[index];
            table.appends = !input.format.is_change_stream() && input.id.is_none();
            (table.outer, table.ttl, table.in_output_key) = (outer[index], ttl, true);
            table
        };
        Self { expires_rows: true, ..Self::new(plan, (0..2).map(table).collect(), None, function) }
    }

    pub fn latest(plan: &Plan, ttl: Option<Millis>, left: bool, mut function: JoinFunction) -> Self {
        let table = |index| {
            let mut table = InputTable::new(plan, index);
            (table.outer, table.optional) =
                (left && index == 0, left && index > 0 || table.is_added || table.is_removed);
            table
        };
        let added = plan.inputs_by_id().filter(|(_, input)| !left && input.added_at.is_some() && !input.is_removed());
        function.required = added.map(|(id, _)| id.index()).collect();
        Self::new(plan, (0..plan.inputs.len()).map(table).collect(), ttl, function)
    }

    fn new(plan: &Plan, tables: Vec<InputTable>, key_ttl: Option<Millis>, function: JoinFunction) -> Self {
        let (combinations, emitter) = (Combinations::new(tables.len()), ChangeEmitter::new(plan, &tables, function));
        let is_semi = plan.join.as_ref().is_some_and(|join| join.sides == JoinType::Semi);
        let ttls = (1..=plan.native_state_version()).map(|version| plan.ttl_of_version(version)).collect();
        Self { tables, key_ttl, expires_rows: false, is_semi, combinations, emitter, change: Change::default(), ttls }
    }

    /// Deletes the next row that the truncation covers, and asks to be called again.
    fn truncate(&mut self, call: &mut Call<'_>, record: &Record<'_>) -> CallResult {
        let truncation = Extras::decode(record.extras)?.facts.truncation.ok_or(Damaged)?;
        let Some((position, id)) = self.tables[record.input.index()].first_from(call, record.id)? else {
            return Ok(());
        };
        call.resume_truncation_at([&position[..], &[0]].concat());
        let delete = Record { id: &id, extras: &[], ..*record };
        if truncation.covers_row(&id) && self.tables[record.input.index()].prepare(call, &delete, &mut self.change)? {
            return self.work(call);
        }
        Ok(())
    }

    fn work(&mut self, call: &mut Call<'_>) -> CallResult {
        self.work_within(call, &mut Budget::default()).map(drop)
    }

    /// Says whether the change is done. Otherwise it has been put off.
    fn work_within(&mut self, call: &mut Call<'_>, budget: &mut Budget) -> CallResult<bool> {
        let mut more = self.combinations.start(call, &self.tables, self.change.input, &self.change.positions)?;
        while more {
            if budget.is_spent() {
                self.change.positions = self.combinations.positions();
                return Ok(page::put_off(call, &self.change).map(|()| false)?);
            }
            self.offer(call, budget)?;
            if self.combinations.ends_partner() {
                self.settle_partner(call, budget)?;
            }
            more = self.combinations.advance(call, &self.tables)?;
        }
        self.settle_changed(call, budget).map(|()| true)
    }

    /// Brings the outputs up to date for the current combination.
    fn offer(&mut self, call: &mut Call<'_>, budget: &mut Budget) -> CallResult {
        let Self { tables, change, combinations, emitter, .. } = self;
        let (changed, partner) = (change.input, combinations.partner());
        let others = combinations.combination(tables)?;
        let partner_matches = change.partner_matches.unwrap_or(others.matches_of(partner));
        // An optional input without rows takes part all the same, as an empty slot.
        let may_be_empty = tables[changed].optional && change.alone;
        let [before, after] = [&change.old, &change.new].map(|row| Part::changed(change, row));
        let [before, after] = [before?, after?].map(|part| {
            (part.is_some() || may_be_empty).then(|| others.with(changed, part)).filter(Combination::is_match)
        });
        let mut counts = [(changed, change.matches), (partner, partner_matches)];
        let deletes = change.new.is_empty();
        emitter.step(call, budget, Step { before, after, deletes }, &mut counts)?;
        (change.matches, change.partner_matches) = (counts[0].1, Some(counts[1].1));
        Ok(())
    }

    /// Stores the count of a partner whose combinations have all been offered.
    fn settle_partner(&mut self, call: &mut Call<'_>, budget: &mut Budget) -> CallResult {
        let partner = self.combinations.partner();
        let Some(mut matches) = self.change.partner_matches.take().filter(|_| self.tables[partner].outer) else {
            return Ok(());
        };
        // A count that cannot fall need not rise past 1, which spares rewriting the row.
        if self.tables[self.change.input].appends {
            matches = matches.min(1);
        }
        let others = self.combinations.combination(&self.tables)?;
        if let Some((key, row)) = self.combinations.entry(partner).filter(|_| matches != others.matches_of(partner)) {
            self.tables[partner].put(call, key, StoredRow { matches, ..StoredRow::decode(row)? })?;
            match (self.is_semi, others.matches_of(partner), matches) {
                (false, _, 0) | (true, 0, _) => self.emitter.offer_outer(call, budget, &others.only(partner))?,
                (true, _, 0) => self.emitter.withdraw(call, &others.only(partner))?,
                _ => {}
            }
        }
        Ok(())
    }

    fn settle_changed(&mut self, call: &mut Call<'_>, budget: &mut Budget) -> CallResult {
        let (change, nothing) = (&self.change, Combination::empty(self.tables.len()));
        let table = &mut self.tables[change.input];
        if table.outer {
            match Part::changed(change, &change.new)? {
                Some(new) if (change.matches > 0) == self.is_semi => {
                    self.emitter.offer_outer(call, budget, &nothing.with(change.input, Some(new)))?
                }
                Some(_) if !self.is_semi || change.old.is_empty() => {}
                _ => {
                    let old = nothing.with(change.input, Part::changed(change, &change.old)?);
                    self.emitter.withdraw(call, &old)?;
                }
            }
        }
        Ok(table.finish(call, change)?)
    }
}

impl Rule for TableJoin {
    fn on_record(&mut self, call: &mut Call<'_>, record: &Record<'_>) -> CallResult {
        if Marks::of(record.extras).has(Marks::TRUNCATION) {
            return self.truncate(call, record);
        }
        if let Some(ttl) = self.key_ttl {
            expiry::renew_key(
                call,
                &self.tables,
                expiry::deadline(call, record, &self.tables[record.input.index()], ttl),
            )?;
        }
        if self.tables[record.input.index()].prepare(call, record, &mut self.change)? {
            self.work(call)
        } else {
            Ok(())
        }
    }

    fn on_timer(&mut self, call: &mut Call<'_>, _: &Timer) -> CallResult {
        match self.key_ttl {
            Some(_) => Ok(expiry::review_key(call, &self.tables)?),
            None => Ok(self
                .tables
                .iter()
                .filter(|table| table.ttl.is_some())
                .try_for_each(|table| expiry::drop_rows(call, table))?),
        }
    }

    fn on_continue(&mut self, call: &mut Call<'_>) -> CallResult {
        let mut budget = Budget::default();
        // A migration may have finished it.
        if call.get(name::TASK)?.is_some() {
            self.change = page::take_up(call)?;
            if !self.work_within(call, &mut budget)? {
                return Ok(());
            }
        }
        self.resume_revisit(call, &mut budget)
    }

    fn state_version(&self) -> u32 {
        self.ttls.len() as u32
    }

    fn migrate(&mut self, call: &mut Call<'_>, stored: u32) -> CallResult {
        self.adjust(call, self.ttls[stored as usize - 1])
    }

    fn revisit(&mut self, call: &mut Call<'_>) -> CallResult {
        self.merge_again(call, NextRow::default(), &mut Budget::default())
    }

    fn retract(&mut self, call: &mut Call<'_>) -> CallResult {
        self.withdraw_all(call)
    }
}
