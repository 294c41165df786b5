//! An input's `keep`.

use anyhow::Result;

use super::document::Section;
use super::setting::Setting;
use super::{Format, Input, Select};

const MAX_MEMBERS: usize = 10_000;

pub(super) fn read(section: Section<'_>, input: &mut Input) -> Result<()> {
    let Some(setting) = section.get("keep") else { return Ok(()) };
    if input.format == Format::Raw {
        return Err(setting.error("needs fields, and raw records have none; remove it"));
    }
    let listed = setting.items();
    if !(1..=MAX_MEMBERS).contains(&listed.len()) {
        return Err(setting.error(format!("must name 1 to {MAX_MEMBERS} fields")));
    }
    let mut members: Vec<String> = Vec::new();
    for path in listed.into_iter().map(Setting::field) {
        // A dotted path is within the member of its first part, or else the member of its whole name.
        let path = path?;
        for member in [path[0].clone(), path.join(".")] {
            members.extend((!members.contains(&member)).then_some(member));
        }
    }
    input.keep = Some(members);
    Ok(())
}

/// Refuses a column that would always be null.
pub(super) fn check(section: Section<'_>, inputs: &[Input], select: Option<&Select>) -> Result<()> {
    for (input, selected) in inputs.iter().zip(select.iter().flat_map(|select| &select.from)) {
        let is_dropped = |name: &&String| input.keep.as_ref().is_some_and(|keep| !keep.contains(name));
        if let Some(name) = selected.columns.iter().map(|(name, _)| name).find(is_dropped) {
            return Err(section.error(format!(
                "`[select]` has a column `{name}` that input `{}` drops; add it to `keep`",
                input.name
            )));
        }
    }
    Ok(())
}
