//! Decides which rows a change emits and which it retracts, so that the last word on each output key
//! is right. [`EmittedRows`] remember what stands where.

use super::combination::Combination;
use super::emitted::EmittedRows;
use super::rows::InputTable;
use crate::job::{JoinKind, JoinType, Plan};
use crate::join::function::{JoinFunction, Verdict};
use crate::join::page::Budget;
use crate::shard::{Call, CallResult, Match};

/// One combination of the other inputs' rows, as a match before the change and after it.
pub struct Step<'a> {
    pub before: Option<Combination<'a>>,
    pub after: Option<Combination<'a>>,
    pub deletes: bool,
}

/// An input and the number of matches of its row: first the changed row, then its partner.
/// The changed row is counted afresh, as its combinations all come by.
pub type MatchCounts = [(usize, u64); 2];

pub struct ChangeEmitter {
    function: JoinFunction,
    emitted: EmittedRows,
    /// By input: whether a row that stands alone gives way to its first match.
    outer: Vec<bool>,
    /// No input changes its rows, so a match needs no entry.
    matches_are_final: bool,
    /// A final match would still give the row that it gave.
    remakes_matches: bool,
    retracts: bool,
    has_versions: bool,
    key: Vec<u8>,
}

impl ChangeEmitter {
    pub fn new(plan: &Plan, tables: &[InputTable], function: JoinFunction) -> Self {
        let matches_are_final = tables.iter().all(|table| table.appends);
        let is_semi = plan.join.as_ref().is_some_and(|join| join.sides == JoinType::Semi);
        Self {
            emitted: EmittedRows::new(plan, tables, function.has_plugin()),
            function,
            outer: tables.iter().map(|table| table.outer && !is_semi).collect(),
            matches_are_final,
            remakes_matches: plan.forgets_its_matches() && !plan.arrangement.is_reselected,
            retracts: !matches_are_final || tables.iter().any(|table| table.outer),
            has_versions: plan.join.as_ref().is_some_and(|join| matches!(join.kind, JoinKind::Latest { .. })),
            key: Vec::new(),
        }
    }

    pub fn step(
        &mut self,
        call: &mut Call<'_>,
        budget: &mut Budget,
        step: Step<'_>,
        counts: &mut MatchCounts,
    ) -> CallResult {
        self.next_version(call);
        let replaced = |before| step.after.as_ref().is_some_and(|after| self.emitted.keys.is_shared(before, after));
        if let Some(before) = step.before.as_ref().filter(|before| !replaced(before)) {
            budget.spend(before.iter().flatten().map(|part| part.row.value.len()).sum());
            // If a plugin accepts `after` instead, that withdraws whatever stands in the outer row's place.
            let outer_row_is_next = counts[0].0 != 0 && (step.after.is_none() || self.function.has_plugin());
            self.end_match(call, before, outer_row_is_next, counts)?;
        }
        match &step.after {
            Some(after) => self.offer_match(call, budget, after, &step, counts),
            None => Ok(()),
        }
    }

    fn offer_match(
        &mut self,
        call: &mut Call<'_>,
        budget: &mut Budget,
        after: &Combination<'_>,
        step: &Step<'_>,
        counts: &mut MatchCounts,
    ) -> CallResult {
        let key = self.retracts.then(|| self.emitted.encode_key(call, after, &mut self.key));
        let (row, may_stand) = match shape(&mut self.function, call, budget, after, key, self.emitted.version)? {
            Verdict::Rejected if self.matches_are_final => return Ok(()),
            Verdict::Rejected => return self.end_match(call, after, true, counts),
            Verdict::Accepted(row) => (Some(row), false),
            Verdict::Withheld => (None, false),
            // A failed merge leaves the earlier row standing, unless a part of that is gone.
            Verdict::Failed => (None, !step.deletes),
        };
        for (input, _) in counts.iter().filter(|(input, matches)| *matches == 0 && self.outer[*input]) {
            if !self.emitted.keys.is_outer_key(after, *input) {
                self.emitted.withdraw(call, &after.only(*input))?;
            }
        }
        let was_match = !self.matches_are_final && self.emitted.record(call, after, true, row, may_stand)?;
        counts[0].1 += 1;
        counts[1].1 += u64::from(!was_match);
        row.map_or(Ok(()), |row| call.emit(row))
    }

    /// If the left row's outer row comes next and has the same key, it overwrites the match: no
    /// retraction comes between, so a table never lacks the row.
    fn end_match(
        &mut self,
        call: &mut Call<'_>,
        ended: &Combination<'_>,
        outer_row_is_next: bool,
        counts: &mut MatchCounts,
    ) -> CallResult {
        if self.emitted.is_match(call, ended)? {
            counts[1].1 = counts[1].1.saturating_sub(1);
            if !(outer_row_is_next && self.outer[0] && self.emitted.keys.is_outer_key(ended, 0)) {
                self.emitted.withdraw(call, ended)?;
            }
        }
        Ok(())
    }

    pub fn offer_outer(&mut self, call: &mut Call<'_>, budget: &mut Budget, alone: &Combination<'_>) -> CallResult {
        self.next_version(call);
        let key = self.emitted.encode_key(call, alone, &mut self.key);
        match shape(&mut self.function, call, budget, alone, Some(key), self.emitted.version)? {
            Verdict::Accepted(row) => {
                self.emitted.record(call, alone, false, Some(row), false)?;
                call.emit(row)
            }
            Verdict::Failed if !self.emitted.is_match(call, alone)? => Ok(()),
            Verdict::Failed | Verdict::Rejected | Verdict::Withheld => self.emitted.withdraw(call, alone),
        }
    }

    pub fn withdraw(&mut self, call: &mut Call<'_>, combination: &Combination<'_>) -> CallResult {
        self.next_version(call);
        self.emitted.withdraw(call, combination)
    }

    /// A final match has no entry, so its row is made again to learn where it stands.
    pub fn withdraw_match(&mut self, call: &mut Call<'_>, matched: &Combination<'_>) -> CallResult {
        if self.remakes_matches {
            let key = self.emitted.encode_key(call, matched, &mut self.key);
            if let Verdict::Accepted(row) =
                shape(&mut self.function, call, &mut Budget::default(), matched, Some(key), None)?
            {
                self.emitted.record(call, matched, true, Some(row), false)?;
            }
        }
        self.withdraw(call, matched)
    }

    fn next_version(&mut self, call: &mut Call<'_>) {
        self.emitted.version = self.has_versions.then(|| call.next_sequence());
    }
}

fn shape<'a>(
    function: &'a mut JoinFunction,
    call: &mut Call<'_>,
    budget: &mut Budget,
    combination: &Combination<'_>,
    key: Option<&'a [u8]>,
    row_version: Option<u64>,
) -> CallResult<Verdict<'a>> {
    let rows = combination.rows();
    let matched = Match { rows: &rows, row_version, retractable: key.is_some(), ..Match::default() };
    let verdict = function.shape(call, &matched, key)?;
    budget.spend(verdict.weight(&rows));
    Ok(verdict)
}
