//! Compiles a Flink SQL script into the text of a job file.
//!
//! [`read`] parses the statements, [`plan`] makes a tree of stages of each query, and [`write`] writes those.

mod plan;
mod read;
#[cfg(test)]
mod tests;
mod write;

use std::path::Path;

use anyhow::{Result, anyhow};
use sha2::{Digest, Sha256};

use crate::expression::{Fault, syntax};
use crate::job::{self, Context, Outline, Plan, ScriptIdentity, Trust};

pub struct Compiled {
    /// Its paths are relative to the script's folder.
    pub job_file: String,
    /// Each names the script and a line.
    pub warnings: Vec<String>,
    /// The first release ran such a script on one shard, and state from then goes on with one.
    pub may_have_one_shard: bool,
    identity: Option<ScriptIdentity>,
    context: Context,
}

impl Compiled {
    pub fn plan(&self) -> Result<Plan> {
        let plan = job::parse(&self.job_file, &self.context)?;
        let warnings = [&self.warnings[..], &plan.warnings].concat();
        let earlier_digest = Some(plan.definition.digest_without_keep());
        Ok(Plan { script: self.identity.clone().filter(|_| plan.kafka.is_some()), earlier_digest, warnings, ..plan })
    }
}

/// Compiles a script's text.
pub fn compile(text: &str, context: &Context) -> Result<Compiled> {
    let Context { file, trust } = context;
    job::check_length(text.len(), file)?;
    let located = |fault: Fault| format!("{}:{}: {}", file.display(), fault.line, fault.message);
    // The tokenizer counts lines, and ends comments, only at a line feed.
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    let ignored =
        |(line, hint)| Fault::new(line, format!("the hint `{hint:.60}` is ignored; use a table's options, or SET"));
    let mut warnings = Vec::from_iter(syntax::hints(&text).into_iter().map(ignored));
    let script = syntax::read_all(&text, |parser| read::script(parser, &mut warnings))
        .map_err(|fault| anyhow!(located(fault)))?;
    let stem = file.file_stem().unwrap_or_default().to_string_lossy();
    let written = write::job_file(&script, &stem, trust, &mut warnings);
    let written = written.map_err(|fault| anyhow!(located(fault.or_at(script.queries[0].query.line))))?;
    let (path, digest) = (std::path::absolute(file)?, hex::encode(&Sha256::digest(&written.text)[..16]));
    // Should the job file be refused, its lines are those that `--explain` prints.
    let mut explained = file.as_os_str().to_owned();
    explained.push(" --explain");
    let mut warnings = Vec::from_iter(warnings.into_iter().map(located));
    warnings.dedup();
    Ok(Compiled {
        identity: script.settings.name.is_none().then_some(ScriptIdentity { path, digest, sinks: written.sinks }),
        context: Context { file: explained.into(), trust: trust.clone() },
        job_file: written.text,
        may_have_one_shard: written.may_have_one_shard,
        warnings,
    })
}

pub fn is_script(file: &Path) -> bool {
    file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("sql"))
}

/// Checks the text of a job file or, by its file's name, of a script.
pub fn parse_job(text: &str, context: &Context) -> Result<Plan> {
    if is_script(&context.file) { compile(text, context)?.plan() } else { job::parse(text, context) }
}

/// Reads an operator's job file or script, or the one in a folder.
pub fn load_job(path: &Path) -> Result<Plan> {
    load_job_as(path, Trust::Operator)
}

pub fn load_job_as(path: &Path, trust: Trust) -> Result<Plan> {
    let file = job::locate(path)?;
    parse_job(&job::read_text(&file)?, &Context { file, trust })
}

/// Of a job file or a script.
pub fn outline_job(text: &str, file: &Path) -> Result<Outline> {
    if !is_script(file) {
        return job::outline(text, file);
    }
    let Compiled { job_file, warnings, .. } = compile(text, &Context { file: file.to_owned(), trust: Trust::Offline })?;
    Ok(Outline { warnings, ..job::outline(&job_file, file)? })
}
