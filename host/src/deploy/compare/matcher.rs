//! Pairs the two versions' rows, by key and output and in order.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use super::report::{
    ComparedVersion, Comparison, DifferenceKind, FAILURE_EXAMPLES, FailureExample, MAX_EXAMPLES, RowDifference,
};
use crate::model::{Header, Payload, Row, same_content};
use crate::state::inspect::excerpt;

const EXAMPLES_OF_A_KIND: u64 = 3;
/// How many rows one version may add or leave out in a run, for the next to be seen as the same.
const LOOK_AHEAD: usize = 8;
/// Past this, rows stop waiting for the other version's.
const MAX_WAITING_BYTES: usize = 32 << 20;
const ROW_OVERHEAD_BYTES: usize = 300;

/// A row, with the key whose call emitted it.
#[derive(Clone, Debug)]
pub(super) struct Emitted {
    /// That key, and the output.
    stream: (Vec<u8>, String),
    own_key: Option<Vec<u8>>,
    /// Absent for a retraction.
    value: Option<Vec<u8>>,
    headers: Vec<Header>,
}

impl Emitted {
    pub fn new(key: &[u8], row: Row<'_>) -> Self {
        Self {
            stream: (key.to_vec(), row.output.to_owned()),
            own_key: row.key.filter(|own| *own != key).map(Vec::from),
            value: if let Payload::Value(value) = row.payload { Some(value.to_vec()) } else { None },
            headers: row.headers.to_vec(),
        }
    }

    fn is_same(&self, other: &Self) -> bool {
        let values = match (&self.value, &other.value) {
            (Some(one), Some(other)) => same_content(one, other),
            (one, other) => one == other,
        };
        values && self.own_key == other.own_key && self.headers == other.headers
    }

    fn size(&self) -> usize {
        let bytes = |part: &Option<Vec<u8>>| part.as_ref().map_or(0, Vec::len);
        let headers = self.headers.iter().map(|(name, value)| size_of::<Header>() + name.len() + bytes(value));
        ROW_OVERHEAD_BYTES
            + 2 * self.stream.0.len()
            + bytes(&self.own_key)
            + bytes(&self.value)
            + headers.sum::<usize>()
    }

    fn show(&self) -> String {
        let mut shown = self.value.as_deref().map_or_else(|| "a retraction".to_owned(), excerpt);
        shown.extend(self.own_key.as_ref().map(|key| format!(" under the key {}", excerpt(key))));
        for (name, value) in self.headers.iter().take(LOOK_AHEAD) {
            shown += &format!(" with the header {name:.80}: {}", value.as_deref().map_or("null".into(), excerpt));
        }
        shown
    }
}

/// What one version has done since it was last counted.
#[derive(Default)]
pub(super) struct Work {
    pub rows: Vec<Emitted>,
    pub failures: Vec<FailureExample>,
    pub calls: u64,
    pub cpu: Duration,
}

impl Work {
    pub fn without_rows(self) -> Self {
        Self { rows: Vec::new(), ..self }
    }
}

/// The old and the new version's rows that have no counterpart yet.
type Unmatched = [VecDeque<Emitted>; 2];

pub(super) struct RowMatcher {
    settled: Comparison,
    cpu: [Duration; 2],
    waiting: BTreeMap<(Vec<u8>, String), Unmatched>,
    waiting_bytes: usize,
}

impl RowMatcher {
    pub fn new(old: &str, new: &str) -> Self {
        let side = |version: &str| ComparedVersion { version: version.to_owned(), ..ComparedVersion::default() };
        let settled = Comparison { old: side(old), new: side(new), sampled_one_in: 1, ..Comparison::default() };
        Self { settled, cpu: Default::default(), waiting: BTreeMap::new(), waiting_bytes: 0 }
    }

    /// Takes the old and the new version's work on the same stretch of input.
    pub fn add(&mut self, works: [Work; 2]) {
        let mut touched = BTreeMap::new();
        for (side, Work { rows, failures, calls, cpu }) in works.into_iter().enumerate() {
            count_calls(if side == 0 { &mut self.settled.old } else { &mut self.settled.new }, calls, failures);
            self.cpu[side] += cpu;
            for row in rows {
                self.waiting_bytes += row.size();
                let stream = touched.entry(row.stream.clone());
                stream.or_insert_with_key(|stream| self.waiting.remove(stream).unwrap_or_default())[side]
                    .push_back(row);
            }
        }
        for (name, mut stream) in touched {
            self.align(&mut stream);
            if stream.iter().any(|rows| !rows.is_empty()) {
                self.waiting.insert(name, stream);
            }
        }
        if self.waiting_bytes > MAX_WAITING_BYTES {
            self.settle_waiting(|_| true);
        }
    }

