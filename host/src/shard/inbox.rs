//! Batches that a shard has been given and has not finished. A commit does not wait for them: what
//! is left is saved with the state.

use std::collections::VecDeque;

use anyhow::Result;

use crate::model::wire::{Cursor, Damaged};
use crate::model::{Batch, ShardId};
use crate::state::layout::{self, Table};
use crate::state::{Changes, Direction, Store};

const CHUNK_BYTES: usize = 512 * 1024;

#[derive(Default)]
pub struct Inbox {
    pub batches: VecDeque<Batch>,
    /// How many bytes of the first batch's items are done.
    pub(super) done: usize,
    stored_chunks: u32,
}

fn chunk_key(shard: ShardId, number: u32) -> Vec<u8> {
    layout::row_key(shard, Table::Backlog, &number.to_be_bytes())
}

impl Inbox {
    pub fn load(store: &dyn Store, shard: ShardId) -> Result<Self> {
        let (mut saved, mut stored_chunks) = (Vec::new(), 0);
        let (lower, upper) = layout::table_range(shard, Table::Backlog);
        store.scan(&lower, &upper, Direction::Ascending, &mut |_, chunk| {
            saved.extend_from_slice(chunk);
            stored_chunks += 1;
            true
        })?;
        Ok(Self { stored_chunks, ..Self::decode(&saved)? })
    }

    /// Reads the concatenation of a shard's backlog rows.
    pub fn decode(saved: &[u8]) -> Result<Self, Damaged> {
        let (mut from, mut inbox) = (Cursor(saved), Self::default());
        while !from.is_empty() {
            inbox.batches.push_back(Batch::decode(&mut from)?);
        }
        Ok(inbox)
    }

    /// Adds a batch to what is stored, and leaves the stored rows as they are.
    pub fn append(&mut self, shard: ShardId, batch: &Batch, changes: &mut Changes) {
        let mut saved = Vec::new();
        batch.encode_from(0, &mut saved);
        for chunk in saved.chunks(CHUNK_BYTES) {
            changes.put(&chunk_key(shard, self.stored_chunks), chunk);
            self.stored_chunks += 1;
        }
    }

    pub fn save(&mut self, shard: ShardId, changes: &mut Changes) {
        let (mut saved, mut done) = (Vec::new(), self.done);
        for batch in &self.batches {
            batch.encode_from(std::mem::take(&mut done), &mut saved);
        }
        let chunks = saved.len().div_ceil(CHUNK_BYTES) as u32;
        for (number, chunk) in (0..).zip(saved.chunks(CHUNK_BYTES)) {
            changes.put(&chunk_key(shard, number), chunk);
        }
        (chunks..self.stored_chunks).for_each(|number| changes.delete(&chunk_key(shard, number)));
        self.stored_chunks = chunks;
    }
}
