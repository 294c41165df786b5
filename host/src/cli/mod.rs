//! The command line. Data goes to standard output and all else to standard error.

mod build;
mod check;
mod demo;
mod diff;
mod doctor;
mod endpoint;
mod expose;
mod foreground;
mod help;
mod keys;
mod local;
mod new;
mod remote;
mod reset;
mod run;
mod savepoint;
mod serve;
mod sql;
mod state;
mod terminal;
mod test;
mod watch;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

/// Stream joins on Kafka whose business rules are WebAssembly components.
#[derive(Parser)]
#[command(name = "mortise", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Demo(demo::Demo),
    New(new::New),
    Doctor(doctor::Doctor),
    Build(build::Build),
    Test(test::Test),
    Check(check::Check),
    Run(run::Run),
    Diff(diff::Diff),
    Serve(serve::Serve),
    #[command(name = crate::server::manager::COMPILE_COMMAND, hide = true)]
    CompileUpload(serve::CompileUpload),
    #[command(flatten)]
    Remote(remote::Command),
    Sql(sql::Sql),
    State(state::State),
    Repair(keys::Repair),
    Erase(keys::Erase),
    Savepoint(savepoint::Savepoint),
    Reset(reset::Reset),
    Completions(help::Completions),
}

/// Ends the process with this status, when a command has already said why.
#[derive(Debug, thiserror::Error)]
#[error("exit status {0}")]
pub(crate) struct Exit(pub u8);

/// Runs the command that the process was started with.
pub fn main() -> ExitCode {
    // If librdkafka came first, OpenSSL would free its state at exit, under the threads that still use it.
    openssl_sys::init();
    let matches = help::sorted_by_task(Arguments::command()).get_matches();
    let outcome = match Arguments::from_arg_matches(&matches).unwrap_or_else(|error| error.exit()).command {
        Command::Demo(command) => command.run(),
        Command::New(command) => command.run(),
        Command::Doctor(command) => command.run(),
        Command::Build(command) => command.run(),
        Command::Test(command) => command.run(),
        Command::Check(command) => command.run(),
        Command::Run(command) => command.run(),
        Command::Diff(command) => command.run(),
        Command::Serve(command) => command.run(),
        Command::CompileUpload(command) => command.run(),
        Command::Remote(command) => command.run(),
        Command::Sql(command) => command.run(),
        Command::State(command) => command.run(),
        Command::Repair(command) => command.run(),
        Command::Erase(command) => command.run(),
        Command::Savepoint(command) => command.run(),
        Command::Reset(command) => command.run(),
        Command::Completions(command) => command.run(Arguments::command()),
    };
    match outcome.map_err(anyhow::Error::downcast) {
        Ok(()) => ExitCode::SUCCESS,
        Err(Ok(Exit(status))) => status.into(),
        // Whoever reads the output, such as `head`, has seen enough.
        Err(Err(error)) if error.is::<terminal::OutputClosed>() => ExitCode::SUCCESS,
        Err(Err(error)) => {
            eprintln!("error: {}", terminal::printable(&format!("{error:#}")));
            ExitCode::FAILURE
        }
    }
}
