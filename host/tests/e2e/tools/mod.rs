//! The commands that show what a rule does before it runs for real.

mod diff;
mod scenario_changes;
mod scenarios;
mod seeing;
mod trace;
