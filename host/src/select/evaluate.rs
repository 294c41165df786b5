//! Expressions over a match, in SQL's logic of true, false and null.

use std::borrow::Cow;

use crate::expression::{EPOCH, Expr, Op, Part, Value};
use crate::job::SelectInput;
use crate::model::{Millis, Timestamp};

/// One input's row in a match.
pub struct Side<'a> {
    columns: &'a [Value],
    at: Timestamp,
    window: Option<(Timestamp, Timestamp)>,
}

impl<'a> Side<'a> {
    pub fn new(
        columns: &'a [Value],
        at: Timestamp,
        shared: Option<(Timestamp, Timestamp)>,
        input: &SelectInput,
    ) -> Self {
        let own = |(size, offset): (Millis, Millis)| {
            let start = at - Millis((at - offset).0.rem_euclid(size.0));
            (start, start + size)
        };
        Self { columns, at, window: shared.or(input.tumble.map(own)) }
    }

    fn read(&self, part: Part) -> Cow<'a, Value> {
        let time = match part {
            Part::Column(index) => return Cow::Borrowed(&self.columns[index]),
            Part::Rowtime => Some(self.at),
            Part::WindowStart => self.window.map(|(start, _)| start),
            Part::WindowEnd => self.window.map(|(_, end)| end),
        };
        Cow::Owned(time.map_or(Value::Null, |time| Value::after(EPOCH, time.0)))
    }
}

/// A slot per input, empty for the missing side of an outer row.
pub struct Rows<'a>(pub &'a [Option<Side<'a>>]);

impl<'a> Rows<'a> {
    pub fn holds(&self, condition: &'a Expr) -> bool {
        self.truth(condition) == Some(true)
    }

    pub fn value(&self, expr: &'a Expr) -> Cow<'a, Value> {
        let first = || self.value(&expr.args[0]);
        Cow::Owned(match &expr.op {
            Op::Literal(value) => return Cow::Borrowed(value),
            Op::Read(input, part) => {
                return self.0[*input].as_ref().map_or(Cow::Owned(Value::Null), |side| side.read(*part));
            }
            Op::Member(index) => match &*first() {
                Value::List(members) => members[*index].clone(),
                _ => Value::Null,
            },
            Op::Shift(by) => match *first() {
                Value::Moment(moment) => Value::after(moment, by.0),
                _ => Value::Null,
            },
            Op::Cast => first().cast(&expr.ty),
            Op::Coalesce => {
                let known = expr.args.iter().map(|arg| self.value(arg)).find(|value| **value != Value::Null);
                known.map_or(Value::Null, |value| value.cast(&expr.ty))
            }
            Op::Compare(comparison) => {
                boolean(first().compare(&self.value(&expr.args[1])).map(|order| comparison.holds(order)))
            }
            Op::In => {
                let wanted = first();
                boolean(any(expr.args[1..].iter().map(|item| Some(wanted.compare(&self.value(item))?.is_eq()))))
            }
            Op::Like(pattern) => match &*first() {
                Value::Text(text) => Value::Boolean(is_like(text, pattern)),
                _ => Value::Null,
            },
            Op::IsNull => Value::Boolean(*first() == Value::Null),
            Op::Not => boolean(not(self.truth(&expr.args[0]))),
            Op::And => boolean(not(any(expr.args.iter().map(|arg| not(self.truth(arg)))))),
            Op::Or => boolean(any(expr.args.iter().map(|arg| self.truth(arg)))),
        })
    }

    fn truth(&self, condition: &'a Expr) -> Option<bool> {
        match *self.value(condition) {
            Value::Boolean(truth) => Some(truth),
            _ => None,
        }
    }
}

fn boolean(truth: Option<bool>) -> Value {
    truth.map_or(Value::Null, Value::Boolean)
}

fn not(truth: Option<bool>) -> Option<bool> {
    truth.map(|truth| !truth)
}

/// True if any is, and otherwise null if any is.
fn any(truths: impl Iterator<Item = Option<bool>>) -> Option<bool> {
    let mut outcome = Some(false);
    for truth in truths {
        match truth {
            Some(true) => return truth,
            Some(false) => {}
            None => outcome = None,
        }
    }
    outcome
}

/// `%` stands for any run of characters and `_` for one. Only the last `%` ever needs another try.
fn is_like(text: &str, pattern: &str) -> bool {
    let (mut text, mut pattern) = (text.chars(), pattern.chars());
    let mut retry = None;
    loop {
        match pattern.next() {
            Some('%') => retry = Some((text.clone(), pattern.clone())),
            wanted => match (wanted, text.next()) {
                (None, None) => return true,
                (Some(wanted), Some(found)) if wanted == '_' || wanted == found => {}
                _ => {
                    let Some((later, rest)) = &mut retry else { return false };
                    if later.next().is_none() {
                        return false;
                    }
                    (text, pattern) = (later.clone(), rest.clone());
                }
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::is_like;

    #[test]
    fn like_matches_the_whole_text_by_character() {
        for (text, pattern) in [("", "%"), ("顾客1", "顾__"), ("abab", "%ab"), ("aXbXc", "a%X%c"), ("50%", "50%")] {
            assert!(is_like(text, pattern), "{text} {pattern}");
        }
        for (text, pattern) in [("", "_"), ("abc", "ab"), ("abc", "%b"), ("ab", "a%b%c"), ("A", "a")] {
            assert!(!is_like(text, pattern), "{text} {pattern}");
        }
    }
}
