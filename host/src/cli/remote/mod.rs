//! The commands that act on a running job, through the API of a `mortise run` or a `mortise serve`.

mod client;
mod dead_letters;
mod delete;
mod deploy;
mod history;
mod logs;
mod revisit;
mod shadow;
mod status;
mod target;
mod tenants;
mod tokens;

use anyhow::Result;
use clap::Subcommand;

pub use deploy::{Upload, report};
pub use target::{Server, StageTarget, Target};

#[derive(Subcommand)]
pub enum Command {
    Deploy(deploy::Deploy),
    List(status::List),
    /// Show what a running job is doing, and what holds it back.
    Status(StageTarget),
    Logs(logs::Logs),
    Tail(logs::Tail),
    /// Commit, and read nothing more until the job is resumed.
    Pause {
        #[command(flatten)]
        target: Target,
        /// Pause only the shards of this node of a cluster.
        #[arg(long)]
        this_node: bool,
    },
    /// Let a paused or failed job go on from its last commit.
    Resume(Target),
    /// List the versions that a running job has had.
    History(StageTarget),
    Rollback(history::Rollback),
    /// Show how a job's shadow has differed from the live version so far.
    Shadow(StageTarget),
    Promote(shadow::Promote),
    /// Stop a job's shadow.
    Discard(shadow::OfShadow),
    Revisit(revisit::Revisit),
    Trace(logs::Trace),
    DeadLetters(dead_letters::DeadLetters),
    Delete(delete::Delete),
    /// Manage a server's tenants and their quotas.
    #[command(subcommand)]
    Tenant(tenants::Tenants),
    /// Manage a server's tokens.
    #[command(subcommand)]
    Token(tokens::Tokens),
    Audit(tokens::Audit),
}

impl Command {
    pub fn run(self) -> Result<()> {
        let only_reads = matches!(
            self,
            Self::List(_)
                | Self::Status(_)
                | Self::Logs(_)
                | Self::Tail(_)
                | Self::History(_)
                | Self::Shadow(_)
                | Self::Trace(_)
                | Self::Audit(_)
        );
        self.dispatch().map_err(|error| match error.downcast_ref::<reqwest::Error>() {
            Some(lost) if !only_reads && !lost.is_connect() && !lost.is_builder() => error.context(
                "the answer was lost, so a change may have happened; look at `mortise status` and `mortise history` \
                 before you repeat it",
            ),
            _ => error,
        })
    }

    fn dispatch(self) -> Result<()> {
        match self {
            Self::Deploy(command) => command.run(),
            Self::List(command) => command.run(),
            Self::Status(target) => status::show(&target),
            Self::Logs(command) => command.run(),
            Self::Tail(command) => command.run(),
            Self::Pause { target, this_node } => {
                status::switch(&target, if this_node { "pause-node" } else { "pause" })
            }
            Self::Resume(target) => status::switch(&target, "resume"),
            Self::History(target) => history::show(&target),
            Self::Rollback(command) => command.run(),
            Self::Shadow(target) => shadow::show(&target),
            Self::Promote(command) => command.run(),
            Self::Revisit(command) => command.run(),
            Self::Discard(target) => shadow::discard(&target),
            Self::Trace(command) => command.run(),
            Self::DeadLetters(command) => command.run(),
            Self::Delete(command) => command.run(),
            Self::Tenant(command) => command.run(),
            Self::Token(command) => command.run(),
            Self::Audit(command) => command.run(),
        }
    }
}
