use anyhow::{Result, ensure};

use super::StageTarget;
use crate::cli::terminal::table;
use crate::deploy::{DeadLetterView, OUT_OF_ORDER, Retried};
use crate::server::Retry;

/// List a running job's dead letters, or feed them back through its rule.
#[derive(clap::Args)]
pub struct DeadLetters {
    #[command(flatten)]
    target: StageTarget,
    /// Try the letters with these numbers again, or all of them.
    #[arg(long, value_name = "N", num_args = 0..)]
    retry: Option<Vec<u64>>,
    /// How many of the latest to list.
    #[arg(long, value_name = "N", default_value_t = 20, conflicts_with = "retry")]
    limit: u16,
}

impl DeadLetters {
    pub fn run(self) -> Result<()> {
        match &self.retry {
            Some(numbers) => self.retry(numbers.clone()),
            None => self.list(),
        }
    }

    fn list(&self) -> Result<()> {
        let letters: Vec<DeadLetterView> =
            self.target.require()?.job().get("dead-letters", &[("limit", self.limit)])?;
        let row = |letter: &DeadLetterView| {
            let retriable = if letter.retriable { "yes" } else { "no" };
            [letter.number.to_string(), letter.failed_at.to_string(), retriable.to_owned(), letter.row.to_string()]
        };
        self.target.server.print(&letters, |all| table(["#", "FAILED", "RETRIABLE", "LETTER"], all.iter().map(row)))?;
        if letters.is_empty() {
            eprintln!("The job has no dead letters.");
        } else if letters.iter().any(|letter| letter.retriable) {
            eprintln!("Once the rule is repaired: {} --retry", self.target.next("dead-letters"));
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
        let unknown = asked.saturating_sub(done.retried + done.not_retriable);
        ensure!(
            unknown == 0,
            "{unknown} of the numbers name no dead letter; see `{}`",
            self.target.next("dead-letters")
        );
        Ok(())
    }
}
