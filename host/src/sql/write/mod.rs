//! Writes a script's stages as a job file.

mod access;
mod clocks;
mod connector;
mod job_file;
mod kafka;
mod lookup;
mod reading;
mod select;
mod sink;
mod stage;

use toml_edit::{Array, Item, Table as Toml, value};

pub use job_file::job_file;

use crate::job::{FieldPath, check_output_name};

fn fields(paths: &[FieldPath]) -> Item {
    let escape = |name: &String| name.replace('\\', "\\\\").replace('.', "\\.").replace('@', "\\@");
    one_or_list(paths.iter().map(|path| path.iter().map(escape).collect::<Vec<_>>().join(".")).collect())
}

fn one_or_list(mut texts: Vec<String>) -> Item {
    if texts.len() == 1 { value(texts.remove(0)) } else { value(Array::from_iter(texts)) }
}

fn optional(given: Option<impl Into<toml_edit::Value>>) -> Item {
    given.map_or(Item::None, value)
}

/// A table whose header is left out if it has no options of its own.
fn section(options: impl IntoIterator<Item = (impl AsRef<str>, Item)>) -> Item {
    let mut table = Toml::new();
    table.set_implicit(true);
    for (name, item) in options {
        table.insert(name.as_ref(), item);
    }
    Item::Table(table)
}

/// Names that are not taken yet, and that a job file allows.
#[derive(Default)]
struct Labels(Vec<String>);

impl Labels {
    /// `wanted`, or else `fallback`, with a number if need be.
    fn take(&mut self, wanted: &str, fallback: &str) -> String {
        let base = if wanted.len() <= 56 && check_output_name(wanted).is_ok() { wanted } else { fallback };
        let mut names = std::iter::once(base.to_owned()).chain((2..).map(|number| format!("{base}_{number}")));
        let free = names.find(|name| !self.0.contains(name)).expect("the numbers do not end");
        self.0.push(free.clone());
        free
    }
}
