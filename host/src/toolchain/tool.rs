//! Finding, running and reporting on other programs.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fmt};

use anyhow::{Context, Result, bail};

use super::embedded;
use super::stamp::digest;
use crate::progress;

/// Where Mortise keeps the tools that it installs, and anything else that it can make again.
pub fn cache_folder() -> PathBuf {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let folder = variable("MORTISE_CACHE").unwrap_or_else(|| {
        let home = || env::home_dir().unwrap_or_else(env::temp_dir);
        variable("XDG_CACHE_HOME").unwrap_or_else(|| home().join(".cache")).join("mortise")
    });
    // Tools run in other folders.
    std::path::absolute(&folder).unwrap_or(folder)
}

/// One line of `mortise doctor`.
pub struct ToolReport {
    pub language: &'static str,
    pub tool: &'static str,
    /// Whether a build can go ahead without the user installing this.
    pub ready: bool,
    /// If ready, the version. If not, how to install it.
    pub detail: String,
}

impl ToolReport {
    /// `version` is none for a missing tool.
    pub(super) fn new(language: &'static str, tool: &'static str, version: Option<String>, install: &str) -> Self {
        let ready = version.is_some();
        let detail = version.unwrap_or_else(|| install.to_owned());
        Self { language, tool, ready, detail }
    }

    /// Fails, with the install command, if the tool is missing.
    pub(super) fn require(self) -> Result<()> {
        if !self.ready {
            bail!("{} plugins need {}. Install it: {}", self.language, self.tool, self.detail);
        }
        Ok(())
    }
}

impl fmt::Display for ToolReport {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (state, lead) = if self.ready { ("ok", "") } else { ("missing", "install: ") };
        write!(out, "{state:<8} {:<11} {:<30} {lead}{}", self.language, self.tool, self.detail)
    }
}

/// The first line that a command prints, if it exists and succeeds.
pub(super) fn first_line(command: &mut Command) -> Option<String> {
    let output = command.stdin(Stdio::null()).output().ok()?;
    let text = String::from_utf8_lossy(&output.stdout);
    output.status.success().then(|| text.lines().next().unwrap_or_default().to_owned())
}

/// Runs a tool and returns its standard output. What it says on standard error is passed on if it
/// succeeds, and becomes the error if it fails.
pub(super) fn run(command: &mut Command) -> Result<String> {
    let program = Path::new(command.get_program()).file_name().unwrap_or_default();
    let program = program.to_string_lossy().into_owned();
    // A job may be reading its records from standard input.
    let output = progress::during(&format!("Running {program}"), || command.stdin(Stdio::null()).output());
    let output = output.with_context(|| format!("cannot run {program}"))?;
    let stdout = String::from_utf8_lossy(&output.stdout);
    let stderr = String::from_utf8_lossy(&output.stderr);
    if !output.status.success() {
        bail!("{program} failed:\n{}", format!("{stdout}{stderr}").trim_end());
    }
    eprint!("{stderr}");
    Ok(stdout.into_owned())
}

/// Creates a folder and keeps other builds out of it until the returned file is dropped.
pub(super) fn lock(folder: &Path) -> Result<File> {
    let acquire = || -> std::io::Result<File> {
        fs::create_dir_all(folder)?;
        let file = File::create(folder.join(".lock"))?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => {
                eprintln!("Waiting for another build to finish with {}", folder.display());
                file.lock()?;
            }
            other => other?,
        }
        Ok(file)
    };
    acquire().with_context(|| format!("cannot write to {}", folder.display()))
}

/// Fills `folder` by calling `install`, unless it was last filled from the same `recipe`.
pub(super) fn install_once(folder: &Path, recipe: &[u8], install: impl FnOnce() -> Result<()>) -> Result<()> {
    let result = folder.join(".installed");
    if fs::read(&result).is_ok_and(|installed| installed == recipe) {
        return Ok(());
    }
    if folder.exists() {
        fs::remove_dir_all(folder).with_context(|| format!("cannot clear {}", folder.display()))?;
    }
    fs::create_dir_all(folder)?;
    install()?;
    Ok(fs::write(result, recipe)?)
}

/// Tools that Mortise installs into the cache folder on first use, at exact versions.
pub(super) struct PinnedTools {
    pub language: &'static str,
    pub name: &'static str,
    /// The embedded file that states the versions.
    pub pins: &'static str,
}

impl PinnedTools {
    /// Named after the pins, so that two versions of Mortise can share the cache folder.
    fn folder(&self) -> PathBuf {
        let pins = digest(embedded::file(self.pins));
        cache_folder().join(format!("tools/{}-{}", self.name, &pins[..12]))
    }

    /// Returns the folder that holds the tools. `install` fills it, if nobody has yet.
    pub fn ensure(&self, install: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
        let _lock = lock(&self.folder())?;
        let files = self.folder().join("files");
        install_once(&files, embedded::file(self.pins), || {
            eprintln!("Installing {} into {}", self.name, self.folder().display());
            install(&files).with_context(|| format!("cannot install {}", self.name))
        })?;
        Ok(files)
    }

    pub fn report(&self) -> ToolReport {
        let state = if self.folder().join("files/.installed").exists() {
            format!("in {}", self.folder().display())
        } else {
            "the first build installs it".to_owned()
        };
        ToolReport::new(self.language, self.name, Some(state), "")
    }
}
