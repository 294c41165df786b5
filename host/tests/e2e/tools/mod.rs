//! The commands that show what a rule does before it runs for real.

mod diff;
mod scenarios;
mod trace;
