//! The versions that a job has run. One row of JSON, which changes in the commit that switches.

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use super::Version;
use crate::model::wire::Damaged;
use crate::model::{ShardId, Timestamp};
use crate::shard::Revisit;
use crate::state::layout::{self, Table};
use crate::state::{Changes, Store};

const MAX_DEPLOYMENTS: usize = 50;
const KEPT_COMPONENTS: usize = 5;
/// Savepoints lie outside a tenant's quota, so not every migration's can stay.
const KEPT_WAYS_BACK: usize = 3;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct History {
    /// The last one runs.
    pub deployments: Vec<Deployment>,
    /// The version that the job file last called for. A restart deploys the file's only if that has changed.
    pub from_job_file: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Deployment {
    /// Counts from 1.
    pub number: u32,
    /// Tells this deployment from one that was given its number and never committed.
    pub id: u32,
    /// What outputs carry in the header `mortise-version`.
    pub version: String,
    /// The component's SHA-256.
    pub digest: String,
    /// A JSON object.
    pub config: String,
    pub state_version: u32,
    pub oldest_state_version: u32,
    pub by: String,
    pub at: Timestamp,
    /// Why, if it is a rollback or a revisit.
    pub note: Option<String>,
    /// The number of the deployment that a rollback returns to.
    pub replaces: Option<u32>,
    pub probation_until: Option<Timestamp>,
    /// The savepoint of the state that it started from.
    pub savepoint: Option<String>,
    /// The paths in the config that `--set` has put over the job file's.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub set: Vec<String>,
    /// The digest of the job's shape. Every stage gets a deployment when that changes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shape: Option<String>,
    /// How that differs from the one before.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub shape_changes: Vec<String>,
    /// That change has deleted state.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub discards_state: bool,
    /// It goes on under later deployments, until a rollback or a cancellation.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revisit: Option<StoredRevisit>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StoredRevisit {
    /// That of the deployment that began it.
    pub number: u32,
    pub prefix: String,
    pub began: Timestamp,
}

impl Deployment {
    pub(super) fn new(version: &Version, by: &str) -> Self {
        Self {
            number: 0,
            id: fastrand::u32(..),
            version: version.label.clone(),
            digest: version.digest.clone(),
            config: version.config.clone(),
            state_version: *version.readable().end(),
            oldest_state_version: *version.readable().start(),
            by: by.to_owned(),
            at: Timestamp::now(),
            note: None,
            replaces: None,
            probation_until: None,
            savepoint: None,
            set: Vec::new(),
            shape: None,
            shape_changes: Vec::new(),
            discards_state: false,
            revisit: None,
        }
    }

    /// This version again, so that a further rollback goes further back.
    pub(super) fn repeated(&self, by: &str, note: String) -> Self {
        let (id, by, at) = (fastrand::u32(..), by.to_owned(), Timestamp::now());
        Self {
            id,
            by,
            at,
            note: Some(note),
            probation_until: None,
            shape_changes: Vec::new(),
            revisit: None,
            ..self.clone()
        }
    }

    /// A deployment of the version that takes the place of this one.
    pub(super) fn followed_by(&self, next: Self) -> Self {
        Self { replaces: Some(self.number), revisit: self.revisit.clone(), ..next }
    }

    /// The revisit that a deployment after this one begins.
    pub(super) fn next_revisit(&self, prefix: &str) -> StoredRevisit {
        StoredRevisit { number: self.number + 1, prefix: prefix.to_owned(), began: Timestamp::now() }
    }

    pub(super) fn revisit(&self) -> Option<Revisit> {
        self.revisit.as_ref().map(|own| Revisit { id: own.number, prefix: own.prefix.clone().into(), began: own.began })
    }

    pub(super) fn readable(&self) -> std::ops::RangeInclusive<u32> {
        self.oldest_state_version..=self.state_version
    }

    /// Refuses the deployment if keys may be stored in a state version that it cannot read.
    pub(super) fn check_reads(&self, stored: impl IntoIterator<Item = u32>) -> Result<()> {
        let (version, oldest, newest) = (&self.version, self.oldest_state_version, self.state_version);
        match stored.into_iter().find(|stored| !self.readable().contains(stored)) {
            None => Ok(()),
            Some(stored) if stored > newest => bail!(
                "version {version} reads state up to version {newest}, but the job has state of version {stored}; \
                 `mortise rollback --with-state` returns to the state from before the last deploy"
            ),
            Some(stored) => bail!(
                "version {version} migrates state from version {oldest} on, but the job has state of version {stored}; \
                 first deploy a version that migrates it, and wait until `mortise status` shows none left"
            ),
        }
    }
}

impl History {
    pub(super) fn key() -> [u8; 3] {
        layout::table_prefix(ShardId::CONTROL, Table::History)
    }

    pub fn load(store: &dyn Store) -> Result<Self> {
        Self::decode(store.get(&Self::key())?.as_deref())
    }

    pub(super) fn decode(row: Option<&[u8]>) -> Result<Self> {
        Ok(row.map(|row| serde_json::from_slice(row).map_err(|_| Damaged)).transpose()?.unwrap_or_default())
    }

    pub(super) fn save(&self, changes: &mut Changes) {
        changes.put(&Self::key(), &serde_json::to_vec(self).expect("plain data always serialises"));
    }

    pub fn current(&self) -> Option<&Deployment> {
        self.deployments.last()
    }

    /// The deployment that a rollback returns to.
    pub fn previous(&self) -> Option<&Deployment> {
        self.replaced_by(self.current()?)
    }

    fn replaced_by(&self, later: &Deployment) -> Option<&Deployment> {
        self.deployments.iter().find(|deployment| Some(deployment.number) == later.replaces)
    }

    /// The savepoints without which rollbacks could not get past a migration, or a change that deleted state.
    pub(super) fn ways_back(&self) -> impl Iterator<Item = String> {
        let migrated =
            |later: &Deployment| self.replaced_by(later).is_some_and(|old| old.state_version < later.state_version);
        let needed = self.line().filter(move |later| later.discards_state || migrated(later));
        needed.filter_map(|deployment| deployment.savepoint.clone()).take(KEPT_WAYS_BACK)
    }

    /// The deployment that runs, and then each that a further rollback returns to.
    pub(super) fn line(&self) -> impl Iterator<Item = &Deployment> {
        std::iter::successors(self.current(), |later| self.replaced_by(later))
    }

    /// The shape that a rollback returns to, if that is another.
    pub(super) fn previous_shape(&self) -> Option<&str> {
        self.previous()?
            .shape
            .as_deref()
            .filter(|shape| Some(*shape) != self.current().and_then(|own| own.shape.as_deref()))
    }

    /// Adds the deployment, and gives the digests of the components that are no longer kept.
    pub(super) fn push(&mut self, deployment: Deployment) -> Vec<String> {
        let mut dropped = self.kept_digests();
        let shape = deployment.shape.clone().or_else(|| self.current()?.shape.clone());
        self.deployments.push(Deployment {
            number: self.current().map_or(1, |last| last.number + 1),
            shape,
            ..deployment
        });
        self.deployments.drain(..self.deployments.len().saturating_sub(MAX_DEPLOYMENTS));
        let kept = self.kept_digests();
        dropped.retain(|digest| !kept.contains(digest));
        dropped
    }

    fn kept_digests(&self) -> Vec<String> {
        let mut kept: Vec<String> = Vec::new();
        for deployment in self.previous().into_iter().chain(self.deployments.iter().rev()) {
            if kept.len() < KEPT_COMPONENTS && !kept.contains(&deployment.digest) {
                kept.push(deployment.digest.clone());
            }
        }
        kept
    }
}
