//! A CSV row as a JSON object. Cells stay text, so that `007` and `1.10` keep their meaning.

use std::collections::VecDeque;

use serde::Serializer;

use super::header::{Header, cell_reader, unpadded};
use super::rows::{OPEN_QUOTE, is_one_row};

pub struct CsvColumns {
    pub header: Header,
    /// Is given one whole row at a time, and so never sees an end.
    reader: csv::Reader<VecDeque<u8>>,
    cells: csv::StringRecord,
    json: Vec<u8>,
}

impl CsvColumns {
    pub fn new(header: Header) -> Self {
        // The reader skips this empty line, and after it takes nothing for a byte order mark.
        let reader = cell_reader(header.separator, VecDeque::from([b'\n']));
        Self { header, reader, cells: csv::StringRecord::new(), json: Vec::new() }
    }

    /// None for a row of empty cells. `row` is not empty, and closes its quotes.
    pub fn json_of(&mut self, row: &[u8]) -> Result<Option<&[u8]>, String> {
        if str::from_utf8(row).is_err() {
            return Err("not UTF-8 text; save the file as UTF-8".into());
        }
        if self.header.padded {
            let bare: Vec<_> = unpadded(row, self.header.separator).collect();
            // Only now do some quotes count. The reader would wait for an open one, and keep a second row for later.
            if !is_one_row(&bare, self.header.separator) {
                return Err(OPEN_QUOTE.into());
            }
            self.reader.get_mut().extend(bare);
        } else {
            self.reader.get_mut().extend(row);
        }
        self.reader.get_mut().push_back(b'\n');
        self.reader.read_record(&mut self.cells).map_err(|error| error.to_string())?;
        if self.header.padded {
            self.cells.trim();
        }
        if self.cells.iter().all(|cell| cell.trim().is_empty()) {
            return Ok(None);
        }
        let names = &self.header.names;
        let named = names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        if self.cells.len() < named || self.cells.iter().skip(names.len()).any(|cell| !cell.is_empty()) {
            return Err(format!("the row has {} cells, and the header has {}", self.cells.len(), names.len()));
        }
        let columns = names.iter().zip(&self.cells).filter(|(name, _)| !name.is_empty());
        let members = columns.map(|(name, cell)| (name, Some(cell).filter(|cell| !cell.is_empty())));
        self.json.clear();
        serde_json::Serializer::new(&mut self.json).collect_map(members).map_err(|error| error.to_string())?;
        Ok(Some(&self.json))
    }
}
