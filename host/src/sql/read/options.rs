//! A table's `WITH (…)`.

use std::fmt::Display;

use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use crate::expression::{Checked, Fault, syntax};
use crate::job::suggest;

/// From before Flink 1.11.
const OLD_NAMES: [(&str, &str); 3] =
    [("connector.type", "connector"), ("connector.path", "path"), ("format.type", "format")];

pub struct Options {
    /// Where the table starts.
    line: u64,
    pub entries: Vec<Entry>,
}

#[derive(Clone)]
pub struct Entry {
    /// Without the `value.` that the options of a Kafka record's value may start with.
    pub key: String,
    pub value: String,
    pub line: u64,
}

impl Options {
    pub fn none(line: u64) -> Self {
        Self { line, entries: Vec::new() }
    }

    pub fn read(&mut self, parser: &mut Parser<'_>) -> Checked<()> {
        parser.expect_token(&Token::LParen)?;
        self.entries = syntax::list(parser, |parser| {
            let line = syntax::line(parser);
            let key = syntax::take_text(parser).filter(|_| parser.consume_token(&Token::Eq));
            let (key, value) = key
                .zip(syntax::take_text(parser))
                .ok_or_else(|| Fault::new(line, "write an option as 'name' = 'value'"))?;
            let key = key
                .strip_prefix("value.")
                .unwrap_or(&key)
                .replace("avro-confluent.schema-registry.", "avro-confluent.");
            Ok(Entry {
                key: OLD_NAMES.iter().find(|(old, _)| *old == key).map_or(key.clone(), |(_, new)| (*new).to_owned()),
                value,
                line,
            })
        })?;
        parser.expect_token(&Token::RParen)?;
        Ok(())
    }

    pub fn get(&self, key: &str) -> Option<&Entry> {
        self.entries.iter().rfind(|entry| entry.key == key)
    }

    pub fn require(&self, key: &str) -> Checked<&Entry> {
        self.get(key).ok_or_else(|| Fault::new(self.line, format!("the table needs the option '{key}'")))
    }

    pub fn choice<T: Copy>(&self, key: &str, choices: &[(&str, T)]) -> Checked<Option<T>> {
        self.get(key).map(|entry| entry.choice(choices)).transpose()
    }

    pub fn flag(&self, key: &str) -> Checked<bool> {
        Ok(self.choice(key, &[("true", true), ("false", false)])? == Some(true))
    }

    /// Refuses any option but these. One that ends in a dot stands for all that start so.
    pub fn allow(&self, keys: &[&str]) -> Checked<()> {
        let allowed = |entry: &Entry| {
            keys.iter().any(|key| entry.key == *key || (key.ends_with('.') && entry.key.starts_with(key)))
        };
        match self.entries.iter().find(|entry| !allowed(entry)) {
            Some(entry) => Err(entry.fault(format!("is not supported for this table; {}", suggest(&entry.key, keys)))),
            None => Ok(()),
        }
    }
}

impl Entry {
    /// The message continues the sentence "'option' …".
    pub fn fault(&self, message: impl Display) -> Fault {
        Fault::new(self.line, format!("'{}' {message}", self.key))
    }

    pub fn choice<T: Copy>(&self, choices: &[(&str, T)]) -> Checked<T> {
        let chosen = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(&self.value));
        chosen.map(|(_, choice)| *choice).ok_or_else(|| {
            let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
            self.fault(format!("= '{}' is not supported here; use '{}'", self.value, names.join("' or '")))
        })
    }
}
