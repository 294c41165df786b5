//! What jobs, topics, outputs and fields may be called.

use anyhow::{Result, bail, ensure};

use super::FieldPath;
use super::document::Section;
use super::setting::Setting;

/// Follows a job's name in each of its internal topics.
pub(super) const INTERNAL: &str = ".mortise-";

/// A job's name becomes part of topic, group and folder names.
pub fn check_job_name(name: &str) -> Result<()> {
    ensure!(
        is_made_of(name, "-_.", 128) && name.starts_with(|first: char| first.is_ascii_alphanumeric()),
        "{name:?} cannot name a job; use 1 to 128 letters, digits, `-`, `_` and `.`, starting with a letter or digit"
    );
    ensure!(!name.contains(INTERNAL), "a job's name cannot hold `{INTERNAL}`, which marks internal topics");
    Ok(())
}

/// An output's name becomes part of a file's or a topic's name.
pub fn check_output_name(name: &str) -> Result<()> {
    check_label(name)?;
    ensure!(
        !name.starts_with(&INTERNAL[1..]),
        "an output's name cannot start with `mortise-`, which marks internal topics"
    );
    Ok(())
}

pub(super) fn check_label(name: &str) -> Result<()> {
    ensure!(is_made_of(name, "-_", 64), "{name:?} cannot be a name; use 1 to 64 letters, digits, `-` and `_`");
    Ok(())
}

fn is_made_of(name: &str, punctuation: &str, longest: usize) -> bool {
    (1..=longest).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
}

/// The `name` of each of a list of tables, no two alike.
pub(super) fn distinct_names<'a>(sections: &[Section<'a>]) -> Result<Vec<&'a str>> {
    let mut names = Vec::new();
    for section in sections {
        let setting = section.require("name", "\"orders\"")?;
        let name = setting.text()?;
        setting.blame(check_label(name))?;
        if names.contains(&name) {
            return Err(setting.error(format!("{name:?} is taken by an earlier `{}`; choose another", section.name)));
        }
        names.push(name);
    }
    Ok(names)
}

/// Every topic passes through here, so that no job can name one that is not its to use.
pub(super) fn topic(setting: Setting<'_>) -> Result<String> {
    let topic = setting.text()?;
    if !is_made_of(topic, "-_.", 249) || matches!(topic, "." | "..") {
        return Err(setting.error(format!("cannot be {topic:?}; use 1 to 249 letters, digits, `-`, `_` and `.`")));
    }
    if topic.contains(INTERNAL) {
        return Err(setting.error(format!("cannot hold `{INTERNAL}`, which marks a job's internal topics")));
    }
    within_prefixes(setting)?;
    Ok(topic.to_owned())
}

pub(super) fn within_prefixes(setting: Setting<'_>) -> Result<()> {
    let Some(tenant) = setting.document.tenant() else { return Ok(()) };
    let name = setting.text()?;
    match &tenant.topic_prefixes[..] {
        prefixes if prefixes.iter().any(|prefix| name.starts_with(prefix)) => Ok(()),
        [] => Err(setting.error("needs a topic prefix, and you have none; ask the operator for one")),
        prefixes => Err(setting.error(format!("must start with `{}`", prefixes.join("` or `")))),
    }
}

/// Splits a path at its dots. A backslash makes the next character part of a name.
pub(super) fn parse_field(text: &str) -> Result<FieldPath> {
    ensure!(!matches!(text, "@key" | "@read"), "{text:?} cannot be used here; name a field");
    let (mut path, mut name) = (Vec::new(), String::new());
    let mut characters = text.chars();
    while let Some(character) = characters.next() {
        match character {
            '.' => path.push(std::mem::take(&mut name)),
            '\\' => name.push(characters.next().unwrap_or('\\')),
            other => name.push(other),
        }
    }
    path.push(name);
    if path.iter().any(String::is_empty) {
        bail!("{text:?} is not a field; write a name, or a path such as \"order.id\"");
    }
    Ok(path)
}

/// The candidate that `given` is most likely a slip for, if any is close.
pub(super) fn nearest<'a>(given: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let given: String = given.to_lowercase().chars().take(100).collect();
    let scored = candidates.into_iter().map(|name| (strsim::jaro_winkler(&given, &name.to_lowercase()), name));
    scored.filter(|(score, _)| *score > 0.75).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, name)| name)
}

/// The fix for a name that is none of these.
pub fn suggest(given: &str, names: &[&str]) -> String {
    match nearest(given, names.iter().copied()) {
        Some(name) => format!("did you mean `{name}`?"),
        None if names.is_empty() => "none is defined".to_owned(),
        None => format!("choose from `{}`", names.join("`, `")),
    }
}
