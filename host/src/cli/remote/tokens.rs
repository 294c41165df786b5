//! `token` and `audit`.

use anyhow::Result;
use clap::Subcommand;

use super::target::Server;
use crate::cli::terminal::{table, word};
use crate::job::parse_duration;
use crate::model::{Millis, Timestamp};
use crate::server::Role;
use crate::server::manager::{AuditEntry, Grant, Issued, TokenView};

#[derive(Subcommand)]
pub enum Tokens {
    /// List what each token allows.
    List(Server),
    Create(Create),
    /// Revoke a token, from its next request on.
    Revoke {
        name: String,
        #[command(flatten)]
        server: Server,
    },
}

/// Make a token and print it. It cannot be shown again.
#[derive(clap::Args)]
pub struct Create {
    /// Stands for the token in histories and the audit log.
    name: String,
    /// The tenant whose jobs it reaches.
    #[arg(long, required_unless_present = "admin")]
    tenant: Option<String>,
    /// Reach every job, and manage tenants and tokens.
    #[arg(long, conflicts_with = "tenant")]
    admin: bool,
    /// Change nothing. With --admin, it reads every job and /metrics.
    #[arg(long)]
    read_only: bool,
    /// Refuse the token after this long, as in 90d [default: never].
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    expires_in: Option<Millis>,
    #[command(flatten)]
    server: Server,
}

impl Tokens {
    pub fn run(self) -> Result<()> {
        match self {
            Self::List(server) => {
                let tokens: Vec<TokenView> = server.require()?.get("tokens", &())?;
                let row = |TokenView { grant, created_at }: &TokenView| {
                    let tenant = grant.tenant.clone().unwrap_or_else(|| "(all)".into());
                    let end = match grant.expires_at {
                        Some(end) if grant.has_expired() => format!("{end} (expired)"),
                        Some(end) => end.to_string(),
                        None => "never".to_owned(),
                    };
                    [grant.name.clone(), tenant, word(&grant.role), created_at.to_string(), end]
                };
                let header = ["TOKEN", "TENANT", "ROLE", "CREATED", "EXPIRES"];
                server.print(&tokens, |tokens| table(header, tokens.iter().map(row)))
            }
            Self::Create(Create { name, tenant, admin, read_only, expires_in, server }) => {
                let role = match (read_only, admin) {
                    (true, _) => Role::ReadOnly,
                    (_, true) => Role::Admin,
                    _ => Role::Deploy,
                };
                let expires_at = expires_in.map(|lifetime| Timestamp::now() + lifetime);
                let issued: Issued = server.require()?.post("tokens", &Grant { name, tenant, role, expires_at })?;
                eprintln!("The token is shown only this once. Its user sets MORTISE_TOKEN to it.");
                server.print(&issued, |issued| vec![issued.token.clone()])
            }
            Self::Revoke { name, server } => {
                let revoked: TokenView = server.require()?.within(["tokens", &name]).delete("", &())?;
                eprintln!("Revoked token `{name}`.");
                server.print(&revoked, |_| Vec::new())
            }
        }
    }
}

/// Show who changed what on a server.
#[derive(clap::Args)]
pub struct Audit {
    /// How many of the latest entries to show.
    #[arg(long, value_name = "N", default_value_t = 50)]
    limit: u16,
    #[command(flatten)]
    server: Server,
}

impl Audit {
    pub fn run(self) -> Result<()> {
        let entries: Vec<AuditEntry> = self.server.require()?.get("audit", &[("limit", self.limit)])?;
        let row = |AuditEntry { at, by, request, status, detail, .. }: &AuditEntry| {
            [at.to_string(), by.clone(), status.to_string(), request.clone(), detail.clone().unwrap_or_default()]
        };
        self.server.print(&entries, |all| table(["AT", "BY", "STATUS", "REQUEST", "DETAIL"], all.iter().map(row)))
    }
}
