//! The job file, checked into a plan.

mod advice;
mod aggregate;
mod arrangement;
mod catalogue;
mod connections;
mod decoding;
mod definition;
mod document;
mod expressions;
mod input;
mod join;
mod join_plan;
mod keep;
mod limits;
mod lookup;
mod metadata;
mod names;
mod outline;
mod output;
mod output_format;
mod plan;
mod plugin;
mod root;
mod script_identity;
mod select;
mod select_plan;
mod select_scope;
mod setting;
mod stage;
mod stage_plan;
#[cfg(test)]
mod tests;
mod topics;
mod trust;
mod units;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};

pub use arrangement::{Arrangement, Claim, Inheritance};
pub use catalogue::read_connections;
pub use connections::is_controlled_property;
pub use decoding::{Decoding, Encoding, KeyFormat, Pattern};
pub use definition::{Definition, Secrets};
pub use document::{Document, Section};
pub use join_plan::*;
pub use metadata::MetadataField;
pub use names::{check_job_name, check_output_name, suggest};
pub use outline::{Outline, outline};
pub use output_format::{OutputFormat, OutputTypes, Serialization};
pub use plan::*;
pub use script_identity::ScriptIdentity;
pub use select_plan::*;
pub use setting::Setting;
pub use stage::MAX_STAGES;
pub use topics::{TopicInput, Topics};
pub use trust::{Ceilings, LookupConnection, TenantAccess, Trust};
pub use units::{parse_duration, parse_size, parse_time};

/// The largest job file or SQL script.
pub const MAX_FILE_BYTES: usize = 1 << 20;

/// Where a job file's text comes from.
#[derive(Clone, Debug)]
pub struct Context {
    /// Named in errors. Paths in the text are relative to its folder.
    pub file: PathBuf,
    pub trust: Trust,
}

/// Checks a job file's text. Inputs and the plugin are not opened.
pub fn parse(text: &str, context: &Context) -> Result<Plan> {
    check_length(text.len(), &context.file)?;
    let document = Document::parse(text.trim_start_matches('\u{feff}'), context)?;
    root::read(document.root())
}

/// The job file or script that a file's or a folder's path stands for.
pub fn locate(path: &Path) -> Result<PathBuf> {
    if path.is_dir() {
        return in_folder(path)
            .with_context(|| format!("{} holds no job.toml; name a job file, or a folder with one", path.display()));
    }
    ensure!(path.exists(), "{} does not exist; name a job file, or a folder with a job.toml", path.display());
    Ok(path.to_owned())
}

/// A folder's job.toml, or else its job.sql.
pub fn in_folder(folder: &Path) -> Option<PathBuf> {
    ["job.toml", "job.sql"].into_iter().map(|name| folder.join(name)).find(|file| file.exists())
}

/// The text of a job file or SQL script, without a byte order mark.
pub fn read_text(file: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(file)
        .and_then(|opened| opened.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {}", file.display()))?;
    check_length(bytes.len(), file)?;
    let text = str::from_utf8(&bytes).with_context(|| format!("{} must be text saved as UTF-8", file.display()))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

pub fn check_length(bytes: usize, file: &Path) -> Result<()> {
    ensure!(bytes <= MAX_FILE_BYTES, "{} is over the limit of 1MiB for a job; is it the right file?", file.display());
    Ok(())
}
