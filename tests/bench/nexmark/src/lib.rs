//! The merges of Nexmark's q8 and q20. The host does the joining.

use mortise_sdk::Row;
use mortise_sdk::prelude::*;
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(tag = "query", rename_all = "lowercase")]
enum Query {
    Q8,
    Q20 { category: u64 },
}

struct Nexmark {
    query: Query,
    /// Persons in q8, bids in q20.
    left: Input,
    auctions: Input,
    main: Output,
}

impl Merge for Nexmark {
    type Config = Query;

    fn open(query: Query, setup: &Setup) -> Result<Self> {
        let left = match query {
            Query::Q8 => "person",
            Query::Q20 { .. } => "bid",
        };
        Ok(Self { query, left: setup.input(left)?, auctions: setup.input("auction")?, main: setup.output("main") })
    }

    fn merge(&self, matched: &Match) -> Result {
        let (Some(left), Some(auction)) = (matched.row(self.left), matched.row(self.auctions)) else {
            fail!("these queries need an inner join");
        };
        match self.query {
            Query::Q8 => self.new_seller(matched, left, auction),
            Query::Q20 { category } => self.expand_bid(matched, left, auction, category),
        }
    }
}

impl Nexmark {
    fn new_seller(&self, matched: &Match, person: &Row, auction: &Row) -> Result {
        let Some(window) = matched.window() else {
            fail!("q8 needs a window join");
        };
        let row = row! {
            "id": person.field("id")?,
            "name": person.field("name")?,
            "reserve": auction.field("reserve")?,
            "starttime": window.start,
        };
        matched.emit(self.main, &row)
    }

    fn expand_bid(&self, matched: &Match, bid: &Row, auction: &Row, category: u64) -> Result {
        if auction.get::<u64>("category")? == category {
            let parts = [b"{\"bid\":", bid.bytes(), b",\"auction\":", auction.bytes(), b"}"];
            matched.emit_bytes(self.main, &parts.concat());
        }
        Ok(())
    }
}

mortise_sdk::export!(merge = Nexmark);
