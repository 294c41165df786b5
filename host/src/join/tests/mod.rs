//! The joins on a real shard, against nested loops and chosen cases.

mod directory;
mod examples;
mod harness;
mod hot_key;
mod script;
mod table_model;
mod timed_models;
