//! No node has the whole state, so a savepoint is made from the changelog.

use std::sync::Arc;

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::job::Plan;
use crate::kafka;
use crate::rocks::Rocks;
use crate::runtime::{Budget, Manifest};
use crate::savepoint::{Listed, Reason, Shelf};

/// Disturbs no node, but needs room for the whole state in the temporary folder.
pub fn savepoint(plan: &Plan, shelf: &Shelf) -> Result<Listed> {
    let folder = TempDir::with_prefix("mortise-").context("cannot make a temporary folder for the savepoint")?;
    let store = Arc::new(Rocks::new(Budget::of(plan).store_bytes / 2).open(folder.path())?);
    kafka::follow(plan, &*store, &mut |_, _| true)?;
    Manifest::load(&*store)?.context("the job has no state to save")?;
    shelf.take(store, Reason::Manual)?.finish()
}
