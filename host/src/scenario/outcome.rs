//! What a step led to, or is expected to, and how two of those differ.

use std::collections::BTreeMap;

use similar::{Algorithm, ChangeTag, capture_diff_slices};
use toml_edit::{InlineTable, Key, Value};

use crate::model::{TimeDomain, Timer, Timestamp, same_content};

/// From 1973 on, a time is more likely a date than a count that someone chose.
const FIRST_DATE: Timestamp = Timestamp(100_000_000_000);

/// By key, and then name.
pub(super) type State = BTreeMap<String, BTreeMap<String, String>>;

/// Rows and values are JSON.
#[derive(Debug, Default)]
pub(super) struct Outcome {
    pub out: BTreeMap<String, Vec<String>>,
    /// The causes of dead letters. An expectation needs only a part of each.
    pub fails: Vec<String>,
    /// This and the timers are compared only if both outcomes have them.
    pub state: Option<State>,
    pub timers: Option<BTreeMap<String, Vec<Timer>>>,
    /// The state with its integer keys and a join's rows in Base64, as the first release recorded it.
    pub state_as_stored: Option<State>,
    /// The outputs that the rule has.
    pub outputs: Vec<String>,
    /// The times of the records that wait for the watermark.
    pub held: Vec<Timestamp>,
}

/// One row, cause, value or timer, under the dotted key that it has in a file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Fact {
    pub path: Vec<String>,
    pub text: String,
}

impl Fact {
    fn new(path: &[&str], text: &str) -> Self {
        Self { path: path.iter().copied().map(String::from).collect(), text: text.to_owned() }
    }

    pub fn is_met_by(&self, found: &Self) -> bool {
        self.path == found.path
            && match self.path[0].as_str() {
                "fails" => found.text.contains(&self.text),
                _ => same_content(self.text.as_bytes(), found.text.as_bytes()),
            }
    }
}

impl Outcome {
    /// In one order, and only of the parts that `other` has too.
    pub fn facts(&self, other: &Self) -> Vec<Fact> {
        let mut facts = Vec::new();
        for (output, rows) in &self.out {
            facts.extend(rows.iter().map(|row| Fact::new(&["out", output], row)));
        }
        facts.extend(self.fails.iter().map(|cause| Fact::new(&["fails"], cause)));
        for (key, values) in self.state.iter().filter(|_| other.state.is_some()).flatten() {
            facts.extend(values.iter().map(|(name, value)| Fact::new(&["state", key, name], value)));
        }
        for (key, timers) in self.timers.iter().filter(|_| other.timers.is_some()).flatten() {
            let mut timers = Vec::from_iter(timers);
            timers.sort();
            facts.extend(timers.into_iter().map(|timer| Fact::new(&["timers", key], &encode(timer))));
        }
        facts
    }

    /// Shows the state as stored, if that is how `expected` has it.
    pub fn spell_as(&mut self, expected: &Self) {
        let only = |state: &Option<State>| Self { state: state.clone(), ..Self::default() };
        if expected.state.is_some() && only(&expected.state).difference(&only(&self.state_as_stored)).is_none() {
            self.state = self.state_as_stored.take();
        }
    }

    /// Why rows that are expected may be missing from `found`.
    pub fn hints(&self, found: &Self) -> Vec<String> {
        let undeclared =
            self.out.keys().filter(|output| !found.outputs.contains(output)).map(|output| {
                format!("The rule declares no output `{output}`. It has `{}`.", found.outputs.join("`, `"))
            });
        let held = found.held.iter().max().map(|last| {
            format!(
                "Records held for the watermark: {}. Only a step moves it, as in `watermark = {}`.",
                found.held.len(),
                last.0
            )
        });
        undeclared.chain(held).collect()
    }

    /// A line for each fact, marked `-` if it is only expected and `+` if it is only found.
    pub fn difference(&self, found: &Self) -> Option<String> {
        let (mut expected, found) = (self.facts(found), found.facts(self));
        if expected.len() == found.len() && expected.iter().zip(&found).all(|(fact, found)| fact.is_met_by(found)) {
            return None;
        }
        // What was met in another spelling is shown as it was found, and so as no difference.
        let mut unused = Vec::from_iter(&found);
        for fact in &mut expected {
            if let Some(place) = unused.iter().position(|found| fact.is_met_by(found)) {
                fact.clone_from(unused.remove(place));
            }
        }
        let operations = capture_diff_slices(Algorithm::Myers, &expected, &found);
        let lines = operations.iter().flat_map(|operation| operation.iter_changes(&expected, &found)).map(|change| {
            let sign = match change.tag() {
                ChangeTag::Equal => ' ',
                ChangeTag::Delete => '-',
                ChangeTag::Insert => '+',
            };
            let Fact { path, text } = change.value();
            format!("{sign} {}: {text}", Vec::from_iter(path.iter().map(|part| Key::new(part).to_string())).join("."))
        });
        Some(Vec::from_iter(lines).join("\n"))
    }
}

/// As a file has it.
fn encode(Timer { domain, at, name }: &Timer) -> String {
    let date = at.to_string().parse().ok().filter(|_| *at >= FIRST_DATE);
    let mut table = InlineTable::new();
    table.insert("at", date.map_or(Value::from(at.0), |date: toml_edit::Datetime| date.into()));
    table.extend(name.as_ref().map(|name| ("name", name)));
    table.extend((*domain != TimeDomain::EventTime).then(|| ("clock", domain.to_string())));
    table.to_string()
}
