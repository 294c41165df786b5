//! Finds a CSV file's header: the first row that has the columns which the job names.

use anyhow::{Result, anyhow, ensure};

use crate::job::{Input, Selector, TimeSource};

const SEPARATORS: &[u8] = b",;\t|";
/// How many rows of titles and notes may stand above the header.
const TITLE_ROWS: usize = 20;
const SHOWN_CHARS: usize = 300;

#[derive(Clone)]
pub struct Header {
    pub separator: u8,
    /// An empty name is a column to leave out.
    pub names: Vec<String>,
    /// The header has spaces around its names, so the cells' spaces are padding too.
    pub padded: bool,
}

pub fn cell_reader<R: std::io::Read>(separator: u8, source: R) -> csv::Reader<R> {
    let mut builder = csv::ReaderBuilder::new();
    builder.delimiter(separator).terminator(csv::Terminator::Any(b'\n')).has_headers(false).flexible(true);
    builder.from_reader(source)
}

/// The row without the spaces that start its cells, which would hide their quotes.
pub fn unpadded(row: &[u8], separator: u8) -> impl Iterator<Item = u8> {
    let (mut at_start, mut is_quoted_cell, mut within_quotes) = (true, false, false);
    row.iter().copied().filter(move |&byte| {
        if at_start && byte == b' ' && byte != separator {
            return false;
        }
        if at_start {
            is_quoted_cell = byte == b'"';
        }
        within_quotes ^= is_quoted_cell && byte == b'"';
        at_start = byte == separator && !within_quotes;
        true
    })
}

pub struct Search {
    pub separators: Vec<u8>,
    wanted: Vec<String>,
    /// The rows that were not the header, under each separator.
    rejected: Vec<Vec<String>>,
}

impl Search {
    pub fn new(input: &Input, separator: Option<u8>) -> Self {
        let selected = [Some(&input.key), input.id.as_ref()].into_iter().flat_map(|selector| match selector {
            Some(Selector::Fields(paths)) => paths.as_slice(),
            _ => &[],
        });
        let time = if let TimeSource::Field(path) = &input.time { Some(path) } else { None };
        let wanted = selected.chain(time).chain(input.version.iter().flatten()).map(|path| path.join(".")).collect();
        Self { separators: separator.map_or(SEPARATORS.to_vec(), |only| vec![only]), wanted, rejected: Vec::new() }
    }

    /// The header, if this row is it.
    pub fn offer(&mut self, row: &[u8]) -> Result<Option<Header>> {
        for separator in self.separators.clone() {
            let cells_of = |row: &[u8]| cell_reader(separator, row).into_byte_records().next()?.ok();
            let bare: Vec<_> = unpadded(row, separator).collect();
            let Some((cells, bare)) = cells_of(row).zip(cells_of(&bare)) else { continue };
            let names: Vec<String> = bare.iter().map(|cell| String::from_utf8_lossy(cell).trim().to_owned()).collect();
            if self.missing(&names).next().is_none() {
                ensure!(str::from_utf8(row).is_ok(), "its header is not UTF-8 text; save the file as UTF-8");
                let padded = cells.iter().skip(1).all(|cell| cell.starts_with(b" ")) && cells.len() > 1;
                return Ok(Some(Header { separator, names: self.normalize(names)?, padded }));
            }
            self.rejected.push(names);
        }
        if self.rejected.len() > TITLE_ROWS * self.separators.len() { self.give_up().map(|()| None) } else { Ok(None) }
    }

    /// Fails, unless the file has had no rows at all.
    pub fn give_up(&self) -> Result<()> {
        let likeliest = self.rejected.iter().min_by_key(|names| (self.missing(names).count(), !names.len()));
        let Some(names) = likeliest else { return Ok(()) };
        let missing = self.missing(names).cloned().collect::<Vec<_>>().join("`, `");
        let shown: String = names.join(", ").chars().take(SHOWN_CHARS).collect();
        Err(anyhow!(
            "it has no column `{missing}`; its header seems to be: {shown}\n\
             Name its columns in `key` and `timestamp`, add a header row, or set `separator`"
        ))
    }

    fn missing<'a>(&'a self, names: &'a [String]) -> impl Iterator<Item = &'a String> {
        self.wanted.iter().filter(|wanted| !names.iter().any(|name| plain(name) == plain(wanted)))
    }

    /// A header in another style than the job's, such as `Order ID`, is put in the job's style whole,
    /// since the rule reads the other columns by name too.
    fn normalize(&self, mut names: Vec<String>) -> Result<Vec<String>> {
        if !self.wanted.iter().all(|wanted| names.contains(wanted)) {
            let snake_case = self.wanted.iter().all(|wanted| *wanted == snake(wanted));
            for name in &mut names {
                match self.wanted.iter().find(|wanted| plain(wanted) == plain(name)) {
                    Some(wanted) => name.clone_from(wanted),
                    None if snake_case => *name = snake(name),
                    None => {}
                }
            }
        }
        let mut seen = std::collections::BTreeSet::new();
        match names.iter().find(|name| !name.is_empty() && !seen.insert(*name)) {
            Some(name) => Err(anyhow!("it has two columns named `{name}`; rename one")),
            None => Ok(names),
        }
    }
}

fn snake(name: &str) -> String {
    name.to_lowercase().replace([' ', '-'], "_")
}

fn plain(name: &str) -> String {
    snake(name).replace('_', "")
}
