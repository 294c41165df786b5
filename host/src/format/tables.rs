//! Picks an input's tables from a topic that several share.

use super::envelope::Source;
use super::warnings::{Kind, Warnings};
use crate::job::{Input, Origin, Pattern, Topics};

pub struct Tables {
    database: Option<Pattern>,
    table: Option<Pattern>,
    /// The names of the first that was picked.
    first: Option<[String; 3]>,
    /// The input may well hold the rows of several.
    pub may_be_several: bool,
}

impl Tables {
    pub fn new(input: &Input) -> Self {
        let (database, table) = (input.decoding.database.clone(), input.decoding.table.clone());
        let has_topics =
            matches!(input.origin.source(), Origin::Topic(origin) if !matches!(origin.topics, Topics::One(_)));
        let may_be_several =
            has_topics || [&database, &table].into_iter().flatten().any(|pattern| !pattern.is_one_name());
        Self { database, table, first: None, may_be_several }
    }

    /// Whether the message is for this input.
    pub fn pick(&mut self, source: &Source<'_>, warnings: &mut Warnings) -> Result<bool, String> {
        let names = source.names.each_ref().map(|name| String::from_utf8_lossy(name.as_deref().unwrap_or_default()));
        if self.first.as_ref().is_some_and(|first| first.iter().eq(&names)) {
            return Ok(true);
        }
        let [database, schema, table] = &names;
        for (option, pattern, name) in [("database", &self.database, database), ("table", &self.table, table)] {
            match pattern {
                Some(_) if name.is_empty() => {
                    return Err(format!("the change names no {option}, which `{option}` needs"));
                }
                Some(pattern)
                    if !(pattern.matches(name)
                        || option == "table" && pattern.matches(&format!("{schema}.{name}"))) =>
                {
                    return Ok(false);
                }
                _ => {}
            }
        }
        let Some(first) = &self.first else {
            self.first = Some(names.map(Into::into));
            return Ok(true);
        };
        if !std::mem::replace(&mut self.may_be_several, true) && source.id.is_empty() {
            let [first, second] = [first.clone(), names.map(Into::into)]
                .map(|names| Vec::from_iter(names.into_iter().filter(|name: &String| !name.is_empty())).join("."));
            let fix = "Pick one with `table` and `database` or, in SQL, the format's 'table.include'";
            warnings.give(
                Kind::SecondTable,
                format_args!("it mixes the rows of the tables {first:?} and {second:?}. {fix}"),
            );
        }
        Ok(true)
    }
}
