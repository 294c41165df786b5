//! What a comparison found.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

pub(super) const MAX_EXAMPLES: usize = 100;
pub(super) const FAILURE_EXAMPLES: usize = 5;

/// How a new version's results differ from an old one's.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Comparison {
    /// Whether any row was changed, added or is missing.
    pub differs: bool,
    pub old: ComparedVersion,
    pub new: ComparedVersion,
    /// By output. A failed call counts as a row of `dead-letter`, whatever its cause.
    pub outputs: BTreeMap<String, RowCounts>,
    /// The first few of each kind and output.
    pub examples: Vec<RowDifference>,
    /// One key in this many is compared. A shadow raises it to stay within its memory and keep up.
    pub sampled_one_in: u32,
    /// Why a shadow has stopped comparing.
    pub stopped: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct ComparedVersion {
    pub version: String,
    /// For records, timers and migrations.
    pub calls: u64,
    /// CPU time, the host's work on state included.
    pub nanoseconds_per_call: u64,
    pub failures: u64,
    /// The first few distinct causes.
    pub failure_examples: Vec<FailureExample>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct FailureExample {
    pub key: String,
    pub cause: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct RowCounts {
    pub same: u64,
    pub changed: u64,
    /// Only the new version has them.
    pub added: u64,
    /// Only the old version has them.
    pub missing: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct RowDifference {
    pub kind: DifferenceKind,
    pub output: String,
    pub key: String,
    /// Rows as text, cut short if they are long.
    pub old: Option<String>,
    pub new: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum DifferenceKind {
    Changed,
    Added,
    Missing,
}

impl Comparison {
    /// Adds what was found on other keys.
    pub fn add(&mut self, other: Self) {
        self.differs |= other.differs;
        self.old.add(other.old);
        self.new.add(other.new);
        for (output, RowCounts { same, changed, added, missing }) in other.outputs {
            let own = self.outputs.entry(output).or_default();
            (own.same, own.changed) = (own.same + same, own.changed + changed);
            (own.added, own.missing) = (own.added + added, own.missing + missing);
        }
        self.examples.extend(other.examples);
        self.examples.truncate(MAX_EXAMPLES);
        self.sampled_one_in = self.sampled_one_in.max(other.sampled_one_in);
        self.stopped = self.stopped.take().or(other.stopped);
    }
}

impl ComparedVersion {
    fn add(&mut self, other: Self) {
        let nanoseconds = self.nanoseconds_per_call * self.calls + other.nanoseconds_per_call * other.calls;
        (self.calls, self.failures) = (self.calls + other.calls, self.failures + other.failures);
        self.nanoseconds_per_call = nanoseconds / self.calls.max(1);
        self.failure_examples.extend(other.failure_examples);
        self.failure_examples.truncate(FAILURE_EXAMPLES);
    }
}

impl RowCounts {
    pub fn of(&mut self, kind: DifferenceKind) -> &mut u64 {
        match kind {
            DifferenceKind::Changed => &mut self.changed,
            DifferenceKind::Added => &mut self.added,
            DifferenceKind::Missing => &mut self.missing,
        }
    }

    pub fn differing(&self) -> u64 {
        self.changed + self.added + self.missing
    }
}

/// Text from records and plugins is escaped, so this is safe for a terminal.
impl Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "old  {}\nnew  {}", self.old, self.new)?;
        let width = self.outputs.keys().map(String::len).fold("output".len(), usize::max);
        writeln!(f, "\n{:width$} {:>10} {:>10} {:>10} {:>10}", "output", "same", "changed", "added", "missing")?;
        for (output, RowCounts { same, changed, added, missing }) in &self.outputs {
            writeln!(f, "{output:width$} {same:>10} {changed:>10} {added:>10} {missing:>10}")?;
        }
        self.examples.iter().try_for_each(|example| write!(f, "\n{example}"))?;
        for (name, side) in [("old", &self.old), ("new", &self.new)] {
            for FailureExample { key, cause } in &side.failure_examples {
                writeln!(f, "\nthe {name} version failed on key {key:?}\n  {}", one_line(cause))?;
            }
        }
        if self.sampled_one_in > 1 {
            writeln!(f, "\nOne key in {} is compared.", self.sampled_one_in)?;
        }
        if let Some(cause) = &self.stopped {
            writeln!(f, "\nThe shadow has stopped: {}", one_line(cause))?;
        }
        match self.outputs.values().map(RowCounts::differing).sum() {
            0 if self.old.calls == 0 => write!(f, "\nNo record has been compared."),
            0 => write!(f, "\nNo difference."),
            1 => write!(f, "\n1 row differs."),
            rows => write!(f, "\n{rows} rows differ."),
        }
    }
}

impl Display for ComparedVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { version, calls, failures, nanoseconds_per_call, .. } = self;
        let version = if version.is_empty() { "no plugin" } else { version };
        write!(f, "{version}: {calls} calls, {failures} failed, {:.1} µs a call", *nanoseconds_per_call as f64 / 1000.0)
    }
}

impl Display for RowDifference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.kind.serialize(&mut *f)?;
        writeln!(f, " in {}, key {:?}", self.output, self.key)?;
        let rows = [('-', &self.old), ('+', &self.new)];
        rows.iter()
            .try_for_each(|(sign, row)| row.as_ref().map_or(Ok(()), |row| writeln!(f, "  {sign} {}", one_line(row))))
    }
}

fn one_line(text: &str) -> String {
    let encode =
        |letter: char| if letter.is_control() { letter.escape_default().to_string() } else { letter.to_string() };
    text.chars().map(encode).collect()
}
