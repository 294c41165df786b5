//! Takes single keys out of a savepoint.

use std::sync::Arc;

use anyhow::{Result, ensure};

use super::Savepoint;
use crate::model::ShardId;
use crate::state::layout::RowKey;
use crate::state::{Changes, KeyExport, MemoryStore, StageRows, Store, inspect};

impl Savepoint {
    /// All that one stage holds under the first of a key's spellings that it has, and that spelling.
    pub fn key(&self, stage: &str, spellings: &[Vec<u8>]) -> Result<Option<(Vec<u8>, KeyExport)>> {
        let has_stage = stage.is_empty() || self.manifest.stages.iter().any(|known| known.name == stage);
        ensure!(has_stage, "the savepoint has no stage `{stage}`");
        let (store, mut rows) = (Arc::new(MemoryStore::default()), Changes::default());
        for block in self.blocks()? {
            for (stored, row) in block?.iter() {
                let (StageRows(name), own) = StageRows::split(stored)?.unwrap_or((StageRows(""), stored.to_vec()));
                let own = RowKey::parse(&own)?;
                let is_wanted = own.owner()?.is_some_and(|owner| spellings.iter().any(|key| key == owner));
                if name == stage && is_wanted && own.shard != ShardId::CONTROL {
                    rows.set(&[&own.moved_to(ShardId(0))], row);
                }
            }
        }
        store.write(&[&rows], false)?;
        let find = |key: &Vec<u8>| Ok(inspect::key(&*store, 1, key, usize::MAX)?.map(|found| (key.clone(), found)));
        spellings.iter().find_map(|key| find(key).transpose()).transpose()
    }
}
