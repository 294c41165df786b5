//! Two versions of a rule side by side on the same records: live as a shadow, or offline as a diff.

mod added;
mod diff;
mod feed;
mod matcher;
mod pair;
mod report;
mod shadow;
mod tap;
#[cfg(test)]
mod tests;

pub use diff::{Range, diff};
pub use report::Comparison;
pub use shadow::{Shadow, Shadowed};
