//! The commit of a job that writes to no topic: files are synced, then one write records it all.

use std::sync::Arc;

use anyhow::{Result, ensure};

use super::FileOutputs;
use crate::commit::{Commit, Committer, Restoring};
use crate::model::ShardId;
use crate::state::layout::{self, Table};
use crate::state::{Changes, Store, index_restored_rows};

/// Stands in the store from the first row of a replacement to the last.
fn unfinished_marker() -> [u8; 3] {
    layout::table_prefix(ShardId::CONTROL, Table::Replacing)
}

pub struct FileCommitter {
    outputs: FileOutputs,
    store: Arc<dyn Store>,
    durable: bool,
}

impl FileCommitter {
    pub fn new(outputs: FileOutputs, store: Arc<dyn Store>, durable: bool) -> Self {
        Self { outputs, store, durable }
    }

    fn mark_unfinished(&self, unfinished: bool) -> Result<()> {
        let mut changes = Changes::default();
        changes.set(&[&unfinished_marker()], unfinished.then_some(&[]));
        self.store.write(&[&changes], self.durable)
    }
}

impl Committer for FileCommitter {
    fn peek(&mut self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        if self.store.get(&unfinished_marker())?.is_some() { Ok(None) } else { self.store.get(key) }
    }

    fn recover(&mut self, _restoring: Restoring<'_>) -> Result<()> {
        ensure!(
            self.store.get(&unfinished_marker())?.is_none(),
            "loading a savepoint was cut short, so the state is incomplete; start with --from-savepoint again"
        );
        // Commits that bypass the changelog would leave the store claiming a place in it.
        ensure!(
            self.store.get(&layout::table_prefix(ShardId::CONTROL, Table::Replica))?.is_none(),
            "the state folder follows this job's changelog, which a run that writes only files would not keep up; \
             use another folder, starting from a savepoint if the state is needed"
        );
        self.outputs.recover()
    }

    fn commit(&mut self, commit: Commit) -> Result<()> {
        let lengths = self.outputs.write(&commit.outputs)?;
        self.store.write(&commit.changes.iter().chain([&lengths]).collect::<Vec<_>>(), self.durable)
    }

    fn replace(&mut self, rows: &mut dyn Iterator<Item = Result<Changes>>) -> Result<()> {
        // Rows that were committed stay in their files. Those that were not go before their lengths do.
        if self.store.get(&layout::table_prefix(ShardId::CONTROL, Table::Manifest))?.is_some() {
            self.outputs.recover()?;
        }
        self.store.clear()?;
        self.mark_unfinished(true)?;
        for changes in rows {
            let changes = changes?;
            self.store.write(&[&changes, &index_restored_rows(&changes)?], false)?;
        }
        self.mark_unfinished(false)
    }
}
