//! Carries out a timed join's passes, a page at a time.

use super::buffer::Buffer;
use crate::join::function::{JoinFunction, Verdict};
use crate::join::layout::{BufferKind, Disposition, Pairing, Pass, Release, RowPosition, Span, StoredRow, Work};
use crate::join::page::{Budget, PAGE_ENTRIES, Page};
use crate::model::Millis;
use crate::model::wire::Damaged;
use crate::shard::{Call, CallResult, Match, MatchRow};

impl Work {
    pub fn pair(&mut self, left: Span, right: Span, marks: [bool; 2]) {
        self.passes.push_back(Pass::Pair(Pairing { left, right, next_right: right.first, marks }));
    }

    /// Pairs two spans of different sides, whichever is the left.
    pub fn meet(&mut self, one: Span, other: Span, marks: [bool; 2]) {
        if one.kind.side() == 0 { self.pair(one, other, marks) } else { self.pair(other, one, marks) }
    }

    pub fn release(&mut self, rows: Span, outer: bool, disposition: Disposition) {
        self.passes.push_back(Pass::Release(Release { rows, outer, disposition }));
    }
}

pub struct Passes {
    function: JoinFunction,
    row_time: Option<usize>,
    pages: [Page; 2],
}

/// What one step works with.
struct Step<'a, 'c> {
    call: &'a mut Call<'c>,
    buffer: &'a mut Buffer,
    function: &'a mut JoinFunction,
    budget: &'a mut Budget,
    /// The side whose time a match has. With none, it has the later one.
    row_time: Option<usize>,
    /// What every match of the work has in common.
    context: Match<'static>,
}

impl Passes {
    pub fn new(function: JoinFunction, row_time: Option<usize>) -> Self {
        Self { function, row_time, pages: Default::default() }
    }

    /// Does some of the first pass, and takes it off once it is done.
    pub fn step(
        &mut self,
        call: &mut Call<'_>,
        buffer: &mut Buffer,
        work: &mut Work,
        budget: &mut Budget,
    ) -> CallResult {
        budget.spend(0);
        let context = Match { window: work.window, correction: work.correction, ..Match::default() };
        let mut step = Step { call, buffer, function: &mut self.function, budget, row_time: self.row_time, context };
        let done = match work.passes.front_mut() {
            Some(Pass::Pair(pairing)) => step.pair(pairing, &mut self.pages)?,
            Some(Pass::Release(release)) => step.release(release, &mut self.pages[0])?,
            None => true,
        };
        if done {
            work.passes.pop_front();
        }
        Ok(())
    }
}

#[derive(Clone, Copy)]
struct Buffered<'a> {
    position: RowPosition,
    row: StoredRow<'a>,
}

impl<'a> Buffered<'a> {
    #[inline]
    fn decode((key, row): (&[u8], &'a [u8])) -> Result<Self, Damaged> {
        Ok(Self { position: RowPosition::decode(key)?, row: StoredRow::decode(row)? })
    }

    #[inline]
    fn slot(&self) -> Option<MatchRow<'a>> {
        self.row.value.map(|value| MatchRow { at: self.position.at, value, extras: self.row.lookups })
    }
}

impl Step<'_, '_> {
    fn pair(&mut self, pairing: &mut Pairing, [lefts, rights]: &mut [Page; 2]) -> CallResult<bool> {
        let from_start = pairing.next_right == pairing.right.first;
        self.buffer.load(self.call, Span { first: pairing.next_right, ..pairing.right }, PAGE_ENTRIES, rights)?;
        if from_start && rights.len() == 0 {
            return Ok(true);
        }
        // If one page holds the whole right side, it serves many left rows.
        let max = if from_start && !rights.more { PAGE_ENTRIES } else { 1 };
        self.buffer.load(self.call, pairing.left, max, lefts)?;
        let mut marked_rights = [false; PAGE_ENTRIES];
        for left in lefts.iter() {
            let (left, mut marked_left) = (Buffered::decode(left)?, false);
            for (right, marked_right) in rights.iter().zip(&mut marked_rights) {
                if self.budget.is_spent() {
                    return Ok(false);
                }
                let right = Buffered::decode(right)?;
                if self.offer([left.slot(), right.slot()])? {
                    self.mark(pairing.left.kind, pairing.marks[0], left, &mut marked_left)?;
                    self.mark(pairing.right.kind, pairing.marks[1], right, marked_right)?;
                }
                pairing.next_right = right.position.next();
            }
            if rights.more {
                return Ok(false);
            }
            (pairing.left.first, pairing.next_right) = (left.position.next(), pairing.right.first);
        }
        Ok(!lefts.more)
    }

    fn mark(&mut self, kind: BufferKind, wanted: bool, buffered: Buffered<'_>, marked: &mut bool) -> CallResult {
        if wanted && buffered.row.matches == 0 && !std::mem::replace(marked, true) {
            self.buffer.put(self.call, kind, buffered.position, StoredRow { matches: 1, ..buffered.row })?;
        }
        Ok(())
    }

    fn release(&mut self, release: &mut Release, page: &mut Page) -> CallResult<bool> {
        let kind = release.rows.kind;
        self.buffer.load(self.call, release.rows, PAGE_ENTRIES, page)?;
        for entry in page.iter() {
            if self.budget.is_spent() {
                return Ok(false);
            }
            self.budget.spend(entry.1.len());
            let buffered = Buffered::decode(entry)?;
            if release.outer && buffered.row.matches == 0 {
                let mut slots = [None; 2];
                slots[kind.side()] = buffered.slot();
                self.offer(slots)?;
            }
            let unmarked = StoredRow { matches: 0, ..buffered.row };
            match release.disposition {
                Disposition::Keep if buffered.row.matches == 0 => {}
                Disposition::Keep => self.buffer.put(self.call, kind, buffered.position, unmarked)?,
                Disposition::Drop => self.call.map_remove(kind.name(), entry.0)?,
                Disposition::Retire => {
                    self.call.map_remove(kind.name(), entry.0)?;
                    self.buffer.put(self.call, BufferKind::FIRED[kind.side()], buffered.position, unmarked)?;
                }
            }
            release.rows.first = buffered.position.next();
        }
        Ok(!page.more)
    }

    /// Says whether the rows count as matched. They do if the merge failed, as that is no rejection.
    fn offer(&mut self, rows: [Option<MatchRow<'_>>; 2]) -> CallResult<bool> {
        let verdict = self.function.shape(self.call, &Match { rows: &rows, ..self.context }, None)?;
        self.budget.spend(verdict.weight(&rows));
        if let Verdict::Accepted(row) = verdict {
            let picked = self.row_time.and_then(|side| rows[side]).map(|row| row.at);
            let own = picked.or(rows.iter().flatten().map(|row| row.at).max());
            self.call.set_row_time(self.context.window.map(|(_, end)| end - Millis::ONE).or(own));
            self.call.emit(row)?;
        }
        Ok(!matches!(verdict, Verdict::Rejected))
    }
}
