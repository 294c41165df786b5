//! Files and pipes as inputs, and files as outputs.

mod fingerprint;
mod header;
mod input;
mod mistakes;
mod pipe;
mod rows;
mod table;

pub use input::open;
