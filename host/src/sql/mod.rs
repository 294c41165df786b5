//! Compiles the join subset of Flink SQL into the text of a job file.
//!
//! [`script`] reads the statements, [`relation`] resolves the query's names, [`join`] finds the kind
//! of join in its conditions, and [`job_file`] writes the result.

mod clock;
mod conditions;
mod connector;
mod expr_writer;
mod job;
mod job_file;
mod join;
mod kafka;
mod options;
mod query;
mod relation;
mod scope;
mod script;
mod settings;
mod sink;
mod table;
#[cfg(test)]
mod tests;

use std::path::Path;

use anyhow::{Result, anyhow};

use crate::expression::{Fault, syntax};
use crate::job::{Context, Plan, Trust, parse};

pub struct Compiled {
    /// Its paths are relative to the script's folder.
    pub job_file: String,
    /// Each names the script and a line.
    pub warnings: Vec<String>,
    /// The first release ran such a script on one shard, and state from then goes on with one.
    pub may_have_one_shard: bool,
    context: Context,
}

impl Compiled {
    pub fn plan(&self) -> Result<Plan> {
        parse(&self.job_file, &self.context)
    }
}

/// Compiles a script's text. `file` is named in messages.
pub fn compile(text: &str, file: &Path) -> Result<Compiled> {
    let located = |fault: Fault| format!("{}:{}: {}", file.display(), fault.line, fault.message);
    let stem = file.file_stem().unwrap_or_default().to_string_lossy();
    let mut warnings = Vec::new();
    // The tokenizer counts lines, and ends comments, only at a line feed.
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let (job_file, may_have_one_shard) = syntax::read_all(&text, |parser| script::read(parser, &mut warnings))
        .and_then(|script| {
            job_file::write(&script, &stem, &mut warnings).map_err(|fault| fault.or_at(script.query.line))
        })
        .map_err(|fault| anyhow!(located(fault)))?;
    // Should the job file be refused, its lines are those that `--explain` prints.
    let mut explained = file.as_os_str().to_owned();
    explained.push(" --explain");
    let context = Context { file: explained.into(), trust: Trust::Operator };
    Ok(Compiled { job_file, warnings: warnings.into_iter().map(located).collect(), may_have_one_shard, context })
}
