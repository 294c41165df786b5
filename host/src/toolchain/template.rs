//! `mortise new`: a shipped plugin, copied and made to stand alone.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;

use super::project::{WORK_FOLDER, write_file};
use super::{Language, Project, embedded, language};

const MAX_NAME_BYTES: usize = 64;

/// Writes a plugin project into `folder`, which must be new or empty, and names it after the folder.
pub fn new_project(folder: &Path, language: Language, rule: &str) -> Result<()> {
    let available = templates(language);
    if !available.contains(&rule) {
        bail!("there is no {language:?} template `{rule}`. Choose from: {}", available.join(", "));
    }
    let is_unused = fs::read_dir(folder).map_or(!folder.exists(), |mut entries| {
        entries.all(|entry| entry.is_ok_and(|entry| entry.file_name() == ".git"))
    });
    ensure!(is_unused, "{} already exists and is not empty: choose another name", folder.display());
    let name = project_name(&std::path::absolute(folder)?)?;

    embedded::extract(&format!("plugins/{rule}{}", language.template_suffix()), folder)?;
    let project = Project::open(folder)?;
    let ignored = format!("{WORK_FOLDER}/\n*.wasm\n{}", generated_folders(language));
    write_file(&folder.join(".gitignore"), ignored.as_bytes())?;
    // Two jobs of one name would share their topics and fence each other.
    for job in ["job.toml", "kafka.toml"].into_iter().filter(|job| folder.join(job).exists()) {
        project.edit_toml(job, |job| {
            if let Some(present) = job.get_mut("name") {
                *present = toml_edit::value(&name);
            }
        })?;
    }
    let toolchain = language::recognise(&project)?;
    project.write_sdk(toolchain)?;
    toolchain.adopt(&project, &name)
}

/// The rules that are shipped in this language.
fn templates(language: Language) -> Vec<&'static str> {
    let language_of = |folder: &str| {
        let variants = Language::value_variants().iter().copied();
        let fitting = variants.filter(|each| folder.ends_with(each.template_suffix()));
        fitting.max_by_key(|each| each.template_suffix().len())
    };
    embedded::files("plugins")
        .filter_map(|(path, _)| path.strip_suffix("/job.toml"))
        .filter(|folder| !folder.contains('/') && language_of(folder) == Some(language))
        .filter_map(|folder| folder.strip_suffix(language.template_suffix()))
        .collect()
}

fn generated_folders(language: Language) -> &'static str {
    match language {
        Language::Rust => "target/\n",
        Language::Python => "__pycache__/\n.venv/\n",
        Language::TypeScript | Language::JavaScript => "node_modules/\n",
        Language::Go | Language::C => "",
    }
}

/// The folder's name, in a form that jobs, crates, modules and packages all accept.
fn project_name(folder: &Path) -> Result<String> {
    let name = folder.file_name().context("name a folder for the project")?;
    let name = name.to_string_lossy().to_ascii_lowercase();
    let words = name.split(|letter: char| !letter.is_ascii_alphanumeric());
    let mut words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
    if !words.first().is_some_and(|word| word.starts_with(char::is_alphabetic)) {
        words.insert(0, "rule");
    }
    let mut name = words.join("-");
    name.truncate(MAX_NAME_BYTES);
    Ok(name.trim_end_matches('-').to_owned())
}
