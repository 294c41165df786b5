//! What a job holds: keys, savepoints and dead letters.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use axum::Json;
use axum::extract::Query;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::OfStage;
use crate::deploy::{self, DeadLetterView, Discarded, LiveJob, Retried};
use crate::format::spellings;
use crate::savepoint::{SavepointInfo, SavepointStore};
use crate::server::fault::{Answer, blocking};
use crate::server::guard::{Noted, Own, noted};
use crate::server::{Caller, Problem, Role};
use crate::state::inspect::{self, KeyView, Overview};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Limit {
    /// How many to list. The default is 10, and the most 10,000.
    limit: Option<u16>,
}

impl Limit {
    pub fn max(&self) -> usize {
        self.limit.unwrap_or(10).min(10_000).into()
    }
}

/// Sizes per state name, the largest keys and the next timers. This reads the job's whole state.
#[utoipa::path(get, path = "/api/v1/jobs/{job}/state", params(("job" = String, Path), OfStage, Limit),
    responses((status = 200, body = Overview)))]
pub async fn get_state(
    Own(job): Own,
    Query(OfStage { stage }): Query<OfStage>,
    Query(limit): Query<Limit>,
) -> Answer<Overview> {
    blocking(move || {
        let live = job.restored()?;
        let stage = live.stage(live.plan().find_stage(stage.as_deref())?);
        Ok(inspect::overview(&*stage.store, limit.max())?.named_by(&*deploy::legend(stage.plan())))
    })
    .await
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Key {
    /// The field's text, or a JSON array for several fields.
    pub key: String,
}

/// One key's committed state and timers.
#[utoipa::path(get, path = "/api/v1/jobs/{job}/state/key", params(("job" = String, Path), Key, OfStage, Limit),
    responses((status = 200, body = KeyView)))]
pub async fn get_key(
    Own(job): Own,
    Query(Key { key }): Query<Key>,
    Query(OfStage { stage }): Query<OfStage>,
    Query(limit): Query<Limit>,
) -> Answer<KeyView> {
    blocking(move || {
        let live = job.restored()?;
        let stage = live.stage(live.plan().find_stage(stage.as_deref())?);
        let found = inspect::find(&*stage.store, live.plan().shards, &spellings(&key), limit.max())?
            .with_context(|| Problem::new(StatusCode::NOT_FOUND, format!("key {key:?} has no state and no timers")))?;
        Ok(found.view(&*deploy::legend(stage.plan()))?)
    })
    .await
}

#[derive(Serialize, Deserialize, ToSchema, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Saving {
    /// A folder or an `s3://` URL in place of the job's own. Only the operator may name one.
    pub to: Option<String>,
    /// Delete all but this many of those taken by hand.
    pub keep: Option<u16>,
}

impl Saving {
    fn savepoint_store(self, live: &LiveJob, caller: &Caller) -> Result<SavepointStore> {
        let SavepointStore { location, job, keep } = live.savepoint_store.clone();
        let forbidden = Problem::new(StatusCode::FORBIDDEN, "only the operator may say where savepoints are kept");
        ensure!(self.to.is_none() || caller.role == Role::Admin, forbidden);
        ensure!(self.keep != Some(0), "`keep` must be at least 1");
        let ceiling = keep.filter(|_| caller.role != Role::Admin).unwrap_or(usize::MAX);
        let keep = self.keep.map(|asked| ceiling.min(asked.into())).or(keep);
        Ok(SavepointStore { location: self.to.unwrap_or(location), job, keep })
    }
}

/// The job's savepoints, from the oldest to the newest.
#[utoipa::path(get, path = "/api/v1/jobs/{job}/savepoints", params(("job" = String, Path), Saving),
    responses((status = 200, body = Vec<SavepointInfo>)))]
pub async fn list_savepoints(
    caller: Caller,
    Own(job): Own,
    Query(saving): Query<Saving>,
) -> Answer<Vec<SavepointInfo>> {
    blocking(move || saving.savepoint_store(&*job.live()?, &caller)?.list()).await
}

/// Saves the job's whole state while it runs.
#[utoipa::path(post, path = "/api/v1/jobs/{job}/savepoints", params(("job" = String, Path)), request_body = Saving,
    responses((status = 200, body = SavepointInfo)))]
pub async fn take_savepoint(caller: Caller, Own(job): Own, Json(saving): Json<Saving>) -> Answer<SavepointInfo> {
    blocking(move || {
        let live = job.live()?;
        ensure!(
            saving.to.is_some() || live.job.spec.durable || live.plan().savepoints.location.is_some(),
            "the job runs without --state, so its folder goes when it ends; say where to keep the savepoint with --to"
        );
        live.savepoint(saving.savepoint_store(&live, &caller)?)
    })
    .await
}

/// The latest dead letters, newest first.
#[utoipa::path(get, path = "/api/v1/jobs/{job}/dead-letters", params(("job" = String, Path), OfStage, Limit),
    responses((status = 200, body = Vec<DeadLetterView>)))]
pub async fn list_dead_letters(
    Own(job): Own,
    Query(OfStage { stage }): Query<OfStage>,
    Query(limit): Query<Limit>,
) -> Answer<Vec<DeadLetterView>> {
    blocking(move || {
        let live = job.restored()?;
        deploy::list_dead_letters(live.store(), live.plan(), stage.as_deref(), limit.max())
    })
    .await
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Retry {
    /// All, if absent.
    pub numbers: Option<Vec<u64>>,
}

/// Feeds dead letters back through the running rule.
#[utoipa::path(post, path = "/api/v1/jobs/{job}/dead-letters/retry", params(("job" = String, Path), OfStage),
    request_body = Retry, responses((status = 200, body = Retried)))]
pub async fn retry_dead_letters(
    Own(job): Own,
    Query(OfStage { stage }): Query<OfStage>,
    Json(Retry { numbers }): Json<Retry>,
) -> Answer<Retried> {
    blocking(move || {
        // The job's own thread looks each letter up in this list.
        ensure!(numbers.as_ref().is_none_or(|numbers| numbers.len() <= 10_000), "name at most 10,000 dead letters");
        job.live()?.retry_dead_letters(numbers, stage)
    })
    .await
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Discard {
    pub numbers: BTreeSet<u64>,
}

/// Forgets dead letters. Their rows in the `dead-letter` output stay.
#[utoipa::path(post, path = "/api/v1/jobs/{job}/dead-letters/discard", params(("job" = String, Path), OfStage),
    request_body = Discard, responses((status = 200, body = Discarded)))]
pub async fn discard_dead_letters(
    Own(job): Own,
    Query(OfStage { stage }): Query<OfStage>,
    Json(Discard { numbers }): Json<Discard>,
) -> Noted<Discarded> {
    let done = blocking(move || job.restored()?.discard_dead_letters(&numbers, stage.as_deref())).await;
    noted(done, |done| format!("{} dead letters", done.discarded))
}
