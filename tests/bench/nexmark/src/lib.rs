//! The merge of Nexmark's q8. The host does the joining.

use mortise_sdk::prelude::*;
use serde::Deserialize;

#[derive(Deserialize)]
struct Config {}

struct NewSellers {
    persons: Input,
    auctions: Input,
    main: Output,
}

impl Merge for NewSellers {
    type Config = Config;

    fn open(_: Config, setup: &Setup) -> Result<Self> {
        Ok(Self { persons: setup.input("person")?, auctions: setup.input("auction")?, main: setup.output("main") })
    }

    fn merge(&self, matched: &Match) -> Result {
        let (Some(person), Some(auction), Some(window)) =
            (matched.row(self.persons), matched.row(self.auctions), matched.window())
        else {
            fail!("q8 needs an inner window join");
        };
        let row = row! {
            "id": person.field("id")?,
            "name": person.field("name")?,
            "reserve": auction.field("reserve")?,
            "starttime": window.start,
        };
        matched.emit(self.main, &row)
    }
}

mortise_sdk::export!(merge = NewSellers);
