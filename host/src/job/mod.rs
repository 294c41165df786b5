//! The job file, checked into a plan.

mod plan;

pub use plan::*;
