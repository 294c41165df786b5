//! Fuzz targets for the parsers. Each takes any bytes, and panics at a fault. See tests/fuzz/README.md.

mod avro;
mod changes;
mod csv_rows;
pub(crate) mod expression;
mod mutator;
mod savepoint;
mod scan;
mod sql;

use std::fs;
use std::path::{Path, PathBuf};

pub use mutator::Mutator;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, percent_encode};

use crate::job::{self, Context, Plan, Trust};

const ESCAPED: &AsciiSet = &CONTROLS.add(b'%').add(b'#');

pub struct Target {
    pub name: &'static str,
    pub run: fn(&[u8]),
    /// The seeds that are made of other tests' data.
    borrowed_seeds: fn() -> Vec<Vec<u8>>,
}

pub static TARGETS: [Target; 6] = [
    Target { name: "scan", run: scan::run, borrowed_seeds: scan::seeds },
    Target { name: "changes", run: changes::run, borrowed_seeds: Vec::new },
    Target { name: "avro", run: avro::run, borrowed_seeds: Vec::new },
    Target { name: "csv", run: csv_rows::run, borrowed_seeds: Vec::new },
    Target { name: "savepoint", run: savepoint::run, borrowed_seeds: savepoint::seeds },
    Target { name: "sql", run: sql::run, borrowed_seeds: sql::seeds },
];

impl Target {
    /// With the inputs of past findings.
    pub fn seeds(&self) -> Vec<Vec<u8>> {
        [listed(&format!("seeds/{}.txt", self.name)), (self.borrowed_seeds)()].concat()
    }

    pub fn mutator(&self) -> Mutator {
        Mutator::new(&self.seeds(), &listed("dictionary.txt"))
    }
}

/// An input as a line of a file of seeds.
pub fn as_line(input: &[u8]) -> String {
    percent_encode(input, ESCAPED).to_string()
}

fn listed(file: &str) -> Vec<Vec<u8>> {
    let text = fs::read_to_string(in_tests("fuzz").join(file)).unwrap();
    let lines = text.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    lines.map(|line| percent_decode_str(line).collect()).collect()
}

fn in_tests(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests").join(path)
}

/// In the order of their names, and none if it is no folder.
fn entries(folder: PathBuf) -> Vec<PathBuf> {
    let mut paths = Vec::from_iter(fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path()));
    paths.sort();
    paths
}

/// Of a job that is never started.
fn plan(text: &str) -> Plan {
    job::parse(text, &Context { file: "job.toml".into(), trust: Trust::Offline }).unwrap()
}

/// What comes before the first newline, if there is one, and the rest.
fn first_line(input: &[u8]) -> (Option<&[u8]>, &[u8]) {
    memchr::memchr(b'\n', input).map_or((None, input), |at| (Some(&input[..at]), &input[at + 1..]))
}

fn is_json(bytes: &[u8]) -> bool {
    str::from_utf8(bytes).is_ok_and(|text| serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    const MUTANTS: u64 = 200;

    #[test]
    fn every_target_passes_its_seeds_and_some_mutants() {
        for target in &TARGETS {
            let (seeds, mutator) = (target.seeds(), target.mutator());
            let mutants = (0..MUTANTS).map(|n| mutator.mutate(&seeds[n as usize % seeds.len()], n));
            for input in seeds.iter().cloned().chain(mutants) {
                let outcome = std::panic::catch_unwind(|| (target.run)(&input));
                assert!(outcome.is_ok(), "the target `{}` fails on {}", target.name, as_line(&input));
            }
        }
    }
}
