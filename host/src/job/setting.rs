//! One option of a job file, read as the type that it should have.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use anyhow::{Error, Result};
use toml::de::DeValue;

use super::document::{Document, Section};
use super::names::suggest;
use super::{FieldPath, units};
use crate::model::{Millis, Timestamp};

#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub document: &'a Document<'a>,
    pub name: &'a str,
    pub value: &'a DeValue<'a>,
    pub at: usize,
}

impl<'a> Setting<'a> {
    /// The message continues the sentence "`option` …".
    pub fn error(self, message: impl Display) -> Error {
        self.document.error(self.at, format!("`{}` {message}", self.name))
    }

    /// Blames this option for a failure that is a sentence of its own.
    pub fn blame<T>(self, outcome: Result<T>) -> Result<T> {
        outcome.map_err(|error| self.document.error(self.at, format!("`{}`: {error:#}", self.name)))
    }

    fn mistyped(self, expected: &str) -> Error {
        let found = self.value.type_str();
        let article = if found.starts_with(['a', 'i']) { "an" } else { "a" };
        self.error(format!("must be {expected}, not {article} {found}"))
    }

    fn text_like(self, expected: &str) -> Result<&'a str> {
        self.value.as_str().ok_or_else(|| self.mistyped(expected))
    }

    pub fn text(self) -> Result<&'a str> {
        self.text_like("text in quotes")
    }

    pub fn flag(self) -> Result<bool> {
        self.value.as_bool().ok_or_else(|| self.mistyped("true or false"))
    }

    pub fn number<T: TryFrom<i64> + PartialOrd + Display>(self, range: RangeInclusive<T>) -> Result<T> {
        let digits = self.value.as_integer().ok_or_else(|| self.mistyped("a whole number"))?;
        i64::from_str_radix(digits.as_str(), digits.radix())
            .ok()
            .and_then(|number| T::try_from(number).ok())
            .filter(|number| range.contains(number))
            .ok_or_else(|| self.error(format!("must be from {} to {}", range.start(), range.end())))
    }

    pub fn choice<T: Copy>(self, choices: &[(&str, T)]) -> Result<T> {
        let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
        let text = self.text_like(&format!("one of \"{}\"", names.join("\", \"")))?;
        match choices.iter().find(|(name, _)| *name == text) {
            Some((_, choice)) => Ok(*choice),
            None => Err(self.error(format!("cannot be {text:?}; {}", suggest(text, &names)))),
        }
    }

    pub fn signed_duration(self) -> Result<Millis> {
        self.blame(units::parse_duration(self.text_like("a duration such as \"30s\"")?))
    }

    pub fn duration(self) -> Result<Millis> {
        let duration = self.signed_duration()?;
        if duration < Millis::ZERO { Err(self.error("cannot be negative")) } else { Ok(duration) }
    }

    pub fn positive_duration(self) -> Result<Millis> {
        let duration = self.signed_duration()?;
        if duration <= Millis::ZERO { Err(self.error("must be at least 1ms")) } else { Ok(duration) }
    }

    pub fn duration_up_to(self, longest: Millis) -> Result<Millis> {
        let duration = self.positive_duration()?;
        if duration > longest { Err(self.error(format!("must be at most {longest}"))) } else { Ok(duration) }
    }

    pub fn size(self, range: RangeInclusive<usize>) -> Result<usize> {
        let bytes = match self.value {
            DeValue::Integer(_) => self.number(range.clone())?,
            _ => self.blame(units::parse_size(self.text_like("a size such as \"64MiB\"")?))?,
        };
        let (least, max) = (units::format_size(*range.start()), units::format_size(*range.end()));
        if range.contains(&bytes) { Ok(bytes) } else { Err(self.error(format!("must be from {least} to {max}"))) }
    }

    pub fn time(self) -> Result<Timestamp> {
        match self.value {
            DeValue::Integer(_) => self.number(i64::MIN..=i64::MAX).map(Timestamp),
            DeValue::Datetime(time) => self.blame(units::parse_time(&time.to_string())),
            _ => self.blame(units::parse_time(self.text_like("a time such as \"2024-05-01T12:00:00Z\"")?)),
        }
    }

    pub fn field(self) -> Result<FieldPath> {
        self.blame(super::names::parse_field(self.text_like("a field's name in quotes")?))
    }

    /// Refuses a tenant this option, which names `what`.
    pub fn for_operators(self, what: &str) -> Result<Self> {
        match self.document.tenant() {
            None => Ok(self),
            Some(_) => Err(self.error(format!("names {what}, which a job on a shared server may not do"))),
        }
    }

    /// Every path passes through here, so that no tenant can name one.
    pub fn path(self) -> Result<PathBuf> {
        let text = self.for_operators("a file of the host")?.text()?;
        if text.is_empty() {
            return Err(self.error("is empty; name a file"));
        }
        self.resolve(text)
    }

    /// A path relative to the job file's folder, made absolute.
    pub fn resolve(self, text: &str) -> Result<PathBuf> {
        let folder = self.document.context.file.parent().unwrap_or(Path::new(""));
        self.blame(std::path::absolute(folder.join(text)).map_err(Error::from))
    }

    /// Text with its `${VAR}`s filled in. Every use of the environment passes through here.
    pub fn expanded(self) -> Result<String> {
        let text = self.for_operators("an address or a secret")?.text()?;
        self.blame(super::connections::expand(text, |name| std::env::var(name).ok()))
    }

    pub fn section(self) -> Result<Section<'a>> {
        let table = self.value.as_table().ok_or_else(|| self.mistyped("a table"))?;
        Ok(Section { document: self.document, table, name: self.name, at: self.at })
    }

    /// The members of a list. Any other value is a list of one.
    pub fn items(self) -> Vec<Self> {
        match self.value.as_array() {
            Some(items) => {
                items.iter().map(|item| Self { value: item.get_ref(), at: item.span().start, ..self }).collect()
            }
            None => vec![self],
        }
    }
}
