//! Queries on stored profiles: which files, which samples, and what they add up to.

mod aggregate;
mod choice;
mod coverage;
mod frames;
mod inputs;
mod late_names;
mod layers;
mod places;
mod scan;
mod stack_table;
#[cfg(test)]
mod tests;
mod totals;

pub use aggregate::{Aggregate, AggregateOptions, Side};
pub use choice::{event_names, name_of};
pub use coverage::Coverage;
pub use frames::{FrameKind, Frames};
pub use inputs::{Source, TimeRange};
pub use layers::without_java_package;
pub use places::{Activity, Place, State};
pub use scan::{Query, ReadLimit, Selection};
pub use stack_table::{Detail, LabelsKept, StackTable};
pub use totals::{Cost, CostCounter, Group, Totals};

/// A sample that has some of what is shown.
struct Shown<'a> {
    sample: &'a crate::profile::Sample,
    value: i64,
    /// A position in [`Aggregate::places`], if it has any.
    place: u32,
}
