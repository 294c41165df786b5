//! Files and pipes as inputs, and files as outputs.

mod committer;
mod csv_columns;
mod fingerprint;
mod header;
mod input;
#[cfg(test)]
mod input_tests;
mod mistakes;
mod output_line;
mod outputs;
mod pipe;
mod rows;
mod tail;

pub use committer::FileCommitter;
pub use input::open;
pub use output_line::push_line;
pub use outputs::{FileOutputs, written_files};
pub use pipe::STOP_SIGNALLED;
pub use tail::tail;
