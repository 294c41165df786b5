//! A job file's TOML tables, which know their lines.

use std::fmt::Display;

use anyhow::{Error, Result, anyhow};
use toml::de::DeTable;

use super::names::suggest;
use super::setting::Setting;
use super::{Context, TenantAccess, Trust};

const JOB: &str = "the job";

pub struct Document<'a> {
    text: &'a str,
    pub context: &'a Context,
    root: DeTable<'a>,
    /// What the whole file describes.
    subject: &'static str,
}

impl<'a> Document<'a> {
    pub fn parse(text: &'a str, context: &'a Context) -> Result<Self> {
        let mut document = Self { text, context, root: DeTable::new(), subject: JOB };
        match DeTable::parse(text) {
            Ok(root) => document.root = root.into_inner(),
            Err(error) => {
                let at = error.span().map_or(0, |span| span.start);
                return Err(document.error(at, format!("this is not valid TOML: {}", error.message())));
            }
        }
        Ok(document)
    }

    /// For a file that is not a job's.
    pub fn about(self, subject: &'static str) -> Self {
        Self { subject, ..self }
    }

    pub fn root(&'a self) -> Section<'a> {
        Section { document: self, table: &self.root, name: self.subject, at: 0 }
    }

    /// An error about the line that holds the byte `at`.
    pub fn error(&self, at: usize, message: impl Display) -> Error {
        let line = 1 + self.text.bytes().take(at).filter(|&byte| byte == b'\n').count();
        anyhow!("{}:{line}: {message}", self.context.file.display())
    }

    pub fn is_offline(&self) -> bool {
        matches!(self.context.trust, Trust::Offline)
    }

    pub fn tenant(&self) -> Option<&'a TenantAccess> {
        match &self.context.trust {
            Trust::Operator | Trust::Offline => None,
            Trust::Tenant(access) => Some(access),
        }
    }
}

/// One table of options.
#[derive(Clone, Copy)]
pub struct Section<'a> {
    pub document: &'a Document<'a>,
    pub table: &'a DeTable<'a>,
    pub name: &'a str,
    pub at: usize,
}

impl<'a> Section<'a> {
    pub fn error(self, message: impl Display) -> Error {
        self.document.error(self.at, message)
    }

    /// Every option, in the order of the file.
    pub fn settings(self) -> Vec<Setting<'a>> {
        let mut settings: Vec<_> = self
            .table
            .iter()
            .map(|(name, value)| Setting {
                document: self.document,
                name: name.get_ref(),
                value: value.get_ref(),
                at: name.span().start,
            })
            .collect();
        settings.sort_by_key(|setting| setting.at);
        settings
    }

    /// Refuses any option but these.
    pub fn allow(self, names: &[&str]) -> Result<Self> {
        let Some(unknown) = self.settings().into_iter().find(|setting| !names.contains(&setting.name)) else {
            return Ok(self);
        };
        // TOML puts an option into the table whose header it follows, which surprises many.
        let is_the_jobs = self.document.subject == JOB && super::root::OPTIONS.contains(&unknown.name);
        let fix = if is_the_jobs && !unknown.value.is_table() {
            "it is an option of the job, so move it above the first [table]".to_owned()
        } else {
            suggest(unknown.name, names)
        };
        Err(self.document.error(unknown.at, format!("unknown option `{}` in {}; {fix}", unknown.name, self.title())))
    }

    /// Refuses these options, for a reason that continues the sentence "`option` …".
    pub fn refuse(self, names: &[&str], reason: impl Display) -> Result<()> {
        match names.iter().find_map(|name| self.get(name)) {
            Some(setting) => Err(setting.error(reason)),
            None => Ok(()),
        }
    }

    pub fn get(self, name: &str) -> Option<Setting<'a>> {
        self.settings().into_iter().find(|setting| setting.name == name)
    }

    pub fn read<T>(self, name: &str, reader: impl FnOnce(Setting<'a>) -> Result<T>) -> Result<Option<T>> {
        self.get(name).map(reader).transpose()
    }

    pub fn flag(self, name: &str) -> Result<bool> {
        Ok(self.read(name, Setting::flag)?.unwrap_or(false))
    }

    pub fn require(self, name: &str, example: &str) -> Result<Setting<'a>> {
        self.get(name).ok_or_else(|| self.error(format!("{} needs `{name}`, as in {name} = {example}", self.title())))
    }

    /// The one of these options that is given.
    pub fn one_of(self, names: &[&str]) -> Result<Setting<'a>> {
        let mut given = self.settings().into_iter().filter(|setting| names.contains(&setting.name));
        match (given.next(), given.next()) {
            (Some(only), None) => Ok(only),
            (Some(first), Some(second)) => Err(second.error(format!("cannot go with `{}`; keep one", first.name))),
            (None, _) => Err(self.error(format!("{} needs one of `{}`", self.title(), names.join("`, `")))),
        }
    }

    /// The `[[name]]` tables, of which there may be `max`.
    pub fn list(self, name: &str, max: usize) -> Result<Vec<Self>> {
        let Some(setting) = self.get(name) else { return Ok(Vec::new()) };
        if !setting.value.is_array() {
            return Err(setting.error(format!("is a list of tables; write [[{name}]] above each")));
        }
        let items = setting.items();
        if let Some(extra) = items.get(max) {
            return Err(extra.error(format!("may be given at most {max} times")));
        }
        items.into_iter().map(Setting::section).collect()
    }

    fn title(self) -> String {
        if std::ptr::eq(self.table, &self.document.root) { self.name.to_owned() } else { format!("`{}`", self.name) }
    }
}
