//! The real binary, driven as a user would drive it. One test binary, as each is slow to link.

mod first_steps;
mod inputs;
mod joins;
mod kafka;
mod lookups;
mod plugin;
mod run;
mod sdk;
mod server;
mod sql;
mod stages;
mod support;
mod tools;
