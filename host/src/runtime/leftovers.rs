//! Deletes the rows of stages that the job no longer has.

use std::sync::Arc;

use anyhow::Result;

use crate::commit::{Commit, Committer};
use crate::model::ShardId;
use crate::state::layout::STORE_END;
use crate::state::{Changes, Direction, StageRows, Store};

const BYTES_AT_ONCE: usize = 4 << 20;

pub(super) fn delete(
    stage: &str,
    shards: &[ShardId],
    store: &Arc<dyn Store>,
    committer: &mut dyn Committer,
) -> Result<()> {
    // A scan within one shard needs no count of them.
    let own = StageRows(stage).within(store, 0);
    for [high, low] in shards.iter().map(|shard| shard.0.to_be_bytes()) {
        let mut first = vec![high, low, 0];
        loop {
            let mut doomed = Changes::default();
            own.scan(&first.clone(), &[high, low, STORE_END[2]], Direction::Ascending, &mut |key, _| {
                StageRows(stage).set(key, None, &mut doomed);
                key.clone_into(&mut first);
                doomed.size() < BYTES_AT_ONCE
            })?;
            if doomed.is_empty() {
                break;
            }
            committer.commit(Commit { changes: vec![doomed], ..Commit::default() })?;
        }
    }
    Ok(())
}
