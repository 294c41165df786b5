//! Usage: nexmark-events FOLDER EVENTS INPUT...
//!
//! Writes FOLDER/INPUT.jsonl for each of `person`, `auction` and `bid` that is named, and prints how many events that
//! made. The inputs have Nexmark's proportions, cover the same span of time, and hold about EVENTS in all.

use std::error::Error;
use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::path::Path;
use std::{env, thread};

use nexmark::EventGenerator;
use nexmark::config::NexmarkConfig;
use nexmark::event::{Auction, Bid, Event, EventType, Person};

/// The crate would start at the time of day, and no two data sets would be the same.
const START_MILLIS: u64 = 1_735_689_600_000;
const EVENTS_PER_BLOCK: usize = 10_000;

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let (folder, events, names) = match arguments.as_slice() {
        [folder, events, names @ ..] if !names.is_empty() => (Path::new(folder), events.parse::<usize>()?, names),
        _ => return Err("usage: nexmark-events FOLDER EVENTS INPUT...".into()),
    };
    let config = NexmarkConfig { base_time: START_MILLIS, ..NexmarkConfig::default() };
    let inputs = names.iter().map(|name| input(name, &config)).collect::<Result<Vec<_>, _>>()?;
    let per_round: usize = inputs.iter().map(|(_, share)| share).sum();
    let rounds = events.div_ceil(per_round);
    for (name, (kind, share)) in names.iter().zip(inputs) {
        let generator = EventGenerator::new(config.clone()).with_type_filter(kind);
        write_file(&folder.join(format!("{name}.jsonl")), &generator, rounds * share)?;
    }
    println!("{}", rounds * per_round);
    Ok(())
}

/// An input's type, and how many of its events are in one round of the mix.
fn input(name: &str, config: &NexmarkConfig) -> Result<(EventType, usize), String> {
    match name {
        "person" => Ok((EventType::Person, config.person_proportion)),
        "auction" => Ok((EventType::Auction, config.auction_proportion)),
        "bid" => Ok((EventType::Bid, config.bid_proportion)),
        _ => Err(format!("there is no input {name}")),
    }
}

/// An event depends only on its number, so each core makes a block at a time.
fn write_file(path: &Path, generator: &EventGenerator, events: usize) -> io::Result<()> {
    let mut file = File::create(path)?;
    let mut blocks = vec![Vec::new(); thread::available_parallelism()?.get()];
    for first in (0..events).step_by(blocks.len() * EVENTS_PER_BLOCK) {
        thread::scope(|scope| {
            for (block, start) in blocks.iter_mut().zip((first..).step_by(EVENTS_PER_BLOCK)) {
                scope.spawn(move || fill(block, generator, start..events.min(start + EVENTS_PER_BLOCK)));
            }
        });
        blocks.iter().try_for_each(|block| file.write_all(block))?;
    }
    Ok(())
}

fn fill(block: &mut Vec<u8>, generator: &EventGenerator, numbers: Range<usize>) {
    // Moved out, because the threads' vectors share a cache line.
    let mut lines = std::mem::take(block);
    lines.clear();
    for event in generator.clone().with_offset(numbers.start as u64).take(numbers.len()) {
        write_event(&mut lines, event).expect("a vector takes any write");
    }
    *block = lines;
}

/// Uses the suite's names for the fields. None of the crate's texts needs an escape.
fn write_event(out: &mut Vec<u8>, event: Event) -> io::Result<()> {
    match event {
        Event::Person(Person { id, name, email_address, credit_card, city, state, date_time, extra }) => {
            write!(out, r#"{{"id":{id},"name":"{name}","emailAddress":"{email_address}","#)?;
            write!(out, r#""creditCard":"{credit_card}","city":"{city}","state":"{state}","#)?;
            writeln!(out, r#""dateTime":{date_time},"extra":"{extra}"}}"#)
        }
        Event::Auction(auction) => {
            let Auction { id, item_name, description, initial_bid, reserve, .. } = auction;
            let Auction { date_time, expires, seller, category, extra, .. } = auction;
            write!(out, r#"{{"id":{id},"itemName":"{item_name}","description":"{description}","#)?;
            write!(out, r#""initialBid":{initial_bid},"reserve":{reserve},"dateTime":{date_time},"#)?;
            writeln!(out, r#""expires":{expires},"seller":{seller},"category":{category},"extra":"{extra}"}}"#)
        }
        Event::Bid(Bid { auction, bidder, price, channel, url, date_time, extra }) => {
            write!(out, r#"{{"auction":{auction},"bidder":{bidder},"price":{price},"channel":"{channel}","#)?;
            writeln!(out, r#""url":"{url}","dateTime":{date_time},"extra":"{extra}"}}"#)
        }
    }
}
