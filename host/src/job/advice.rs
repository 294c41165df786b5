//! Joins that run as they are written, and probably not as they were meant.

use super::document::Section;
use super::{Input, Join, JoinKind, JoinType, Origin, Selector};

/// `sections` are the tables in which the inputs' options may stand: in the stage, and in the job.
pub(super) fn of_join(join: Option<&Join>, inputs: &[Input], sections: &[[Section<'_>; 2]]) -> Vec<String> {
    let Some(join) = join else { return Vec::new() };
    let advise = |(side, (input, sections)): (usize, (&Input, &[Section<'_>; 2]))| {
        let (name, is_set) = (&input.name, |option| sections.iter().any(|section| section.get(option).is_some()));
        let is_outer = join.sides != JoinType::Semi && join.sides.outer().get(side) == Some(&true);
        let key_can_be_null = matches!(input.key, Selector::Fields(_) | Selector::Computed(_))
            && input.id.as_ref().is_some_and(|id| *id != input.key);
        let advice = match join.kind {
            _ if !input.format.is_change_stream() || matches!(input.origin, Origin::Link(_)) => return None,
            JoinKind::Interval { .. } | JoinKind::Window { .. } if !is_set("changes") => format!(
                "the {} join takes each update of `{name}` as one more event, and ignores deletes. To have them change the \
                 waiting row, set `changes = \"rows\"`; if it is meant, `changes = \"events\"`",
                join.kind.name()
            ),
            JoinKind::Regular { .. } | JoinKind::Latest { .. }
                if is_outer && key_can_be_null && !is_set("keep-keyless") =>
            {
                format!(
                    "a row of `{name}` whose `{}` is null is dropped, though the join is an outer one. To keep it as SQL would, \
                 set `keep-keyless = true`; if it is meant, `false`",
                    input.key
                )
            }
            _ => return None,
        };
        Some(sections[0].error(advice).to_string())
    };
    inputs.iter().zip(sections).enumerate().filter_map(advise).collect()
}
