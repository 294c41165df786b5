//! Tenants, tokens and the audit log.

use axum::Json;
use axum::extract::{Path, Query, State};

use super::Shared;
use super::state::Limit;
use crate::server::Caller;
use crate::server::fault::{Answer, blocking};
use crate::server::guard::{Admin, Noted, noted};
use crate::server::manager::{AuditEntry, Grant, Issued, Tenant, TenantView, TokenView};

/// Tenants with their quotas and usage. A tenant's token shows only that tenant.
#[utoipa::path(get, path = "/api/v1/tenants", responses((status = 200, body = Vec<TenantView>)))]
pub async fn list_tenants(State(backend): Shared, caller: Caller) -> Answer<Vec<TenantView>> {
    Ok(Json(backend.served()?.tenants(&caller)))
}

/// Creates a tenant, or replaces its settings.
#[utoipa::path(put, path = "/api/v1/tenants/{tenant}", params(("tenant" = String, Path)), request_body = Tenant,
    responses((status = 200, body = TenantView)))]
pub async fn set_tenant(
    Admin(backend): Admin,
    Path(name): Path<String>,
    Json(tenant): Json<Tenant>,
) -> Noted<TenantView> {
    let view = blocking(move || backend.served()?.set_tenant(&name, &tenant)).await;
    noted(view, |view| serde_json::json!(view.settings).to_string())
}

/// Deletes a tenant that has no jobs, and revokes its tokens.
#[utoipa::path(delete, path = "/api/v1/tenants/{tenant}", params(("tenant" = String, Path)),
    responses((status = 200, body = Tenant)))]
pub async fn delete_tenant(Admin(backend): Admin, Path(name): Path<String>) -> Answer<Tenant> {
    blocking(move || backend.served()?.delete_tenant(&name)).await
}

/// What each token allows. The tokens themselves are not kept.
#[utoipa::path(get, path = "/api/v1/tokens", responses((status = 200, body = Vec<TokenView>)))]
pub async fn list_tokens(Admin(backend): Admin) -> Answer<Vec<TokenView>> {
    Ok(Json(backend.served()?.tokens()))
}

/// Makes a token.
#[utoipa::path(post, path = "/api/v1/tokens", request_body = Grant, responses((status = 200, body = Issued)))]
pub async fn create_token(Admin(backend): Admin, Json(grant): Json<Grant>) -> Noted<Issued> {
    noted(blocking(move || backend.served()?.create_token(grant)).await, |made| {
        serde_json::json!(made.grant).to_string()
    })
}

/// Revokes a token from the next request on.
#[utoipa::path(delete, path = "/api/v1/tokens/{name}", params(("name" = String, Path)),
    responses((status = 200, body = TokenView)))]
pub async fn revoke_token(Admin(backend): Admin, Path(name): Path<String>) -> Answer<TokenView> {
    blocking(move || backend.served()?.revoke_token(&name)).await
}

/// The latest changes and refused attempts, oldest first.
#[utoipa::path(get, path = "/api/v1/audit", params(Limit), responses((status = 200, body = Vec<AuditEntry>)))]
pub async fn get_audit(Admin(backend): Admin, Query(limit): Query<Limit>) -> Answer<Vec<AuditEntry>> {
    blocking(move || backend.served()?.audit.latest(limit.max())).await
}
