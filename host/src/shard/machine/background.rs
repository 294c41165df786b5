//! What a shard does to keys that no record or timer has touched: migrating, revisiting and editing them.

use anyhow::Result;

use super::{Interrupt, Shard, Slice};
use crate::model::Timestamp;
use crate::shard::{KeyEdit, Revisit, RevisitProgress, Rule};
use crate::state::inspect;

/// How many stored keys one step looks at. Records wait for no more than a step.
const PAGE: usize = 64;

impl Shard {
    /// Starts one pass over the committed keys, for [`Self::migrate_some`].
    pub fn start_migration(&mut self) {
        self.migration = Some(Vec::new());
    }

    /// Migrates a few keys that no record or timer has touched. One that fails stays as it is.
    pub fn migrate_some(&mut self, rule: &mut dyn Rule, now: Timestamp, interrupt: Interrupt<'_>) -> Result<Slice> {
        let version = rule.state_version();
        let any_outdated = self.state.totals().keys_by_state_version.range(..version).next().is_some();
        let Some(first) = self.migration.take().filter(|_| any_outdated) else { return Ok(Slice::Finished) };
        let inspect::Outdated { keys, next } = inspect::outdated_keys(&*self.store, self.id, &first, version, PAGE)?;
        self.migration = next;
        for key in keys {
            self.state.open(&key, version)?;
            let mut caller = self.caller(rule, now)?;
            caller.migrate(caller.watermark)?;
            self.state.close()?;
            if interrupt(self.pending_bytes()) {
                self.migration = Some([&key[..], &[0]].concat());
                break;
            }
        }
        Ok(Slice::Interrupted)
    }

    /// How far this revisit has come.
    pub fn revisit_progress(&mut self, id: u32) -> &RevisitProgress {
        self.revisit.take_if(|progress| progress.id != id);
        self.revisit.get_or_insert_with(|| RevisitProgress::begin(id))
    }

    /// Revisits the next few committed keys. Call it only once [`Self::run`] has finished.
    pub fn revisit_some(
        &mut self,
        rule: &mut dyn Rule,
        Revisit { id, prefix, .. }: &Revisit,
        now: Timestamp,
        interrupt: Interrupt<'_>,
    ) -> Result<Slice> {
        if self.revisit_progress(*id).is_finished() {
            return Ok(Slice::Finished);
        }
        let mut progress = self.revisit.take().expect("it was just begun");
        let (keys, mut next) = progress.page(&*self.store, self.id, prefix, PAGE)?;
        for key in keys {
            self.state.open(&key, rule.state_version())?;
            if self.state.existed() {
                self.caller(rule, now)?.revisit()?;
                progress.visited += 1;
            }
            self.state.close()?;
            // A key with very many rows leaves work that must come before the next key's.
            if self.advance(self.watermark, &[], rule, now, interrupt)? == Slice::Interrupted
                || interrupt(self.pending_bytes())
            {
                next = Some([&key[..], &[0]].concat());
                break;
            }
        }
        progress.move_to(next);
        self.pending.keys_walked += PAGE;
        self.revisit = Some(progress);
        Ok(Slice::Interrupted)
    }

    /// About how many keys a revisit has come past since the last checkpoint.
    pub fn keys_walked(&self) -> usize {
        self.pending.keys_walked
    }

    /// Applies the edit at once, ahead of any records that wait.
    pub fn edit(&mut self, rule: &mut dyn Rule, KeyEdit { key, edit }: &KeyEdit, now: Timestamp) -> Result<()> {
        self.state.open(key, rule.state_version())?;
        self.caller(rule, now)?.edit(edit)?;
        self.state.close()
    }
}
