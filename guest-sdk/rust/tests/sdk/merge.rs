use mortise_sdk::prelude::*;
use mortise_sdk::testing::{Candidate, Job, json};

use crate::failure;

/// Emits as many rows as the left row says.
struct Repeats(Input, Lookup, Output);

impl Merge for Repeats {
    type Config = NoConfig;

    fn open(_: NoConfig, setup: &Setup) -> Result<Self> {
        Ok(Self(setup.input("left")?, setup.lookup("rate")?, setup.output("side")))
    }

    fn merge(&self, matched: &Match) -> Result {
        let Some(left) = matched.row(self.0) else {
            return Ok(());
        };
        let rate = matched.lookup::<u8>(self.1)?;
        let end = matched.window().map(|window| window.end);
        (0..left.parse()?).try_for_each(|_: u8| matched.emit(self.2, &(rate, end, matched.is_correction())))
    }
}

#[test]
fn a_merge_accepts_with_one_row_and_rejects_with_none() -> Result {
    let job = Job::new(json!({})).inputs(&["right", "left"]);
    assert!(failure(job.clone().merge::<Repeats>("window")).contains("a lookup named `rate`"));
    let test = job.lookup("rate").merge::<Repeats>("window")?;
    let left = |rows: u8| Candidate::new("k").row("left", 1, json!(rows));

    let merged = test.merge(left(1).window(0..10).correction().found("rate", json!(3)))?.unwrap();
    assert_eq!((merged.output.as_str(), merged.json()), ("side", json!([3, 10, true])));
    assert_eq!(test.merge(Candidate::new("k").row("right", 1, json!(1)))?, None);
    assert!(failure(test.merge(left(2))).contains("one row"));
    Ok(())
}
