//! `LIKE`, in which `%` stands for any run of characters and `_` for one.

use std::borrow::Cow;

use super::{Context, Outcome, Value};

/// What stands between two `%`: runs of plain text, each after so many `_`.
type Segment = Vec<(usize, String)>;

/// The operands are the text, the pattern, and perhaps its escape character.
pub(super) fn apply(operands: &[Cow<'_, Value>], context: &Context) -> Outcome {
    let texts = operands.iter().map(|operand| if let Value::Text(text) = &**operand { Some(text) } else { None });
    let Some(texts) = texts.collect::<Option<Vec<_>>>() else { return Ok(Value::Null) };
    context.spend(texts[0].len() + texts[1].len())?;
    let segments = segments(texts[1], texts.get(2).and_then(|escape| escape.chars().next()));
    matches(texts[0], &segments, context).map(Value::Boolean)
}

fn segments(pattern: &str, escape: Option<char>) -> Vec<Segment> {
    let (mut segments, mut runs, mut run) = (Vec::new(), Segment::new(), (0, String::new()));
    let mut characters = pattern.chars();
    while let Some(character) = characters.next() {
        match character {
            _ if Some(character) == escape => run.1.extend(characters.next()),
            '%' => {
                runs.push(std::mem::take(&mut run));
                segments.push(std::mem::take(&mut runs));
            }
            '_' if run.1.is_empty() => run.0 += 1,
            '_' => runs.push(std::mem::replace(&mut run, (1, String::new()))),
            _ => run.1.push(character),
        }
    }
    runs.push(run);
    segments.push(runs);
    segments
}

/// The first segment must start the text and the last must end it. Each other one is best taken where it first fits.
fn matches(text: &str, segments: &[Segment], context: &Context) -> Outcome<bool> {
    let Some(mut rest) = after(text, &segments[0]) else { return Ok(false) };
    let [_, inner @ .., last] = segments else { return Ok(rest.is_empty()) };
    for segment in inner {
        let Some(later) = after_first(rest, segment, context)? else { return Ok(false) };
        rest = later;
    }
    let start = length(last).checked_sub(1).map_or(Some(rest.len()), |n| Some(rest.char_indices().nth_back(n)?.0));
    Ok(start.is_some_and(|start| after(&rest[start..], last).is_some()))
}

/// In characters.
fn length(segment: &Segment) -> usize {
    segment.iter().map(|(skipped, run)| skipped + run.chars().count()).sum()
}

/// What follows the segment, if the text starts with it.
fn after<'t>(text: &'t str, segment: &[(usize, String)]) -> Option<&'t str> {
    segment.iter().try_fold(text, |rest, (skipped, run)| {
        let mut characters = rest.chars();
        skipped.checked_sub(1).map_or(Some(' '), |last| characters.nth(last))?;
        characters.as_str().strip_prefix(run.as_str())
    })
}

fn after_first<'t>(text: &'t str, segment: &Segment, context: &Context) -> Outcome<Option<&'t str>> {
    let ((skipped, anchor), steps) = (&segment[0], length(segment));
    let Some(mut rest) = after(text, &[(*skipped, String::new())]) else { return Ok(None) };
    while let Some(at) = rest.find(anchor.as_str()) {
        if let found @ Some(_) = after(&rest[at + anchor.len()..], &segment[1..]) {
            return Ok(found);
        }
        context.spend(steps)?;
        let mut characters = rest[at..].chars();
        characters.next();
        rest = characters.as_str();
    }
    Ok(None)
}
