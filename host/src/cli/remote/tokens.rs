//! `token` and `audit`.

use anyhow::Result;
use clap::Subcommand;

use super::target::Server;
use crate::cli::terminal::{table, word};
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
    #[command(flatten)]
    server: Server,
}

impl Tokens {
    pub fn run(self) -> Result<()> {
        match self {
            Self::List(server) => {
                let tokens: Vec<TokenView> = server.require()?.get("tokens", &())?;
                let row = |TokenView { grant: Grant { name, tenant, role }, created_at }: &TokenView| {
                    [name.clone(), tenant.clone().unwrap_or_else(|| "(all)".into()), word(role), created_at.to_string()]
                };
                server.print(&tokens, |tokens| table(["TOKEN", "TENANT", "ROLE", "CREATED"], tokens.iter().map(row)))
            }
            Self::Create(Create { name, tenant, admin, read_only, server }) => {
                let role = match (read_only, admin) {
                    (true, _) => Role::ReadOnly,
                    (_, true) => Role::Admin,
                    _ => Role::Deploy,
                };
                let issued: Issued = server.require()?.post("tokens", &Grant { name, tenant, role })?;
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
