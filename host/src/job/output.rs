//! `[[output]]`, which must not write over anything that the job reads or writes.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::document::Section;
use super::setting::Setting;
use super::{Destination, Input, Origin, names};

const MAX_OUTPUTS: usize = 256;

pub(super) fn read_all(
    root: Section<'_>,
    read: &[&Input],
    plugin: Option<&Path>,
) -> Result<BTreeMap<String, Destination>> {
    let sections = root.list("output", MAX_OUTPUTS)?;
    for section in &sections {
        section.allow(&["name", "topic", "file"])?;
    }
    let mut taken = vec![(root.document.context.file.clone(), "the job file".to_owned())];
    taken.extend(plugin.map(|path| (path.to_owned(), "the plugin".to_owned())));
    taken.extend(read.iter().filter_map(|input| match &input.origin {
        Origin::File(path) => Some((path.clone(), format!("read by `{}`", input.name))),
        _ => None,
    }));
    let mut outputs = BTreeMap::new();
    for (section, name) in sections.iter().zip(names::distinct_names(&sections)?) {
        section.read("name", |setting| setting.blame(names::check_output_name(name)))?;
        let setting = section.one_of(&["topic", "file"])?;
        let destination = if setting.name == "topic" { topic(setting, read)? } else { file(setting, &taken)? };
        if let Destination::File(path) = &destination {
            taken.push((path.clone(), format!("written by `{name}`")));
        }
        outputs.insert(name.to_owned(), destination);
    }
    Ok(outputs)
}

fn topic(setting: Setting<'_>, read: &[&Input]) -> Result<Destination> {
    let topic = names::topic(setting)?;
    match read.iter().find(|input| matches!(&input.origin, Origin::Topic(origin) if origin.topic == topic)) {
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
