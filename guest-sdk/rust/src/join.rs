//! The match being merged.

use std::ops::{Deref, Range};

use serde::Deserialize;

use crate::error::parse;
use crate::{Call, Field, Input, Result, Timestamp};

/// One input's part in a match.
#[derive(Clone, Debug)]
pub struct Row {
    pub(crate) at: Timestamp,
    pub(crate) value: Vec<u8>,
}

impl Row {
    /// Its event time.
    pub fn at(&self) -> Timestamp {
        self.at
    }

    /// Its content.
    pub fn bytes(&self) -> &[u8] {
        &self.value
    }

    /// Its content as a `T`, which may borrow from it.
    #[track_caller]
    pub fn parse<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        parse(&self.value, "the row")
    }

    /// The field of this name or dotted path, unless it is absent or null.
    #[track_caller]
    pub fn field(&self, path: &str) -> Result<Option<Field<'_>>> {
        Field::find(&self.value, path)
    }

    /// The field of this name or dotted path as a `T`. An error if it is absent or null.
    #[track_caller]
    pub fn get<'a, T: Deserialize<'a>>(&'a self, path: &str) -> Result<T> {
        Field::required(self.field(path)?, path)
    }
}

/// The rows that a join matched, and all of [`Call`].
pub struct Match<'a> {
    pub(crate) call: Call<'a>,
    pub(crate) rows: Vec<Option<Row>>,
}

impl Match<'_> {
    /// This input's row, or none if it is the missing side of an outer row.
    pub fn row(&self, input: Input) -> Option<&Row> {
        self.rows[input.0].as_ref()
    }

    /// Each input's name and row, in the job's order.
    pub fn rows(&self) -> impl Iterator<Item = (&str, Option<&Row>)> {
        let names = self.instance.inputs.iter().map(String::as_str);
        names.zip(self.rows.iter().map(Option::as_ref))
    }

    /// In a window join, the window.
    pub fn window(&self) -> Option<Range<Timestamp>> {
        self.host().window_bounds()
    }

    /// Whether a record within the allowed lateness made this match, after its window had fired.
    pub fn is_correction(&self) -> bool {
        self.host().is_correction()
    }

    /// In a `latest` join, the row's version, which rises with every change under its key.
    pub fn version(&self) -> Option<u64> {
        self.host().row_version()
    }
}

impl<'a> Deref for Match<'a> {
    type Target = Call<'a>;

    fn deref(&self) -> &Call<'a> {
        &self.call
    }
}
