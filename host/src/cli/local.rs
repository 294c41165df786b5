//! What commands need from this machine: the plugin's file, the state folder, the user.

use std::fs::File;
use std::io::{IsTerminal, Read, stdin};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use indicatif::HumanBytes;
use tempfile::TempDir;

use super::terminal::Terminal;
use crate::commit::Routes;
use crate::deploy::{Candidate, Compile, in_stage};
use crate::job::Plan;
use crate::plugin::Engine;
use crate::rocks::{self, Rocks};
use crate::runtime::{Budget, Manifest};
use crate::savepoint::SavepointStore;
use crate::state::Store;
use crate::{kafka, progress, toolchain};

const MAX_COMPONENT: u64 = crate::server::SingleJob::MAX_COMPONENT_BYTES as u64;

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

pub fn user() -> String {
    std::env::var("USER").unwrap_or_else(|_| format!("user {}", rustix::process::getuid().as_raw()))
}

/// The token in the file, or else in the environment.
pub fn token(file: Option<&Path>) -> Result<Option<String>> {
    let text = match file {
        Some(file) => crate::job::read_text(file)?,
        None => std::env::var("MORTISE_TOKEN").unwrap_or_default(),
    };
    let (token, source) = (text.trim(), file.unwrap_or(Path::new("MORTISE_TOKEN")).display());
    ensure!(file.is_none() || !token.is_empty(), "{source} is empty; put the token in it");
    ensure!(token.bytes().all(|byte| byte.is_ascii_graphic()), "{source} must hold one token, in ASCII with no spaces");
    Ok((!token.is_empty()).then(|| token.to_owned()))
}

pub fn engine() -> Result<Engine> {
    Engine::new(toolchain::cache_folder().join("compiled")).or_else(|error| {
        eprintln!("warning: plugins are compiled anew at every start: {error:#}");
        Engine::uncached()
    })
}

pub fn compiler() -> Result<Compile> {
    let engine = engine()?;
    Ok(Arc::new(move |bytes| progress::during("Compiling the plugin to machine code", || engine.compile(bytes))))
}

/// The component or project that `--plugin` or else the job file names.
pub fn plugin_path<'a>(plan: &'a Plan, flag: Option<&'a Path>) -> Option<&'a Path> {
    flag.or_else(|| plan.plugin.as_ref()?.path.as_deref())
}

/// The rule of every stage. `flag` is for the `stage` of this name, or else for the only one with a plugin.
pub fn candidates(plan: &Plan, flag: Option<&Path>, stage: Option<&str>) -> Result<Vec<Candidate>> {
    let flagged = (flag.is_some() || stage.is_some()).then(|| plan.find_plugin_stage(stage)).transpose()?;
    let of_stage = |(position, name)| {
        in_stage(name, candidate(&plan.stage_alone(position), flag.filter(|_| flagged == Some(position))))
    };
    plan.stage_names().into_iter().enumerate().map(of_stage).collect()
}

/// One stage's rule, built first if it is a stale project.
pub fn candidate(plan: &Plan, flag: Option<&Path>) -> Result<Candidate> {
    Ok(Candidate::of(plan, plugin_path(plan, flag).map(component).transpose()?))
}

/// Reads a component, or builds a project.
pub fn component(path: &Path) -> Result<Arc<[u8]>> {
    let path = if path.is_dir() { toolchain::build(path)? } else { path.to_owned() };
    let (shown, mut bytes) = (path.display(), Vec::new());
    let file = File::open(&path).with_context(|| {
        format!("cannot open the plugin {shown}; build it with `mortise build FOLDER -o {shown}`, or correct the path")
    })?;
    file.take(MAX_COMPONENT + 1).read_to_end(&mut bytes).with_context(|| format!("cannot read the plugin {shown}"))?;
    ensure!(
        bytes.len() as u64 <= MAX_COMPONENT,
        "the plugin {shown} is over the limit of {}",
        HumanBytes(MAX_COMPONENT)
    );
    Ok(bytes.into())
}

/// Asks before something that cannot be undone, unless `--yes` was given.
pub fn confirm(question: &str, yes: bool) -> Result<()> {
    if yes {
        return Ok(());
    }
    ensure!(stdin().is_terminal(), "nothing was changed; pass --yes to go ahead");
    eprint!("{question} [y/N] ");
    let mut answer = String::new();
    stdin().read_line(&mut answer)?;
    ensure!(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"), "nothing was changed");
    Ok(())
}

pub enum StateFolder {
    Kept(PathBuf),
    Temporary(TempDir),
}

impl StateFolder {
    pub fn at(flag: Option<&Path>) -> Result<Self> {
        Ok(match flag {
            Some(path) => Self::Kept(std::path::absolute(path)?),
            None => Self::Temporary(TempDir::with_prefix("mortise-").context("cannot make a temporary state folder")?),
        })
    }

    pub fn path(&self) -> &Path {
        match self {
            Self::Kept(path) => path,
            Self::Temporary(folder) => folder.path(),
        }
    }

    pub fn savepoint_store(&self, plan: &Plan) -> SavepointStore {
        let inside = || self.path().join("savepoints").display().to_string();
        SavepointStore {
            location: plan.savepoints.location.clone().unwrap_or_else(inside),
            job: plan.name.clone(),
            keep: plan.savepoints.keep,
        }
    }

    /// The last commit of a job that this process does not run: from its folder or its changelog.
    pub fn last_commit(&self, plan: &Plan) -> Result<(Arc<dyn Store>, Manifest)> {
        let open = || {
            Rocks::new(Budget::of(plan).store_bytes).open(self.path()).map(|store| Arc::new(store) as Arc<dyn Store>)
        };
        let is_stored = rocks::database_folder(self.path()).is_dir();
        let has_changelog = Routes::new(plan, None).reach_a_topic() && !kafka::owned_by(plan)?.is_empty();
        let missing = || match self {
            Self::Kept(path) => format!("{} holds no state; name the folder that the job ran with", path.display()),
            Self::Temporary(_) => "the job has no changelog; pass the --state folder that it ran with".to_owned(),
        };
        ensure!(is_stored || has_changelog, missing());
        let store = open()?;
        if has_changelog {
            let terminal = Terminal::new(false);
            kafka::follow(plan, &*store, &mut |done, total| {
                terminal.show_progress(&format!("reading the changelog: {done} of {total} records"));
                true
            })?;
            terminal.end_progress();
        }
        let manifest = Manifest::load(&*store)?.with_context(missing)?;
        Ok((store, manifest))
    }
}
