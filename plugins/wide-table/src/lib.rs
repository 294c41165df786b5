//! Flattens a join's rows into one, with each input's update time and the row's version.

use std::collections::BTreeMap;

use mortise_sdk::Field;
use mortise_sdk::prelude::*;
use serde::{Deserialize, Serialize};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Config {
    /// Inputs in the order in which they win a field. Those left out follow in the job's order.
    #[serde(default)]
    precedence: Vec<String>,
    /// The same for single fields. Those left out follow in the order of `precedence`.
    #[serde(default)]
    fields: BTreeMap<String, Vec<String>>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Cell<'a> {
    /// Copied as it is spelt, so a number keeps every digit.
    Copied(Option<Field<'a>>),
    UpdatedAt(Option<Timestamp>),
    Version(Option<u64>),
}

struct WideTable {
    /// Each input and the column for its update time, the strongest first.
    sides: Vec<(Input, String)>,
    fields: BTreeMap<String, Vec<Input>>,
    main: Output,
}

impl Merge for WideTable {
    type Config = Config;

    fn open(config: Config, setup: &Setup) -> Result<Self> {
        let mut sides = Vec::new();
        for name in config.precedence.iter().chain(setup.inputs()) {
            let side = (setup.input(name)?, format!("_{name}_updated_at"));
            if !sides.contains(&side) {
                sides.push(side);
            }
        }
        let mut fields = BTreeMap::new();
        for (field, names) in config.fields {
            let inputs = names.iter().map(|name| setup.input(name));
            fields.insert(field, inputs.collect::<Result<_>>()?);
        }
        Ok(Self { sides, fields, main: setup.output("main") })
    }

    fn merge(&self, matched: &Match) -> Result {
        let mut wide = BTreeMap::new();
        for (input, _) in &self.sides {
            let Some(row) = matched.row(*input) else {
                continue;
            };
            for (name, value) in row.parse::<BTreeMap<String, Option<Field>>>()? {
                let rank = (value.is_none(), self.rank(&name, *input));
                let best = wide.entry(name).or_insert((rank, value));
                if rank < best.0 {
                    *best = (rank, value);
                }
            }
        }
        let copied = wide.iter().map(|(name, (_, value))| (name.as_str(), Cell::Copied(*value)));
        let mut cells: BTreeMap<_, _> = copied.collect();
        for (input, column) in &self.sides {
            cells.insert(column, Cell::UpdatedAt(matched.row(*input).map(|row| row.at())));
        }
        cells.insert("_version", Cell::Version(matched.version()));
        matched.emit(self.main, &cells)
    }
}

impl WideTable {
    /// Where `input` stands in this field's own order. Lower wins, and a tie goes by `sides`.
    fn rank(&self, field: &str, input: Input) -> usize {
        let own = self.fields.get(field);
        own.and_then(|order| order.iter().position(|each| *each == input)).unwrap_or(usize::MAX)
    }
}

mortise_sdk::export!(merge = WideTable);

#[cfg(test)]
mod tests;
