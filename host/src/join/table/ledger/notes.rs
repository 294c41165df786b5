//! Where each combination's row stands, so that it can be retracted there without asking `merge`.

use anyhow::Result;

use crate::job::Plan;
use crate::join::layout::{self, Note, name};
use crate::join::shaper::{Headers, PlainRow};
use crate::join::table::combination::Combination;
use crate::join::table::expiry;
use crate::join::table::output_key::OutputKey;
use crate::join::table::rows::Table;
use crate::model::{Payload, Row};
use crate::shard::{Call, CallResult, Match};

pub struct Notes {
    pub keys: OutputKey,
    /// The version of the rows and retractions being emitted.
    pub version: Option<u64>,
    /// Without a plugin, a retraction can spell out the row that it withdraws.
    plain: Option<PlainRow>,
    headers: Headers,
    /// The key of the note last read, and that note, or nothing.
    note_key: Vec<u8>,
    found: Vec<u8>,
    scratch: Vec<u8>,
}

impl Notes {
    pub fn new(plan: &Plan, tables: &[Table], has_plugin: bool) -> Self {
        Self {
            keys: OutputKey::new(plan, tables),
            version: None,
            plain: (!has_plugin).then(|| PlainRow::new(plan)),
            headers: Headers::new(plan),
            note_key: Vec::new(),
            found: Vec::new(),
            scratch: Vec::new(),
        }
    }

    pub fn spell_key<'k>(&self, call: &Call<'_>, combination: &Combination<'_>, key: &'k mut Vec<u8>) -> &'k [u8] {
        self.keys.spell(call.key(), combination, key);
        key
    }

    pub fn is_match(&mut self, call: &mut Call<'_>, combination: &Combination<'_>) -> Result<bool> {
        Ok(self.read(call, combination)?.is_some_and(|note| note.is_match))
    }

    /// Retracts the combination's row, if one stands, and forgets it.
    pub fn withdraw(&mut self, call: &mut Call<'_>, combination: &Combination<'_>) -> CallResult {
        if self.read(call, combination)?.is_some() {
            self.retract_found(call, combination)?;
            call.map_remove(name::NOTES, &self.note_key)?;
        }
        Ok(())
    }

    /// Notes the `row` about to be emitted, and retracts an earlier one that it does not overwrite.
    /// With no row, the earlier one `may_stand`. Says whether the earlier note was of a match.
    pub fn record(
        &mut self,
        call: &mut Call<'_>,
        combination: &Combination<'_>,
        is_match: bool,
        row: Option<Row<'_>>,
        may_stand: bool,
    ) -> CallResult<bool> {
        self.read(call, combination)?;
        let earlier = found(&self.found)?;
        let (was_match, stood) = earlier.map_or((false, None), |note| (note.is_match, note.output));
        let note = Note { is_match, output: row.map(|row| row.output).or(stood.filter(|_| may_stand)) };
        let expires = combination.expires();
        if earlier != Some(note) || expires.is_some() {
            note.encode(&mut self.scratch);
            call.map_put(name::NOTES, &self.note_key, &self.scratch, expiry::until(call, expires))?;
        }
        if stood != note.output {
            self.retract_found(call, combination)?;
        }
        Ok(was_match)
    }

    fn read(&mut self, call: &mut Call<'_>, combination: &Combination<'_>) -> Result<Option<Note<'_>>> {
        layout::note_key(self.keys.ids(combination), &mut self.note_key);
        call.map_get(name::NOTES, &self.note_key)?.unwrap_or_default().clone_into(&mut self.found);
        found(&self.found)
    }

    fn retract_found(&mut self, call: &mut Call<'_>, combination: &Combination<'_>) -> CallResult {
        let Some(output) = found(&self.found)?.and_then(|note| note.output) else { return Ok(()) };
        self.keys.spell(call.key(), combination, &mut self.scratch);
        let withdrawn =
            self.plain.as_mut().map(|plain| plain.spell(&Match { rows: &combination.rows(), ..Match::default() }));
        let headers = self.headers.with(self.version, &[]);
        call.emit(Row { output, key: Some(&self.scratch), payload: Payload::Retraction(withdrawn), headers })
    }
}

fn found(stored: &[u8]) -> Result<Option<Note<'_>>> {
    Ok((!stored.is_empty()).then(|| Note::decode(stored)).transpose()?)
}
