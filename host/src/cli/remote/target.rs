//! Which process a command talks to, and about which job.

use std::ops::Deref;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde::Serialize;

use super::client::Client;
use crate::cli::endpoint::Endpoint;
use crate::cli::local;
use crate::cli::terminal::{print_line, printable};
use crate::job;
use crate::sql;

#[derive(clap::Args)]
pub struct Server {
    /// The URL of a `mortise serve`, or of a `mortise run --listen`.
    #[arg(long, value_name = "URL", env = "MORTISE_SERVER")]
    server: Option<String>,
    /// A file with the server's token [default: MORTISE_TOKEN].
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Also trust the certificates in this PEM file.
    #[arg(long, value_name = "FILE", env = "MORTISE_CA_FILE")]
    ca_file: Option<PathBuf>,
    /// Print JSON.
    #[arg(long)]
    pub json: bool,
}

impl Server {
    pub fn client(&self) -> Result<Option<Client>> {
        let Some(url) = self.server.as_deref().filter(|url| !url.is_empty()) else { return Ok(None) };
        let token = local::token(self.token_file.as_deref())?;
        let token = token.with_context(|| format!("{url} needs a token; set MORTISE_TOKEN, or pass --token-file"))?;
        Client::new(url, token, self.ca_file.as_deref()).map(Some)
    }

    /// The server, if one is named and the job's connections are its to give: as for any script, and for a job
    /// file that an operator could not run as it is.
    pub fn hosting(&self, file: &Path) -> Result<Option<Client>> {
        if sql::is_script(file) || sql::load_job(file).is_err() { self.client() } else { Ok(None) }
    }

    pub fn require(&self) -> Result<Client> {
        self.client()?.context("this command is for a `mortise serve`; name it with --server or MORTISE_SERVER")
    }

    /// Prints the answer as JSON if that was asked for, and otherwise as these lines.
    pub fn print<T: Serialize>(&self, answer: &T, lines: impl FnOnce(&T) -> Vec<String>) -> Result<()> {
        if self.json {
            return print_line(&serde_json::to_string_pretty(answer)?);
        }
        lines(answer).iter().try_for_each(|line| print_line(&printable(line)))
    }
}

#[derive(clap::Args)]
pub struct Target {
    /// The job file, a folder with a job.toml, or a running job's name.
    pub job: PathBuf,
    /// Which `mortise run`, if there are several of this job.
    #[arg(long, value_name = "PID")]
    pid: Option<u32>,
    #[command(flatten)]
    pub server: Server,
}

/// A job, and the process that would run it.
pub struct Found {
    pub name: String,
    pub api: Client,
    /// Present if the process is a `mortise run` that was found on this machine.
    pub endpoint: Option<Endpoint>,
}

impl Found {
    pub fn of_run(endpoint: Endpoint) -> Result<Self> {
        let api = Client::new(&endpoint.url, endpoint.token.clone(), None)?;
        Ok(Self { name: endpoint.name.clone(), api, endpoint: Some(endpoint) })
    }

    pub fn job(&self) -> Client {
        self.api.within(["jobs", &self.name])
    }
}

impl Target {
    /// The job file, unless the job was given by name.
    pub fn file(&self) -> Result<Option<PathBuf>> {
        let is_name = job::check_job_name(&self.job.to_string_lossy()).is_ok()
            && self.job.extension().is_none_or(|extension| extension != "toml" && extension != "sql")
            && !(self.job.is_file() || job::in_folder(&self.job).is_some());
        (!is_name).then(|| job::locate(&self.job)).transpose()
    }

    /// The server if one is named, or else the run of this job. A `state` folder stands for the run that uses it.
    pub fn find(&self, state: Option<&Path>) -> Result<Option<Found>> {
        let file = self.file()?;
        if state.is_none()
            && let Some(api) = self.server.client()?
        {
            let name = match file {
                Some(file) => sql::outline_job(&job::read_text(&file)?, &file)?.name,
                None => self.job.display().to_string(),
            };
            return Ok(Some(Found { name, api, endpoint: None }));
        }
        let (file, state) =
            (file.map(|file| file.canonicalize()).transpose()?, state.map(|path| path.canonicalize().ok()));
        let mut runs = Endpoint::running();
        runs.retain(|run| {
            file.as_ref().map_or(self.job == Path::new(&run.name), |file| *file == run.job_file)
                && self.pid.is_none_or(|pid| pid == run.pid)
                && state.as_ref().is_none_or(|state| state.is_some() && *state == run.state)
        });
        if runs.len() > 1 {
            let choices: Vec<_> = runs.iter().map(|run| format!("--pid {}", run.pid)).collect();
            bail!("{} processes run {}; choose one with {}", runs.len(), self.job.display(), choices.join(" or "));
        }
        runs.pop().map(Found::of_run).transpose()
    }

    pub fn require(&self) -> Result<Found> {
        let job = self.job.display();
        self.find(None)?.with_context(|| {
            format!("{job} is not running here; start it with `mortise run`, or name its server with --server")
        })
    }

    /// A command for the same job, to suggest as the next.
    pub fn next(&self, verb: &str) -> String {
        format!("mortise {verb} {}", self.job.display())
    }
}

/// For a command that concerns one stage of the job.
#[derive(clap::Args)]
pub struct StageTarget {
    #[command(flatten)]
    target: Target,
    /// Which stage, if the job has several.
    #[arg(long, value_name = "NAME")]
    pub stage: Option<String>,
}

impl Deref for StageTarget {
    type Target = Target;

    fn deref(&self) -> &Target {
        &self.target
    }
}

impl StageTarget {
    fn narrow(&self, found: Found) -> Found {
        Found { api: found.api.asking_for(self.stage.as_deref()), ..found }
    }

    pub fn find(&self, state: Option<&Path>) -> Result<Option<Found>> {
        Ok(self.target.find(state)?.map(|found| self.narrow(found)))
    }

    pub fn require(&self) -> Result<Found> {
        self.target.require().map(|found| self.narrow(found))
    }

    pub fn next(&self, verb: &str) -> String {
        self.stage.iter().fold(self.target.next(verb), |command, stage| format!("{command} --stage {stage}"))
    }
}
