//! Reaching the keys that wait: revisiting, repairing and erasing them.

use axum::Json;
use axum::extract::Query;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::versions::describe;
use super::{Expecting, OfStage};
use crate::deploy::{DeploymentView, Erased, KeyRepair, Repaired, WatermarkSet};
use crate::model::Timestamp;
use crate::server::Caller;
use crate::server::fault::blocking;
use crate::server::guard::{Noted, Own, noted};

const KEYS_IN_AUDIT: usize = 20;

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Revisiting {
    /// Of the keys to revisit. All, if absent.
    #[serde(default)]
    pub prefix: String,
}

/// Walks a stage's keys in the background. The job's status shows how far it has come.
#[utoipa::path(post, path = "/api/v1/jobs/{job}/revisit", params(("job" = String, Path), Expecting),
    request_body = Revisiting, responses((status = 200, body = DeploymentView)))]
pub async fn start_revisit(
    caller: Caller,
    Own(job): Own,
    Query(asked): Query<Expecting>,
    Json(Revisiting { prefix }): Json<Revisiting>,
) -> Noted<DeploymentView> {
    let start = move || {
        let live = job.live()?;
        Ok(live.plugin_stage(asked.stage.as_deref())?.start_revisit(&prefix, asked.expected(), &caller.name)?.into())
    };
    noted(blocking(start).await, describe)
}

/// Ends the revisit. The keys that it has reached stay as it left them.
#[utoipa::path(delete, path = "/api/v1/jobs/{job}/revisit", params(("job" = String, Path), OfStage),
    responses((status = 200, body = DeploymentView)))]
pub async fn cancel_revisit(
    caller: Caller,
    Own(job): Own,
    Query(OfStage { stage }): Query<OfStage>,
) -> Noted<DeploymentView> {
    noted(
        blocking(move || Ok(job.live()?.plugin_stage(stage.as_deref())?.cancel_revisit(&caller.name)?.into())).await,
        describe,
    )
}

fn listed(count: usize, names: impl Iterator<Item = String>) -> String {
    let more = if count > KEYS_IN_AUDIT { ", …" } else { "" };
    format!("{count} keys: {}{more}", Vec::from_iter(names.take(KEYS_IN_AUDIT)).join(", "))
}

pub fn repairs_in_audit(repairs: &[KeyRepair]) -> String {
    let named = |own: &KeyRepair| format!("{} {:.100}", if own.delete { "delete" } else { "set" }, own.key);
    listed(repairs.len(), repairs.iter().map(named))
}

/// The audit log must not become one more place that holds them, and a hash of a short key would give it away.
pub fn erasure_in_audit(keys: &[String]) -> String {
    format!("{} keys", keys.len())
}

/// Sets or deletes the state and timers of up to 10,000 keys, in one commit.
#[utoipa::path(post, path = "/api/v1/jobs/{job}/state/repair", params(("job" = String, Path), OfStage),
    request_body = Vec<KeyRepair>, responses((status = 200, body = Repaired)))]
pub async fn repair(
    caller: Caller,
    Own(job): Own,
    Query(OfStage { stage }): Query<OfStage>,
    Json(repairs): Json<Vec<KeyRepair>>,
) -> Noted<Repaired> {
    let detail = repairs_in_audit(&repairs);
    noted(blocking(move || job.live()?.repair(stage.as_deref(), repairs, &caller.name)).await, |_| detail)
}

/// Sets the watermark back to this time, if it has run past that.
#[utoipa::path(post, path = "/api/v1/jobs/{job}/state/watermark", params(("job" = String, Path)),
    request_body = Timestamp, responses((status = 200, body = WatermarkSet)))]
pub async fn set_watermark(caller: Caller, Own(job): Own, Json(at): Json<Timestamp>) -> Noted<WatermarkSet> {
    noted(blocking(move || job.live()?.set_watermark_back(at, &caller.name)).await, |_| at.to_string())
}

/// Removes all that the job holds under up to 10,000 keys, and says where else they may still be.
#[utoipa::path(post, path = "/api/v1/jobs/{job}/state/erase", params(("job" = String, Path), OfStage),
    request_body = Vec<String>, responses((status = 200, body = Erased)))]
pub async fn erase(
    caller: Caller,
    Own(job): Own,
    Query(OfStage { stage }): Query<OfStage>,
    Json(keys): Json<Vec<String>>,
) -> Noted<Erased> {
    let detail = erasure_in_audit(&keys);
    noted(blocking(move || job.live()?.erase(stage.as_deref(), &keys, &caller.name)).await, |_| detail)
}
