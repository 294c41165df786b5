//! The command line. Data goes to standard output and all else to standard error.

mod build;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Stream joins on Kafka whose business rules are WebAssembly components.
#[derive(Parser)]
#[command(name = "mortise", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Build(build::Build),
}

/// Ends the process with this status, when a command has already said why.
#[derive(Debug, thiserror::Error)]
#[error("exit status {0}")]
pub(crate) struct Exit(pub u8);

/// Runs the command that the process was started with.
pub fn main() -> ExitCode {
    let outcome = match Arguments::parse().command {
        Command::Build(command) => command.run(),
    };
    match outcome.map_err(anyhow::Error::downcast) {
        Ok(()) => ExitCode::SUCCESS,
        Err(Ok(Exit(status))) => status.into(),
        Err(Err(error)) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
