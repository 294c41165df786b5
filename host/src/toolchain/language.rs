//! The languages that a plugin can be written in, and what each must provide.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::c::C;
use super::go::Go;
use super::javascript::JavaScript;
use super::python::Python;
use super::rust::Rust;
use super::{Project, ToolReport};

/// A language that `mortise new` can start a project in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Language {
    Rust,
    #[value(alias = "py")]
    Python,
    #[value(name = "typescript", alias = "ts")]
    TypeScript,
    #[value(name = "javascript", alias = "js")]
    JavaScript,
    Go,
    C,
}

impl Language {
    /// What follows a rule's name in the name of its folder under `plugins/`.
    pub(super) fn template_suffix(self) -> &'static str {
        match self {
            Self::Rust => "",
            Self::Python => "-python",
            Self::TypeScript => "-ts",
            Self::JavaScript => "-js",
            Self::Go => "-go",
            Self::C => "-c",
        }
    }
}

/// How the projects of one language are recognised, built and started.
pub(super) trait Toolchain: Sync {
    /// The SDK's folder under `guest-sdk/`.
    fn sdk(&self) -> &'static str;

    /// The file at the top of a folder that marks it as a project of this language. Any one will do.
    fn markers(&self) -> &'static [&'static str];

    /// Whether a change to this file, given relative to the project, calls for a new build.
    fn is_source(&self, file: &Path) -> bool;

    /// Returns the component. The project is locked, and [`Project::sdk`] and [`Project::wit`] exist.
    fn compile(&self, project: &Project) -> Result<Vec<u8>>;

    /// If `compile` took a snapshot of an interpreter, the files that went into it, beside the SDK.
    fn snapshot_files(&self, _project: &Project) -> Result<Option<Vec<PathBuf>>> {
        Ok(None)
    }

    /// Makes a fresh copy of a template stand alone: names it, and points it at [`Project::sdk`].
    /// Needs none of the language's tools.
    fn adopt(&self, project: &Project, name: &str) -> Result<()>;

    /// The state of each tool that `compile` needs.
    fn tools(&self) -> Vec<ToolReport>;
}

/// In the order in which their markers are tried.
pub(super) const TOOLCHAINS: &[&dyn Toolchain] = &[&Rust, &Python, &JavaScript, &Go, &C];

pub(super) fn recognise(project: &Project) -> Result<&'static dyn Toolchain> {
    let is_present = |marker: &&str| project.folder().join(marker).is_file();
    let found = TOOLCHAINS.iter().find(|each| each.markers().iter().any(is_present));
    found.copied().with_context(|| {
        let markers: Vec<_> = TOOLCHAINS.iter().flat_map(|each| each.markers()).copied().collect();
        format!(
            "{} is not a plugin project: it has none of {}. Start one with `mortise new NAME --lang LANG`",
            project.folder().display(),
            markers.join(", ")
        )
    })
}
