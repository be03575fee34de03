//! Queries on stored profiles: which files, which samples, and what they add up to.

mod aggregate;
mod coverage;
mod frames;
mod inputs;
mod late_names;
mod scan;
mod stack_table;
#[cfg(test)]
mod tests;
mod totals;

pub use aggregate::{Aggregate, AggregateOptions, Side};
pub use coverage::Coverage;
pub use frames::{FrameKind, Frames};
pub use inputs::{Source, TimeRange};
pub use scan::{Query, ReadLimit, Selection};
pub use stack_table::{Detail, LabelsKept, StackTable};
pub use totals::{Cost, CostCounter, Group, Totals};
