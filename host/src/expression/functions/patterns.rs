use std::collections::HashMap;
use std::sync::Arc;

use regex::{Regex, RegexBuilder};
use regex_automata::nfa::thompson::NFA;

use super::{Arguments, BOOLEAN, Function, INT, TEXT, integer, strict, text, text_or_null};
use crate::expression::{Outcome, Type, Value};

const MAX_COMPILED_BYTES: usize = 1 << 20;
const MAX_PATTERN_BYTES: usize = 4096;
const MAX_CACHED: usize = 32;
/// At worst a search takes each state through each byte, at about this pace. It cannot be interrupted.
const STEPS_PER_MILLISECOND: u128 = 200_000;

pub(super) const FUNCTIONS: &[Function] = &[
    strict("REGEXP(text, regex)", "Whether some part matches.", BOOLEAN, |a| {
        Ok(Value::Boolean(regex(a)?.regex.is_match(a.text(0))))
    }),
    strict("REGEXP_EXTRACT(text, regex, group?)", "A group of the first match, or that whole match.", TEXT, |a| {
        let found = regex(a)?.regex.captures(a.text(0)).zip(a.count(2));
        text_or_null(found.and_then(|(groups, group)| groups.get(group)).map(|found| found.as_str()))
    })
    .or(&["REGEXP_SUBSTR"]),
    strict(
        "REGEXP_EXTRACT_ALL(text, regex, group?)",
        "An array of a group of each match: the first, unless named.",
        |_| Ok(Type::Array(Type::Text.into())),
        extract_all,
    ),
    strict("REGEXP_COUNT(text, regex)", "The number of matches.", INT, |a| {
        let compiled = regex(a)?;
        integer(
            compiled
                .regex
                .find_iter(a.text(0))
                .try_fold(0, |count, _| a.context.spend(a.text(0).len()).map(|()| count + 1))?,
        )
    }),
    strict(
        "REGEXP_REPLACE(text, regex, replacement)",
        "With each match replaced. As in Flink, `$1` is plain text.",
        TEXT,
        replace,
    ),
];

pub struct Compiled {
    regex: Regex,
    states: usize,
}

/// Those lately used, by their text.
pub type Patterns = HashMap<String, Arc<Compiled>>;

pub(super) fn compile(pattern: &str) -> Outcome<Compiled> {
    if pattern.len() > MAX_PATTERN_BYTES {
        return Err(format!("a regular expression may have at most {MAX_PATTERN_BYTES} bytes"));
    }
    let own = from_java(pattern);
    let regex = RegexBuilder::new(&own).size_limit(MAX_COMPILED_BYTES).build().map_err(|error| {
        let cause = error.to_string().lines().last().unwrap_or_default().trim_start_matches("error: ").to_owned();
        format!("'{pattern:.64}' is not a regular expression that Mortise can run: {cause}")
    })?;
    Ok(Compiled { regex, states: NFA::new(&own).map_or(MAX_COMPILED_BYTES, |machine| machine.states().len()) })
}

/// Java's classes hold only ASCII.
fn from_java(pattern: &str) -> String {
    let (mut own, mut characters) = (String::from("(?R)"), pattern.chars());
    while let Some(character) = characters.next() {
        match (character == '\\').then(|| characters.next()).flatten() {
            Some(class @ ('d' | 'D' | 's' | 'S' | 'w' | 'W')) => {
                let name = match class.to_ascii_lowercase() {
                    'd' => "digit",
                    's' => "space",
                    _ => "word",
                };
                own += &format!("[{}[:{name}:]]", if class.is_uppercase() { "^" } else { "" });
            }
            // They would be the edges of a word.
            Some(plain @ ('<' | '>')) => own.push(plain),
            escaped => own.extend([character].into_iter().chain(escaped)),
        }
    }
    own
}

/// The second argument, if a search of the first is sure to end in time.
fn regex(a: &Arguments<'_>) -> Outcome<Arc<Compiled>> {
    let mut cache = a.context.patterns.borrow_mut();
    if !cache.contains_key(a.text(1)) {
        a.context.spend(usize::MAX)?;
        if cache.len() == MAX_CACHED {
            cache.clear();
        }
        cache.insert(a.text(1).to_owned(), compile(a.text(1))?.into());
    }
    let (compiled, bytes) = (cache[a.text(1)].clone(), a.text(0).len());
    if (compiled.states * bytes) as u128 > STEPS_PER_MILLISECOND * a.context.call_time.as_millis() {
        return Err(format!("for this pattern on {bytes} bytes, {}", a.context.out_of_time()));
    }
    a.context.spend(compiled.states * bytes).map(|()| compiled)
}

fn extract_all(a: &Arguments<'_>) -> Outcome {
    let (compiled, group) = (regex(a)?, usize::try_from(a.integer_or(2, 1)).ok());
    let Some(group) = group.filter(|group| *group < compiled.regex.captures_len()) else { return Ok(Value::Null) };
    let found = compiled.regex.captures_iter(a.text(0)).map(|groups| {
        a.context.spend(a.text(0).len()).and_then(|()| text_or_null(groups.get(group).map(|found| found.as_str())))
    });
    found.collect::<Outcome<_>>().map(Value::List)
}

fn replace(a: &Arguments<'_>) -> Outcome {
    let (compiled, mut replaced) = (regex(a)?, String::new());
    for (index, piece) in compiled.regex.split(a.text(0)).enumerate() {
        replaced.extend([if index == 0 { "" } else { a.text(2) }, piece]);
        a.context.allow(replaced.len()).and_then(|()| a.context.spend(a.text(0).len()))?;
    }
    text(replaced)
}
