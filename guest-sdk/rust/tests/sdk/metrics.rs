use mortise_sdk::Call;
use mortise_sdk::metrics::{Counter, Gauge, Histogram};
use mortise_sdk::prelude::*;
use mortise_sdk::testing::{Candidate, Harness, Job, json};

use crate::failure;

#[derive(serde::Deserialize)]
struct Config {
    bounds: Vec<f64>,
}

/// Gives each record's number to all three metrics, and then fails on 13.
struct Measures(Counter, Gauge, Histogram);

impl Measures {
    fn new(config: &Config, setup: &Setup) -> Self {
        Self(setup.counter("total"), setup.gauge("inverse"), setup.histogram("sizes", &config.bounds))
    }

    fn measure(&self, call: &Call, n: i32) -> Result {
        self.2.observe(call, n);
        self.1.set(call, 1.0 / f64::from(n));
        self.0.add(call, n);
        if n == 13 {
            fail!("unlucky");
        }
        Ok(())
    }
}

impl Rule for Measures {
    type Config = Config;

    fn open(config: Config, setup: &Setup) -> Result<Self> {
        Ok(Self::new(&config, setup))
    }

    fn process_element(&self, ctx: &Context, record: &Record) -> Result {
        self.measure(ctx, record.parse()?)
    }
}

impl Merge for Measures {
    type Config = Config;

    fn open(config: Config, setup: &Setup) -> Result<Self> {
        Ok(Self::new(&config, setup))
    }

    fn merge(&self, matched: &Match) -> Result {
        matched.rows().filter_map(|(_, row)| row).try_for_each(|row| self.measure(matched, row.parse()?))
    }
}

#[test]
fn only_calls_that_succeed_are_observed() -> Result {
    let mut test = Harness::new::<Measures>(json!({ "bounds": [1, 10] }))?;
    test.send("a", 0, json!(2))?;
    for (n, cause) in [(13, "unlucky"), (-1, "`total` was given -1"), (0, "`inverse` was given inf")] {
        assert!(failure(test.send("a", 0, json!(n))).contains(cause), "{cause}");
    }
    test.send("b", 0, json!(4))?;
    assert_eq!(test.take_observed("total"), [2.0, 4.0]);
    assert_eq!(test.take_observed("inverse"), [0.5, 0.25]);
    assert_eq!(test.take_observed("sizes"), [2.0, 4.0]);
    assert!(test.take_observed("sizes").is_empty());
    Ok(())
}

#[test]
fn a_merge_is_observed_too() -> Result {
    let test = Job::new(json!({ "bounds": [1] })).merge::<Measures>("latest")?;
    let candidate = |n: i32| Candidate::new("k").row("input", 0, json!(n));
    test.merge(candidate(3))?;
    assert!(test.merge(candidate(13)).is_err());
    assert_eq!(test.take_observed("total"), [3.0]);
    Ok(())
}

#[test]
fn a_histogram_needs_1_to_32_rising_bounds() {
    let open = |bounds: Vec<u8>| Harness::new::<Measures>(json!({ "bounds": bounds }));
    assert!(open((0..32).collect()).is_ok());
    for bounds in [vec![], vec![1, 1], vec![2, 1], (0..33).collect()] {
        assert!(failure(open(bounds)).contains("rising bounds"));
    }
}
