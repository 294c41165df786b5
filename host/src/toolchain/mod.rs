//! Turns a plugin's source folder into a component, and starts new plugin projects.
//!
//! Each language is one file that implements [`Toolchain`]. Nothing here knows of jobs.

mod c;
mod component;
mod embedded;
mod go;
mod javascript;
mod language;
mod origin;
mod project;
mod python;
mod rust;
mod stamp;
mod template;
mod tool;
mod wasip1;

use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result};

pub use language::Language;
use language::{TOOLCHAINS, Toolchain};
pub use origin::origin;
use project::Project;
use stamp::Stamp;
pub use template::new_project;
pub use tool::{ToolReport, cache_folder};

/// Builds the plugin in `folder`, unless it is up to date, and returns the path of its component.
///
/// Progress goes to standard error. Several processes may build one folder at once.
pub fn build(folder: &Path) -> Result<PathBuf> {
    let project = Project::open(folder)?;
    let toolchain = language::recognise(&project)?;
    let _lock = tool::lock(&project.work())?;
    project.write_sdk(toolchain)?;

    let component = project.work().join("plugin.wasm");
    // Taken before compiling, so that an edit made meanwhile leaves the component stale.
    let stamp = Stamp::take(&project, toolchain)?;
    if component.exists() && stamp.is_saved(&project) {
        return Ok(component);
    }
    // A job file names its project from its own folder, as in `scenarios/jobs/../..`.
    let is_roundabout = folder.components().any(|part| part == Component::ParentDir);
    let folder = if is_roundabout { project.folder() } else { folder };
    eprintln!("Building {}", folder.display());
    let mut bytes =
        toolchain.compile(&project).with_context(|| format!("cannot build the plugin in {}", folder.display()))?;
    if let Some(inputs) = stamp.snapshot_inputs(&project, toolchain)? {
        origin::append(&mut bytes, &inputs);
    }
    Stamp::forget(&project)?;
    project::write_file(&component, &bytes)?;
    stamp.save(&project, toolchain)?;
    Ok(component)
}

/// The files whose change makes the plugin in `folder` stale. Runs no tool, so it can be polled.
pub fn sources(folder: &Path) -> Result<Vec<PathBuf>> {
    let project = Project::open(folder)?;
    project.sources(language::recognise(&project)?)
}

/// Looks for the tools of every language. Installs nothing.
pub fn doctor() -> Vec<ToolReport> {
    TOOLCHAINS.iter().flat_map(|each| each.tools()).collect()
}
