//! Takes single keys out of a savepoint.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::Savepoint;
use crate::model::ShardId;
use crate::runtime::StoredDeadLetter;
use crate::state::layout::{RowKey, Table};
use crate::state::{Changes, KeyExport, MemoryStore, StageRows, Store, inspect};

impl Savepoint {
    /// Whether any stage has state under one of these keys, or a dead letter has.
    pub fn holds_any(&self, keys: &BTreeSet<Vec<u8>>) -> Result<bool> {
        for block in self.blocks()? {
            for (stored, row) in block?.iter() {
                let own = StageRows::split(stored)?.map_or(stored.to_vec(), |(_, own)| own);
                let (own, row) = (RowKey::parse(&own)?, row.unwrap_or_default());
                let letter =
                    (own.is_in(Table::DeadLetter) && !own.rest.is_empty()).then(|| StoredDeadLetter::decode(row));
                if own
                    .owner()?
                    .or(letter.transpose()?.as_ref().and_then(|own| own.letter.key()))
                    .is_some_and(|key| keys.contains(key))
                {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// All that one stage holds under the first of a key's spellings that it has, and that spelling.
    pub fn key(&self, stage: &str, spellings: &[Vec<u8>]) -> Result<Option<(Vec<u8>, KeyExport)>> {
        let stage =
            self.manifest.stored_name(stage).with_context(|| format!("the savepoint has no stage `{stage}`"))?;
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
