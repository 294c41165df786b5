//! No node has the whole state, so a savepoint is made from the changelog.

use std::sync::Arc;

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::job::Plan;
use crate::kafka;
use crate::rocks::Rocks;
use crate::runtime::{Budget, Manifest, Snapshot};

/// Disturbs no node, but needs room for the whole state in the temporary folder.
pub(super) fn export(plan: &Plan) -> Result<Snapshot> {
    let folder = TempDir::with_prefix("mortise-").context("cannot make a temporary folder for the savepoint")?;
    let store = Arc::new(Rocks::new(Budget::of(plan).store_bytes / 2).open(folder.path())?);
    kafka::follow(plan, &*store, &mut |_, _| true)?;
    Manifest::load(&*store)?.context("the job has no state to save")?;
    Ok(Snapshot::begin(store)?.stored_in(folder))
}
