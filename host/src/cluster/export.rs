//! No node has the whole state, so a savepoint is made from the changelog.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use tempfile::TempDir;

use crate::job::Plan;
use crate::kafka;
use crate::rocks::Rocks;
use crate::runtime::{Budget, Manifest, Snapshot, fold_links};
use crate::state::Store;

const ATTEMPTS: usize = 10;

/// Disturbs no node, but needs room for the whole state in the temporary folder.
pub(super) fn export(plan: &Plan) -> Result<Snapshot> {
    let folder = TempDir::with_prefix("mortise-").context("cannot make a temporary folder for the savepoint")?;
    let store: Arc<dyn Store> = Arc::new(Rocks::new(Budget::of(plan).store_bytes / 2).open(folder.path())?);
    kafka::follow(plan, &*store, &mut |_, _| true)?;
    Ok(snapshot(plan, store)?.stored_in(folder))
}

/// A stopped job's state, or a store that has just followed the changelog, with the rows that wait in a cluster's links.
pub fn snapshot(plan: &Plan, store: Arc<dyn Store>) -> Result<Snapshot> {
    for _ in 0..ATTEMPTS {
        let manifest = Manifest::load(&*store)?.context("the job has no state to save")?;
        if let Some(waiting) = fold_links(plan, &store, manifest.shards)? {
            return Ok(Snapshot::begin(store)?.followed_by(&waiting));
        }
        kafka::follow(plan, &*store, &mut |_, _| true)?;
    }
    bail!("the nodes' commits did not line up for a savepoint; try again, or pause the nodes first")
}
