//! Components, stored with the state by digest, so that a job can be rebuilt from its changelog alone.

use std::sync::Arc;

use anyhow::{Result, ensure};

use super::{Candidate, Deployment};
use crate::model::ShardId;
use crate::plugin;
use crate::state::layout::{self, Table};
use crate::state::{Changes, Direction, Store, Visit};

const CHUNK_BYTES: usize = 512 * 1024;

fn chunk_key(digest: &str, number: u32) -> Vec<u8> {
    layout::row_key(ShardId::CONTROL, Table::Component, &[digest.as_bytes(), &number.to_be_bytes()].concat())
}

fn scan(store: &dyn Store, digest: &str, visit: Visit<'_>) -> Result<()> {
    store.scan(&chunk_key(digest, 0), &chunk_key(digest, u32::MAX), Direction::Ascending, visit)
}

pub fn save(store: &dyn Store, digest: &str, candidate: &Candidate, changes: &mut Changes) -> Result<()> {
    if let Some(component) = &candidate.component
        && store.get(&chunk_key(digest, 0))?.is_none()
    {
        (0..)
            .zip(component.chunks(CHUNK_BYTES))
            .for_each(|(number, chunk)| changes.put(&chunk_key(digest, number), chunk));
    }
    Ok(())
}

pub fn delete(store: &dyn Store, digests: &[String], changes: &mut Changes) -> Result<()> {
    digests.iter().filter(|digest| !digest.is_empty()).try_for_each(|digest| {
        scan(store, digest, &mut |key, _| {
            changes.delete(key);
            true
        })
    })
}

/// The component and config that a deployment ran.
pub fn load(store: &dyn Store, deployment: &Deployment) -> Result<Candidate> {
    let (config, set) = (deployment.config.clone(), deployment.set.clone());
    if deployment.digest.is_empty() {
        return Ok(Candidate { component: None, config, set });
    }
    let mut bytes = Vec::new();
    scan(store, &deployment.digest, &mut |_, chunk| {
        bytes.extend_from_slice(chunk);
        true
    })?;
    let version = &deployment.version;
    ensure!(
        plugin::digest(&bytes) == deployment.digest,
        "the component of version {version} is no longer kept; deploy it again"
    );
    Ok(Candidate { component: Some(Arc::from(bytes)), config, set })
}
