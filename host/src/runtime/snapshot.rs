//! A job's state at one commit, read while the job goes on committing.

use std::sync::Arc;
use std::thread::{self, JoinHandle};

use anyhow::{Result, anyhow};
use crossbeam_channel::{Receiver, bounded};

use super::pool::lower_own_priority;
use crate::state::layout::{RowKey, STORE_END};
use crate::state::{Changes, Direction, Store};

const BLOCK_BYTES: usize = 1024 * 1024;

/// Blocks of rows, without the local ones.
pub struct Snapshot {
    blocks: Receiver<Changes>,
    scan: Option<JoinHandle<Result<()>>>,
    /// Deleted once the scan has ended.
    folder: Option<tempfile::TempDir>,
    last: Changes,
}

impl Snapshot {
    /// Returns once the scan has fixed which commit it sees.
    pub fn begin(store: Arc<dyn Store>) -> Result<Self> {
        let ((begun, has_begun), (sender, blocks)) = (bounded::<()>(0), bounded(1));
        let scan = move || {
            let (mut begun, mut block) = (Some(begun), Changes::default());
            store.scan(&[], STORE_END, Direction::Ascending, &mut |key, value| {
                if begun.take().is_some() {
                    lower_own_priority();
                }
                if !RowKey::parse(key).is_ok_and(|key| key.is_local()) {
                    block.put(key, value);
                }
                block.size() < BLOCK_BYTES || sender.send(std::mem::take(&mut block)).is_ok()
            })?;
            if !block.is_empty() {
                sender.send(block).ok();
            }
            Ok(())
        };
        let scan = thread::Builder::new().name("snapshot".to_owned()).spawn(scan)?;
        has_begun.recv().ok();
        Ok(Self { blocks, scan: Some(scan), folder: None, last: Changes::default() })
    }

    /// Adds rows that the store lacks, after all others.
    pub fn followed_by(mut self, rows: &Changes) -> Self {
        rows.iter().for_each(|(key, value)| value.into_iter().for_each(|value| self.last.put(key, value)));
        self
    }

    /// For a store that exists only for this snapshot.
    pub fn stored_in(mut self, folder: tempfile::TempDir) -> Self {
        self.folder = Some(folder);
        self
    }
}

impl Snapshot {
    fn next_of_last(&mut self) -> Option<Changes> {
        let (mut block, mut rest) = (Changes::default(), Changes::default());
        for (key, value) in self.last.iter() {
            if block.size() < BLOCK_BYTES { &mut block } else { &mut rest }.set(&[key], value);
        }
        self.last = rest;
        (!block.is_empty()).then_some(block)
    }
}

impl Iterator for Snapshot {
    type Item = Result<Changes>;

    fn next(&mut self) -> Option<Result<Changes>> {
        self.blocks
            .recv()
            .ok()
            .map(Ok)
            .or_else(|| {
                let panicked = |_| Err(anyhow!("reading the state panicked, which is a fault in Mortise"));
                self.scan.take()?.join().unwrap_or_else(panicked).err().map(Err)
            })
            .or_else(|| self.next_of_last().map(Ok))
    }
}

/// Waits for the scan, so that the store can be closed afterwards.
impl Drop for Snapshot {
    fn drop(&mut self) {
        self.blocks = crossbeam_channel::never();
        self.scan.take().map(JoinHandle::join);
    }
}
