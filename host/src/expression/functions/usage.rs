//! A function's usage, such as `SUBSTRING(text, start, length?)`. A parameter's name gives its type, `?` marks
//! one that may be left out, and `...` one that repeats. Words may stand in place of commas.

use super::{json, patterns, time};
use crate::expression::time_pattern::TimePattern;
use crate::expression::{Expr, Outcome, Type};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Any,
    Condition,
    Integer,
    Number,
    Time,
    Array,
    Map,
    /// A word, such as `HOUR`.
    Unit,
    Text,
}

struct Parameter {
    /// What stands before it.
    separator: &'static str,
    name: &'static str,
    is_optional: bool,
    repeats: bool,
}

impl Parameter {
    fn kind(&self) -> Kind {
        match self.name {
            "value" | "other" | "item" => Kind::Any,
            "condition" => Kind::Condition,
            "n" | "start" | "length" | "index" | "digits" | "group" | "count" | "end" => Kind::Integer,
            "x" | "y" | "base" | "seconds" | "epoch" => Kind::Number,
            "time" | "earlier" | "later" => Kind::Time,
            "array" => Kind::Array,
            "map" => Kind::Map,
            "unit" => Kind::Unit,
            _ => Kind::Text,
        }
    }

    fn takes(&self, arg: &Expr) -> bool {
        match (self.kind(), &arg.ty) {
            (Kind::Unit, _) => arg.as_text().is_some_and(|unit| unit.bytes().all(|letter| letter.is_ascii_uppercase())),
            (Kind::Array, Type::Array(_)) | (Kind::Map, Type::Map(_)) => true,
            (Kind::Array | Kind::Map, _) => false,
            (Kind::Any, _) | (_, Type::Null) | (Kind::Condition, Type::Boolean) | (Kind::Text, Type::Text) => true,
            (Kind::Integer, ty) => matches!(ty, Type::Integer { .. }),
            (Kind::Number, ty) => ty.is_number(),
            (Kind::Time, ty) => ty.is_time(),
            _ => false,
        }
    }
}

pub(super) struct Usage {
    name: &'static str,
    parameters: Vec<Parameter>,
}

impl Usage {
    pub fn of(usage: &'static str) -> Self {
        let (name, list) = usage.trim_end_matches(')').split_once('(').unwrap_or((usage, ""));
        let (mut parameters, mut separator) = (Vec::new(), "");
        for word in list.split_whitespace() {
            if word.starts_with(char::is_uppercase) {
                separator = word;
                continue;
            }
            let name = word.trim_end_matches([',', '?', '.']);
            parameters.push(Parameter {
                separator,
                name,
                is_optional: word.contains('?'),
                repeats: word.contains("..."),
            });
            separator = ",";
        }
        Self { name, parameters }
    }

    /// Those that repeat do so together.
    fn at(&self, position: usize) -> Option<&Parameter> {
        let repeating = &self.parameters[self.parameters.iter().take_while(|own| !own.repeats).count()..];
        let past = || repeating.get((position - self.parameters.len()).checked_rem(repeating.len())?);
        self.parameters.get(position).or_else(past)
    }

    pub fn kind_at(&self, position: usize) -> Option<Kind> {
        self.at(position).map(Parameter::kind)
    }

    pub fn takes(&self, args: &[Expr]) -> bool {
        let group = self.parameters.iter().filter(|parameter| parameter.repeats).count().max(1);
        args.len() >= self.parameters.iter().filter(|parameter| !parameter.is_optional).count()
            && args.len().is_multiple_of(group)
            && args.iter().enumerate().all(|(position, arg)| self.at(position).is_some_and(|own| own.takes(arg)))
    }

    /// Refuses a constant that would fail for every row.
    pub fn check_constants(&self, args: &[Expr]) -> Outcome<()> {
        self.parameters.iter().zip(args).try_for_each(|(parameter, arg)| match (parameter.name, arg.as_text()) {
            ("regex", Some(regex)) => patterns::compile(regex).map(drop),
            ("format", Some(format)) => TimePattern::new(format).map(drop),
            ("path", Some(path)) => json::parse_path(path).map(drop),
            ("zone" | "to_zone", Some(zone)) => time::zone(zone).map(drop),
            _ => Ok(()),
        })
    }

    pub fn print(&self, args: &[Expr], print: &dyn Fn(&Expr) -> String) -> String {
        // The parser takes no parentheses after these.
        if self.name.starts_with("CURRENT_") || self.name.starts_with("LOCALTIME") {
            return self.name.to_owned();
        }
        let argument = |(position, arg): (usize, &Expr)| {
            let parameter = self.at(position).expect("it was bound");
            let text =
                arg.as_text().filter(|_| parameter.kind() == Kind::Unit).map_or_else(|| print(arg), str::to_owned);
            match parameter.separator {
                _ if position == 0 => text,
                "" | "," => format!(", {text}"),
                word => format!(" {word} {text}"),
            }
        };
        format!("{}({})", self.name, String::from_iter(args.iter().enumerate().map(argument)))
    }
}
