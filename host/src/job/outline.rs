//! What must be known of a job file before it is known who may run it.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::document::Document;
use super::setting::Setting;
use super::{Context, Trust, check_job_name, check_length};

/// The name of a job whose file gives none.
pub(super) const UNNAMED: &str = "job";

pub struct Outline {
    pub name: String,
    pub plugin: Option<PathBuf>,
}

/// Reads `name` and `plugin.path`, and checks nothing else.
pub fn outline(text: &str, file: &Path) -> Result<Outline> {
    check_length(text.len(), file)?;
    let context = Context { file: file.to_owned(), trust: Trust::Operator };
    let document = Document::parse(text.trim_start_matches('\u{feff}'), &context)?;
    let name = document.root().read("name", |name| name.blame(check_job_name(name.text()?)).and(name.text()))?;
    let plugin = document.root().read("plugin", |plugin| plugin.section()?.read("path", Setting::path))?;
    Ok(Outline { name: name.unwrap_or(UNNAMED).to_owned(), plugin: plugin.flatten() })
}