    /// Pairs rows until one side has none left.
    fn align(&mut self, [old, new]: &mut Unmatched) {
        while !old.is_empty() && !new.is_empty() {
            let mut nearest_first =
                (0..=LOOK_AHEAD).flat_map(|sum| (0..=sum).map(move |skipped| (skipped, sum - skipped)));
            let found = nearest_first.find(|(a, b)| old.get(*a).zip(new.get(*b)).is_some_and(|(a, b)| a.is_same(b)));
            let (old_skipped, new_skipped) = found.unwrap_or((1, 1));
            for place in 0..old_skipped.max(new_skipped) {
                let (old, new) = (old.pop_front_if(|_| place < old_skipped), new.pop_front_if(|_| place < new_skipped));
                self.waiting_bytes -= old.iter().chain(&new).map(Emitted::size).sum::<usize>();
                count_difference(&mut self.settled, old.as_ref(), new.as_ref());
            }
            if found.is_some()
                && let Some((old, new)) = old.pop_front().zip(new.pop_front())
            {
                self.waiting_bytes -= old.size() + new.size();
                self.settled.outputs.entry(old.stream.1).or_default().same += 1;
            }
        }
    }

    /// Counts the waiting rows of these keys as added or missing for good.
    pub fn settle_waiting(&mut self, of_key: impl Fn(&[u8]) -> bool) {
        for (_, stream) in self.waiting.extract_if(.., |(key, _), _| of_key(key)) {
            self.waiting_bytes -= stream.iter().flatten().map(Emitted::size).sum::<usize>();
            count_unpaired(&mut self.settled, &stream);
        }
    }

    /// A row that still waits for its counterpart counts as added or missing here.
    pub fn report(&self) -> Comparison {
        let mut report = self.settled.clone();
        self.waiting.values().for_each(|stream| count_unpaired(&mut report, stream));
        report.differs = report.outputs.values().any(|counts| counts.differing() > 0);
        for (side, cpu) in [&mut report.old, &mut report.new].into_iter().zip(self.cpu) {
            side.nanoseconds_per_call = (cpu.as_nanos() as u64).checked_div(side.calls).unwrap_or(0);
        }
        report
    }
}

fn count_calls(side: &mut ComparedVersion, calls: u64, failures: Vec<FailureExample>) {
    side.calls += calls;
    side.failures += failures.len() as u64;
    for failure in failures {
        let examples = &mut side.failure_examples;
        if examples.len() < FAILURE_EXAMPLES && examples.iter().all(|known| known.cause != failure.cause) {
            examples.push(failure);
        }
    }
}

fn count_unpaired(report: &mut Comparison, [old, new]: &Unmatched) {
    old.iter().for_each(|row| count_difference(report, Some(row), None));
    new.iter().for_each(|row| count_difference(report, None, Some(row)));
}

fn count_difference(report: &mut Comparison, old: Option<&Emitted>, new: Option<&Emitted>) {
    let (kind, (key, output)) = match (old, new) {
        (Some(row), Some(_)) => (DifferenceKind::Changed, &row.stream),
        (Some(row), None) => (DifferenceKind::Missing, &row.stream),
        (None, Some(row)) => (DifferenceKind::Added, &row.stream),
        (None, None) => return,
    };
    let count = report.outputs.entry(output.clone()).or_default().of(kind);
    *count += 1;
    if *count <= EXAMPLES_OF_A_KIND && report.examples.len() < MAX_EXAMPLES {
        let (key, output) = (String::from_utf8_lossy(key).into(), output.clone());
        report.examples.push(RowDifference {
            kind,
            output,
            key,
            old: old.map(Emitted::show),
            new: new.map(Emitted::show),
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each stretch is the old and the new version's rows, a letter each.
    fn counts(stretches: &[(&str, &str)]) -> [u64; 4] {
        let work = |rows: &str| {
            let rows = rows.bytes().map(|letter| Emitted::new(b"k", Row::new("main", b"k", &[letter]))).collect();
            Work { rows, ..Work::default() }
        };
        let mut matcher = RowMatcher::new("old", "new");
        stretches.iter().for_each(|(old, new)| matcher.add([work(old), work(new)]));
        let report = matcher.report();
        matcher.settle_waiting(|_| true);
        assert_eq!((matcher.report(), matcher.waiting_bytes), (report.clone(), 0));
        let counts = report.outputs["main"];
        [counts.same, counts.changed, counts.added, counts.missing]
    }

    #[test]
    fn one_row_more_or_less_does_not_change_those_after_it() {
        assert_eq!(counts(&[("abcd", "abcd")]), [4, 0, 0, 0]);
        assert_eq!(counts(&[("abcd", "axcd")]), [3, 1, 0, 0]);
        assert_eq!(counts(&[("abcd", "acd")]), [3, 0, 0, 1]);
        assert_eq!(counts(&[("abcd", "xyabcdz")]), [4, 0, 3, 0]);
    }

    #[test]
    fn another_order_within_a_key_is_a_difference() {
        assert_eq!(counts(&[("ab", "ba")]), [1, 0, 1, 1]);
    }

    #[test]
    fn a_row_waits_for_one_that_comes_later() {
        assert_eq!(counts(&[("a", ""), ("", "a")]), [1, 0, 0, 0]);
        assert_eq!(counts(&[("a", ""), ("", "b")]), [0, 1, 0, 0]);
        assert_eq!(counts(&[("a", "")]), [0, 0, 0, 1]);
    }
}
