//! Where each combination's row stands, so that it can be retracted there without asking `merge`.

use anyhow::Result;

use crate::job::{JoinKind, Plan};
use crate::join::function::{Headers, PlainRow};
use crate::join::layout::{self, EmittedRow, RowIdentity, name};
use crate::join::table::combination::Combination;
use crate::join::table::expiry;
use crate::join::table::output_key::OutputKey;
use crate::join::table::rows::InputTable;
use crate::model::{Payload, Row};
use crate::shard::{Call, CallResult, Match};

pub struct EmittedRows {
    pub keys: OutputKey,
    /// The version of the rows and retractions being emitted.
    pub version: Option<u64>,
    /// Without a plugin, a retraction can write out the row that it withdraws.
    plain: Option<PlainRow>,
    /// With a `[select]`, whether it has a key. If not, its rows are known by their values.
    selects_key: Option<bool>,
    /// A later stage finds these outputs' rows by their values.
    linked: Vec<String>,
    /// In a `latest` join a row takes the place of the last one under its key, even in a file.
    overwrites: bool,
    headers: Headers,
    /// The key of the entry last read, and that entry, or nothing.
    emitted_key: Vec<u8>,
    found: Vec<u8>,
    scratch: Vec<u8>,
}

impl EmittedRows {
    pub fn new(plan: &Plan, tables: &[InputTable], has_plugin: bool) -> Self {
        Self {
            keys: OutputKey::new(plan, tables),
            version: None,
            plain: (!has_plugin).then(|| PlainRow::new(plan)),
            selects_key: plan.select.as_ref().map(|select| !select.key.is_empty()),
            linked: plan.linked_outputs.clone(),
            overwrites: plan.join.as_ref().is_some_and(|join| matches!(join.kind, JoinKind::Latest { .. })),
            headers: Headers::new(plan),
            emitted_key: Vec::new(),
            found: Vec::new(),
            scratch: Vec::new(),
        }
    }

    pub fn encode_key<'k>(&self, call: &Call<'_>, combination: &Combination<'_>, key: &'k mut Vec<u8>) -> &'k [u8] {
        self.keys.encode(call.key(), combination, key);
        key
    }

    pub fn is_match(&mut self, call: &mut Call<'_>, combination: &Combination<'_>) -> Result<bool> {
        Ok(self.read(call, combination)?.is_some_and(|entry| entry.is_match))
    }

    /// Retracts the combination's row, if one stands, and forgets it.
    pub fn withdraw(&mut self, call: &mut Call<'_>, combination: &Combination<'_>) -> CallResult {
        if self.read(call, combination)?.is_some() {
            self.retract_found(call, combination)?;
            call.map_remove(name::EMITTED, &self.emitted_key)?;
        }
        Ok(())
    }

    /// Records the `row` about to be emitted, and retracts an earlier one that it does not overwrite.
    /// With no row, the earlier one `may_stand`. Says whether the earlier entry was of a match.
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
        let was_match = earlier.is_some_and(|entry| entry.is_match);
        let stood = earlier.map_or((None, None), |entry| (entry.output, entry.mark));
        let (output, mark) = match row {
            Some(row) => (Some(row.output), self.mark(row)),
            None if may_stand => stood,
            None => (None, None),
        };
        let entry = EmittedRow { is_match, output, mark };
        let expires = combination.expires();
        if earlier != Some(entry) || expires.is_some() {
            entry.encode(&mut self.scratch);
            call.map_put(name::EMITTED, &self.emitted_key, &self.scratch, expiry::until(call, expires))?;
        }
        // A row with no key overwrites nothing, not even an equal row.
        let by_value = row.is_some() && matches!(mark, Some(RowIdentity::Value(_)));
        let overwritten =
            by_value && self.overwrites && stood.0 == output && !output.is_some_and(|to| self.is_linked(to));
        if (stood != (output, mark) || by_value) && !overwritten {
            self.retract_found(call, combination)?;
        }
        if let Some(RowIdentity::Key(key)) = row.and_then(|row| self.mark(row)) {
            call.map_put(name::OWNERS, key, &self.emitted_key, expiry::until(call, expires))?;
        }
        Ok(was_match)
    }

    fn is_linked(&self, output: &str) -> bool {
        self.linked.iter().any(|linked| linked == output)
    }

    fn mark<'r>(&self, row: Row<'r>) -> Option<RowIdentity<'r>> {
        match (if self.is_linked(row.output) { false } else { self.selects_key? }, row.payload) {
            (false, Payload::Value(value)) => Some(RowIdentity::Value(value)),
            _ => row.key.map(RowIdentity::Key),
        }
    }

    fn read(&mut self, call: &mut Call<'_>, combination: &Combination<'_>) -> Result<Option<EmittedRow<'_>>> {
        layout::emitted_key(self.keys.ids(combination), &mut self.emitted_key);
        call.map_get(name::EMITTED, &self.emitted_key)?.unwrap_or_default().clone_into(&mut self.found);
        found(&self.found)
    }

    fn retract_found(&mut self, call: &mut Call<'_>, combination: &Combination<'_>) -> CallResult {
        let Some(EmittedRow { output: Some(output), mark, .. }) = found(&self.found)? else { return Ok(()) };
        self.keys.encode(call.key(), combination, &mut self.scratch);
        let encoded =
            self.plain.as_mut().map(|plain| plain.encode(&Match { rows: &combination.rows(), ..Match::default() }));
        let is_linked = self.linked.iter().any(|linked| linked == output);
        let (key, withdrawn) = match mark {
            // Another combination's row may have taken this one's place under the key.
            Some(RowIdentity::Key(key)) if call.map_get(name::OWNERS, key)? != Some(&self.emitted_key) => return Ok(()),
            // Stored before keyed outputs had a stage. The key holds all the fields that such a stage reads.
            Some(RowIdentity::Key(key)) if is_linked => {
                call.map_remove(name::OWNERS, key).map(|()| (&self.scratch[..], Some(key)))?
            }
            Some(RowIdentity::Key(key)) => call.map_remove(name::OWNERS, key).map(|()| (key, None))?,
            Some(RowIdentity::Value(value)) => (&self.scratch[..], Some(value)),
            None => (&self.scratch[..], encoded),
        };
        let headers = self.headers.with(self.version, &[]);
        call.emit(Row { output, key: Some(key), payload: Payload::Retraction(withdrawn), headers })
    }
}

fn found(stored: &[u8]) -> Result<Option<EmittedRow<'_>>> {
    Ok((!stored.is_empty()).then(|| EmittedRow::decode(stored)).transpose()?)
}
