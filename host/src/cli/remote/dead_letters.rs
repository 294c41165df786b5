use std::collections::BTreeSet;

use anyhow::{Result, ensure};

use super::StageTarget;
use crate::cli::terminal::{abridged, printable, table};
use crate::deploy::{DeadLetterView, Discarded, OUT_OF_ORDER, Retried};
use crate::server::{Discard, Retry};

/// A row starts with its cause, which its record must not push off the screen.
const SHOWN_BYTES: usize = 400;

/// List a running job's dead letters, feed them back through its rule, or discard them.
#[derive(clap::Args)]
pub struct DeadLetters {
    #[command(flatten)]
    target: StageTarget,
    /// Try the letters with these numbers again, or all of them.
    #[arg(long, value_name = "N", num_args = 0..)]
    retry: Option<Vec<u64>>,
    /// Forget the letters with these numbers.
    #[arg(long, value_name = "N", num_args = 1.., conflicts_with_all = ["retry", "limit"])]
    discard: Vec<u64>,
    /// How many of the latest to list.
    #[arg(long, value_name = "N", default_value_t = 20, conflicts_with = "retry")]
    limit: u16,
}

impl DeadLetters {
    pub fn run(self) -> Result<()> {
        match &self.retry {
            Some(numbers) => self.retry(numbers.clone()),
            None if self.discard.is_empty() => self.list(),
            None => self.discard(self.discard.iter().copied().collect()),
        }
    }

    fn discard(&self, numbers: BTreeSet<u64>) -> Result<()> {
        let asked = numbers.len() as u64;
        let done: Discarded = self.target.require()?.job().post("dead-letters/discard", &Discard { numbers })?;
        eprintln!("Discarded {}. Their rows in the `dead-letter` output stay.", done.discarded);
        self.target.server.print(&done, |_| Vec::new())?;
        self.check_known(asked, done.discarded)
    }

    fn check_known(&self, asked: u64, found: u64) -> Result<()> {
        let unknown = asked.saturating_sub(found);
        ensure!(
            unknown == 0,
            "{unknown} of the numbers name no dead letter; see `{}`",
            self.target.next("dead-letters")
        );
        Ok(())
    }

    fn list(&self) -> Result<()> {
        let letters: Vec<DeadLetterView> =
            self.target.require()?.job().get("dead-letters", &[("limit", self.limit)])?;
        let row = |letter: &DeadLetterView| {
            let retriable = if letter.retriable { "yes" } else { "no" };
            let row = abridged(&letter.row.to_string(), SHOWN_BYTES + letter.row["cause"].to_string().len());
            [letter.number.to_string(), letter.failed_at.to_string(), retriable.to_owned(), row]
        };
        self.target.server.print(&letters, |all| table(["#", "FAILED", "RETRIABLE", "LETTER"], all.iter().map(row)))?;
        if letters.is_empty() {
            eprintln!("The job has no dead letters.");
        } else if letters.iter().any(|letter| letter.retriable) {
            eprintln!("Once the rule is repaired: {} --retry", self.target.next("dead-letters"));
        }
        for advice in BTreeSet::from_iter(letters.iter().filter_map(|letter| letter.advice.as_ref())) {
            let own = letters.iter().filter(|letter| letter.advice.as_ref() == Some(advice));
            let numbers = Vec::from_iter(own.map(|letter| letter.number.to_string())).join(" ");
            let next = self.target.next("dead-letters");
            eprintln!("Cannot be retried: {}. Then: {next} --discard {numbers}", printable(advice));
        }
        Ok(())
    }

    fn retry(&self, mut numbers: Vec<u64>) -> Result<()> {
        numbers.sort_unstable();
        numbers.dedup();
        let asked = numbers.len() as u64;
        let retry = Retry { numbers: (asked > 0).then_some(numbers) };
        let done: Retried = self.target.require()?.job().post("dead-letters/retry", &retry)?;
        eprintln!("Retried {}; any that failed again are new dead letters.", done.retried);
        if done.retried > 0 {
            eprintln!("warning: {OUT_OF_ORDER}");
        }
        if done.not_retriable > 0 {
            eprintln!(
                "Left {} that cannot be retried: unreadable records, or failed merges, revisits or repairs.",
                done.not_retriable
            );
        }
        self.target.server.print(&done, |_| Vec::new())?;
        self.check_known(asked, done.retried + done.not_retriable)
    }
}
