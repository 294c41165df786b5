//! Goes through the combinations of the rows of every input but the changed one. The last input
//! turns fastest. A row of the first, the *partner*, thus has all of its combinations in a run.

use anyhow::Result;

use super::combination::Combination;
use super::rows::InputTable;
use crate::join::page::{PAGE_ENTRIES, Page};
use crate::model::Millis;
use crate::model::wire::{self, Damaged};
use crate::shard::Call;

pub struct Combinations {
    cursors: Vec<InputCursor>,
    changed: usize,
}

#[derive(Default)]
struct InputCursor {
    page: Page,
    index: usize,
    /// The page starts with the table's first row.
    at_start: bool,
}

impl InputCursor {
    fn load(&mut self, call: &mut Call<'_>, table: &InputTable, from: Option<&[u8]>) -> Result<()> {
        let living = wire::time_bytes(call.event_time() + Millis::ONE);
        let first: &[u8] = if table.ttl.is_some() { &living } else { &[] };
        (self.index, self.at_start) = (0, from.is_none());
        self.page.load(call, &table.rows, (from.unwrap_or(first), None), PAGE_ENTRIES)
    }

    fn is_at_end(&self) -> bool {
        self.index + 1 >= self.page.len() && !self.page.more
    }

    fn key(&self) -> &[u8] {
        self.page.get(self.index).map_or(&[], |(key, _)| key)
    }

    fn turn(&mut self, call: &mut Call<'_>, table: &InputTable) -> Result<()> {
        if self.index + 1 < self.page.len() {
            self.index += 1;
            return Ok(());
        }
        let next = [self.key(), &[0]].concat();
        self.load(call, table, Some(&next))
    }

    fn rewind(&mut self, call: &mut Call<'_>, table: &InputTable) -> Result<()> {
        self.index = 0;
        if self.at_start { Ok(()) } else { self.load(call, table, None) }
    }
}

impl Combinations {
    pub fn new(inputs: usize) -> Self {
        Self { cursors: (0..inputs).map(|_| InputCursor::default()).collect(), changed: 0 }
    }

    /// Turns to `positions`, or with none to the first combination. Says whether there is one.
    pub fn start(
        &mut self,
        call: &mut Call<'_>,
        tables: &[InputTable],
        changed: usize,
        positions: &[Vec<u8>],
    ) -> Result<bool> {
        self.changed = changed;
        for input in self.others() {
            let cursor = &mut self.cursors[input];
            cursor.load(call, &tables[input], positions.get(input).map(Vec::as_slice))?;
            if cursor.page.len() == 0 && !tables[input].optional {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Turns to the next combination, and says whether there is one.
    pub fn advance(&mut self, call: &mut Call<'_>, tables: &[InputTable]) -> Result<bool> {
        let Some(turning) = self.others().rfind(|input| !self.cursors[*input].is_at_end()) else { return Ok(false) };
        self.cursors[turning].turn(call, &tables[turning])?;
        for input in self.others().filter(|input| *input > turning) {
            self.cursors[input].rewind(call, &tables[input])?;
        }
        Ok(true)
    }

    pub fn positions(&self) -> Vec<Vec<u8>> {
        let position =
            |(input, cursor): (usize, &InputCursor)| if input == self.changed { &[] } else { cursor.key() }.to_vec();
        self.cursors.iter().enumerate().map(position).collect()
    }

    /// The partner's input.
    pub fn partner(&self) -> usize {
        usize::from(self.changed == 0)
    }

    /// Whether this is the partner's last combination.
    pub fn ends_partner(&self) -> bool {
        self.others().skip(1).all(|input| self.cursors[input].is_at_end())
    }

    pub fn entry(&self, input: usize) -> Option<(&[u8], &[u8])> {
        self.cursors[input].page.get(self.cursors[input].index)
    }

    /// The current combination, with the changed input's slot empty.
    #[inline]
    pub fn combination(&self, tables: &[InputTable]) -> Result<Combination<'_>, Damaged> {
        let mut combination = Combination::empty(tables.len());
        for input in self.others() {
            combination[input] = self.entry(input).map(|entry| tables[input].part(entry)).transpose()?;
        }
        Ok(combination)
    }

    fn others(&self) -> impl DoubleEndedIterator<Item = usize> + use<> {
        let changed = self.changed;
        (0..self.cursors.len()).filter(move |input| *input != changed)
    }
}
