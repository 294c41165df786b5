//! `mask_card(card)`: a card number with all but its last digits hidden.

use mortise_sdk::{Input, Match, Merge, Output, Result, Setup, export, fail};
use serde::{Deserialize, Serialize};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Config {
    /// How many digits stay visible.
    keep: usize,
}

#[derive(Deserialize)]
struct Arguments {
    card: Option<String>,
}

#[derive(Serialize)]
struct Answer {
    result: String,
}

struct MaskCard {
    keep: usize,
    arguments: Input,
    main: Output,
}

impl Merge for MaskCard {
    type Config = Config;

    fn open(config: Config, setup: &Setup) -> Result<Self> {
        Ok(Self { keep: config.keep, arguments: setup.input("arguments")?, main: setup.output("main") })
    }

    fn merge(&self, call: &Match) -> Result {
        let arguments = call.row(self.arguments).map(|row| row.parse::<Arguments>()).transpose()?;
        let Some(card) = arguments.and_then(|arguments| arguments.card) else { return Ok(()) };
        if !card.bytes().all(|digit| digit.is_ascii_digit()) {
            fail!("a card number has only digits");
        }
        let hidden = card.len().saturating_sub(self.keep);
        call.emit(self.main, &Answer { result: "*".repeat(hidden) + &card[hidden..] })
    }
}

export!(merge = MaskCard);
