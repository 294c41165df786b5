//! What must be known of a job file before it is known who may run it.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::document::{Document, Section};
use super::setting::Setting;
use super::{Context, Trust, check_job_name, check_length, stage};

/// The name of a job whose file gives none.
pub(super) const UNNAMED: &str = "job";

pub struct Outline {
    pub name: String,
    /// Each stage that names a plugin, with its path.
    pub plugins: Vec<(String, PathBuf)>,
    /// Of compiling a script.
    pub warnings: Vec<String>,
}

/// Reads `name` and each `plugin.path`, and checks nothing else.
pub fn outline(text: &str, file: &Path) -> Result<Outline> {
    check_length(text.len(), file)?;
    let context = Context { file: file.to_owned(), trust: Trust::Operator };
    let document = Document::parse(text.trim_start_matches('\u{feff}'), &context)?;
    let name = document.root().read("name", |name| name.blame(check_job_name(name.text()?)).and(name.text()))?;
    let path = |table: Section<'_>| table.read("plugin", |plugin| plugin.section()?.read("path", Setting::path));
    let mut plugins = Vec::from_iter(path(document.root())?.flatten().map(|path| (String::new(), path)));
    for section in document.root().list("stage", stage::MAX_STAGES)? {
        let name = section.require("name", "\"by-order\"")?.text()?;
        plugins.extend(path(section)?.flatten().map(|path| (name.to_owned(), path)));
    }
    Ok(Outline { name: name.unwrap_or(UNNAMED).to_owned(), plugins, warnings: Vec::new() })
}
