use std::io::{Write, stdout};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;

use super::terminal::{printable, render};
use super::{Exit, local};
use crate::deploy::Compile;
use crate::model::Log;
use crate::scenario::{Built, Scenario, Verdict};
use crate::{job, sql};

const FOLDER: &str = "scenarios";
const SHOWN_LINES: usize = 200;

/// Check a rule against its scenario files.
#[derive(clap::Args)]
pub struct Test {
    /// Scenario files, SQL scripts with a scenarios/ folder beside them, or folders that have a scenarios/ folder beside their job.toml.
    #[arg(default_value = ".", value_name = "FOLDER|FILE")]
    paths: Vec<PathBuf>,
    /// Write what the rule does into the files, as their expectations.
    #[arg(long)]
    record: bool,
    /// Use this component or project instead of `plugin.path`.
    #[arg(long, value_name = "FILE")]
    plugin: Option<PathBuf>,
}

impl Test {
    pub fn run(self) -> Result<()> {
        let (mut files, mut scenarios) = (Vec::new(), Vec::new());
        for path in &self.paths {
            for file in scenario_files(path)? {
                scenarios.push(Scenario::load(&file, sql::is_script(path).then_some(path))?);
                files.push(file);
            }
        }
        let (compile, mut built, mut failed) = (local::compiler()?, Built::new(), 0);
        for (file, scenario) in files.iter().zip(&scenarios) {
            let (verdict, log) = self.check(scenario, &compile, &mut built)?;
            let (word, paragraphs) = match verdict {
                Verdict::Passed => ("ok", Vec::new()),
                Verdict::Recorded => ("recorded", Vec::new()),
                Verdict::Failed(paragraphs) => ("FAILED", [paragraphs, log].concat()),
            };
            failed += usize::from(!paragraphs.is_empty());
            writeln!(stdout(), "{word:8} {}", printable(&file.display().to_string()))?;
            paragraphs.iter().try_for_each(|paragraph| writeln!(stdout(), "{}", printable(&shortened(paragraph))))?;
        }
        if failed > 0 {
            let hint = if self.record { "" } else { " If the rule is right, --record updates what they expect." };
            eprintln!("{failed} of {} scenarios failed.{hint}", files.len());
            return Err(Exit(1).into());
        }
        let project = self.paths.iter().find(|path| path.join(FOLDER).is_dir());
        let next = project.map(|project| format!(" Next: mortise run {}", project.display()));
        eprintln!("{0} of {0} scenarios passed.{1}", files.len(), next.unwrap_or_default());
        Ok(())
    }

    /// Also gives what the plugin logged.
    fn check(&self, scenario: &Scenario, compile: &Compile, built: &mut Built) -> Result<(Verdict, Vec<String>)> {
        let path = local::plugin_path(&scenario.plan, self.plugin.as_deref());
        for path in path.into_iter().chain(scenario.later_plugins()) {
            if !built.contains_key(path) {
                built.insert(path.to_owned(), local::component(path)?);
            }
        }
        let lines = Arc::new(Mutex::new(Vec::new()));
        let kept = lines.clone();
        let log = Log::to(move |line| kept.lock().push(render(&line)));
        let verdict = scenario.check(path.map(|path| built[path].clone()), built, (compile, &log), self.record)?;
        Ok((verdict, std::mem::take(&mut lines.lock())))
    }
}

fn shortened(paragraph: &str) -> String {
    match paragraph.match_indices('\n').nth(SHOWN_LINES) {
        Some((end, _)) => format!("{}\nand {} more lines", &paragraph[..end], paragraph[end..].matches('\n').count()),
        None => paragraph.to_owned(),
    }
}

fn scenario_files(path: &Path) -> Result<Vec<PathBuf>> {
    ensure!(path.exists(), "{} does not exist; name a scenario file, or a plugin's folder", path.display());
    let folder = match path.file_name().and_then(|name| name.to_str()) {
        Some("job.toml") => path.with_file_name(FOLDER),
        _ if sql::is_script(path) => path.with_file_name(FOLDER),
        _ if !path.is_dir() => return Ok(vec![path.to_owned()]),
        _ if job::in_folder(path).is_some() || path.join(FOLDER).is_dir() => path.join(FOLDER),
        _ => path.to_owned(),
    };
    let none = || format!("there is no scenario in {}; add a .toml file of [[step]]s there", folder.display());
    let mut files = Vec::new();
    for entry in folder.read_dir().with_context(none)? {
        let file = entry?.path();
        let is_hidden = file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        if !is_hidden && file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml")) {
            files.push(file);
        }
    }
    ensure!(!files.is_empty(), none());
    files.sort();
    Ok(files)
}
