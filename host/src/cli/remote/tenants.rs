//! `tenant`.

use anyhow::Result;
use clap::Subcommand;
use indicatif::{HumanBytes, HumanCount};

use super::target::Server;
use crate::cli::terminal::table;
use crate::job::parse_size;
use crate::server::manager::{Quotas, Tenant, TenantView};

#[derive(Subcommand)]
pub enum Tenants {
    /// List tenants, with what they use of their quotas.
    List(Server),
    Set(Set),
    /// Delete a tenant that has no jobs, and revoke its tokens.
    Delete {
        name: String,
        #[command(flatten)]
        server: Server,
    },
}

/// Create a tenant, or change those of its settings that are given.
#[derive(clap::Args)]
pub struct Set {
    name: String,
    /// What the names of its jobs and topics start with. Repeat it for several [default: NAME.].
    #[arg(long)]
    prefix: Vec<String>,
    /// The connections that it may use, from the server's connections.toml.
    #[arg(long, value_name = "NAME", num_args = 0.., value_delimiter = ',')]
    connections: Option<Vec<String>>,
    /// Its share of the workers, against other tenants' weights.
    #[arg(long, value_name = "N")]
    cpu_weight: Option<u32>,
    /// How many jobs it may have.
    #[arg(long, value_name = "N")]
    jobs: Option<usize>,
    /// The memory of all its plugins together.
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    guest_memory: Option<usize>,
    /// The most that one job's `memory` may be.
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    job_memory: Option<usize>,
    /// The state of all its jobs together.
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    state: Option<usize>,
    /// The timers of all its jobs together.
    #[arg(long, value_name = "N")]
    timers: Option<u64>,
    /// Output a second.
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    output_rate: Option<usize>,
    /// Plugins' log lines a second.
    #[arg(long, value_name = "N")]
    log_rate: Option<u32>,
    #[command(flatten)]
    server: Server,
}

impl Tenants {
    pub fn run(self) -> Result<()> {
        match self {
            Self::List(server) => {
                let tenants: Vec<TenantView> = server.require()?.get("tenants", &())?;
                server.print(&tenants, |tenants| lines(tenants))
            }
            Self::Set(set) => set.run(),
            Self::Delete { name, server } => {
                let deleted: Tenant = server.require()?.within(["tenants", &name]).delete("", &())?;
                eprintln!("Deleted tenant `{name}` and its tokens. Its topics stay.");
                server.print(&deleted, |_| Vec::new())
            }
        }
    }
}

impl Set {
    fn run(self) -> Result<()> {
        let (api, name) = (self.server.require()?, &self.name);
        let known = api.get::<Vec<TenantView>>("tenants", &())?.into_iter().find(|tenant| tenant.name == *name);
        let is_new = known.is_none();
        let new =
            || Tenant { topic_prefixes: vec![format!("{name}.")], connections: vec![], quotas: Quotas::default() };
        let Tenant { topic_prefixes, connections, quotas } = known.map_or_else(new, |tenant| tenant.settings);
        let settings = Tenant {
            topic_prefixes: if self.prefix.is_empty() { topic_prefixes } else { self.prefix.clone() },
            connections: self.connections.clone().unwrap_or(connections),
            quotas: self.amend(quotas),
        };
        let tenant: TenantView = api.within(["tenants", name]).put("", &settings)?;
        self.server.print(&tenant, |tenant| lines(std::slice::from_ref(tenant)))?;
        if is_new {
            eprintln!("Next: mortise token create {name}-deploy --tenant {name}");
        }
        Ok(())
    }

    fn amend(&self, old: Quotas) -> Quotas {
        Quotas {
            cpu_weight: self.cpu_weight.unwrap_or(old.cpu_weight),
            jobs: self.jobs.unwrap_or(old.jobs),
            guest_memory_bytes: self.guest_memory.unwrap_or(old.guest_memory_bytes),
            job_memory_bytes: self.job_memory.unwrap_or(old.job_memory_bytes),
            state_bytes: self.state.map_or(old.state_bytes, |bytes| bytes as u64),
            timers: self.timers.unwrap_or(old.timers),
            output_bytes_per_second: self.output_rate.map_or(old.output_bytes_per_second, |bytes| bytes as u64),
            log_lines_per_second: self.log_rate.unwrap_or(old.log_lines_per_second),
        }
    }
}

fn lines(tenants: &[TenantView]) -> Vec<String> {
    let size = |used, max| format!("{} of {}", HumanBytes(used), HumanBytes(max));
    let row = |TenantView { name, settings: Tenant { topic_prefixes, connections, quotas }, usage }: &TenantView| {
        [
            name.clone(),
            topic_prefixes.join(","),
            connections.join(","),
            quotas.cpu_weight.to_string(),
            format!("{} of {}", usage.jobs, quotas.jobs),
            size(usage.guest_memory_bytes as u64, quotas.guest_memory_bytes as u64),
            size(usage.state_bytes, quotas.state_bytes),
            format!("{} of {}", HumanCount(usage.timers), HumanCount(quotas.timers)),
            format!("{}/s", HumanBytes(quotas.output_bytes_per_second)),
        ]
    };
    let head = ["TENANT", "PREFIXES", "CONNECTIONS", "CPU", "JOBS", "GUEST MEMORY", "STATE", "TIMERS", "OUTPUT"];
    table(head, tenants.iter().map(row))
}
