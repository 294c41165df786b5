//! `[[output]]`, which must not write over anything that the job reads or writes.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::document::Section;
use super::setting::Setting;
use super::{Destination, FieldPath, Input, Origin, OutputFormat, Plan, input, names, output_format};
use crate::model::{DEAD_LETTER, LATE};

const MAX_OUTPUTS: usize = 256;

type Keys = BTreeMap<String, Vec<FieldPath>>;

/// Gives the destinations and the keys, by the outputs' names.
pub(super) fn read_all(
    root: Section<'_>,
    read: &[&Input],
    plugin: Option<&Path>,
    stages: &[&str],
) -> Result<(BTreeMap<String, Destination>, Keys)> {
    let sections = root.list("output", MAX_OUTPUTS)?;
    for section in &sections {
        section.allow(&[&["name", "topic", "file", "key"], output_format::OPTIONS].concat())?;
    }
    let mut taken = vec![(root.document.context.file.clone(), "the job file".to_owned())];
    taken.extend(plugin.map(|path| (path.to_owned(), "the plugin".to_owned())));
    taken.extend(read.iter().filter_map(|input| match &input.origin {
        Origin::File(path) => Some((path.clone(), format!("read by `{}`", input.name))),
        _ => None,
    }));
    let (mut outputs, mut keys) = (BTreeMap::new(), Keys::new());
    for section in &sections {
        let setting = section.require("name", "\"orders\"")?;
        let name = output_name(setting, stages)?;
        if outputs.contains_key(name) || keys.contains_key(name) {
            return Err(setting.error(format!("{name:?} is taken by an earlier `output`; choose another")));
        }
        if let Some(key) = section.get("key") {
            keys.insert(name.to_owned(), key_fields(key, name)?);
        }
        let shapes_rows = section.get("key").or(section.get("format")).is_some();
        if shapes_rows && section.get("topic").or(section.get("file")).is_none() {
            continue;
        }
        let setting = section.one_of(&["topic", "file"])?;
        let destination = if setting.name == "topic" { topic(setting, read)? } else { file(setting, &taken)? };
        if let Destination::File(path) = &destination {
            taken.push((path.clone(), format!("written by `{name}`")));
        }
        outputs.insert(name.to_owned(), destination);
    }
    Ok((outputs, keys))
}

/// By the outputs' names.
pub(super) fn read_formats(root: Section<'_>, plan: &Plan) -> Result<BTreeMap<String, OutputFormat>> {
    let (mut formats, stages) = (BTreeMap::new(), Vec::from_iter(plan.stages.iter().map(|stage| stage.name.as_str())));
    for section in root.list("output", MAX_OUTPUTS)? {
        let name = output_name(section.require("name", "\"orders\"")?, &stages)?;
        formats.extend(output_format::read(section, name, plan)?.map(|format| (name.to_owned(), format)));
    }
    Ok(formats)
}

/// An output of a stage before the last is written `STAGE.OUTPUT`.
fn output_name<'a>(setting: Setting<'a>, stages: &[&str]) -> Result<&'a str> {
    let name = setting.text()?;
    let Some((stage, output)) = name.split_once('.').filter(|_| !stages.is_empty()) else {
        return setting.blame(names::check_output_name(name)).map(|()| name);
    };
    setting.blame(names::check_output_name(output))?;
    if !stages.contains(&stage) {
        return Err(setting.error(format!("names no stage; {}", names::suggest(stage, stages))));
    }
    if [LATE, DEAD_LETTER].contains(&output) {
        return Err(setting.error(format!("names `{output}`, which all stages share; write it without the stage")));
    }
    Ok(if stages.last() == Some(&stage) { output } else { name })
}

fn key_fields(setting: Setting<'_>, output: &str) -> Result<Vec<FieldPath>> {
    if [LATE, DEAD_LETTER].contains(&output) {
        return Err(setting.error(format!("cannot be set for `{output}`, whose rows keep their records' keys")));
    }
    input::fields(setting)
}

fn topic(setting: Setting<'_>, read: &[&Input]) -> Result<Destination> {
    let topic = names::topic(setting)?;
    match read.iter().find(|input| matches!(&input.origin, Origin::Topic(origin) if origin.topics.includes(&topic))) {
        Some(input) => {
            Err(setting
                .error(format!("is also read by `{}`, so the job would feed itself; choose another", input.name)))
        }
        None => Ok(Destination::Topic(topic)),
    }
}

fn file(setting: Setting<'_>, taken: &[(PathBuf, String)]) -> Result<Destination> {
    let path = setting.path()?;
    if setting.text()? == "-" {
        return Ok(Destination::Terminal);
    }
    let real = real_path(&path);
    match taken.iter().find(|(other, _)| real_path(other) == real) {
        Some((_, user)) => Err(setting.error(format!("is already {user}; choose another file"))),
        None => Ok(Destination::File(path)),
    }
}

/// Resolves links and `..` in a path whose end may not exist yet.
fn real_path(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| match (path.parent(), path.file_name()) {
        (Some(folder), Some(name)) => real_path(folder).join(name),
        (Some(folder), None) => real_path(folder).parent().unwrap_or(folder).to_owned(),
        (None, _) => path.to_owned(),
    })
}
