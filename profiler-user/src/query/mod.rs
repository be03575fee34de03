//! Queries on stored profiles: which files, which samples, and what they add up to.

mod aggregate;
mod choice;
mod comparison;
mod coverage;
mod filter;
mod frames;
mod inputs;
mod label_values;
mod late_names;
mod layers;
mod pattern;
mod places;
mod plan;
mod questions;
mod scan;
mod sides;
mod stack_table;
mod summarise;
#[cfg(test)]
mod tests;
mod totals;
mod tracks;

pub use aggregate::{Aggregate, AggregateOptions, Side};
pub use choice::{event_names, name_of};
pub use comparison::{Change, Scale, Scaling, scaled};
pub use coverage::Coverage;
pub use frames::{FrameKind, Frames};
pub use inputs::{Source, TimeRange};
pub use label_values::LabelValues;
pub use layers::without_java_package;
pub use pattern::{Pattern, StackFilter};
pub use places::{Activity, Place, State};
pub use questions::{Files, Question, SourceLine};
pub use scan::Query;
pub use sides::Selection;
pub use stack_table::{Detail, LabelsKept, StackTable};
#[cfg(test)]
pub use summarise::summarise;
pub use summarise::write_summary;
pub use totals::{Cost, CostCounter, Group, Totals};
pub use tracks::Tracks;

/// A sample that has some of what is shown.
struct Shown<'a> {
    sample: &'a crate::profile::Sample,
    value: i64,
    /// A position in [`Aggregate::places`], if it has any.
    place: u32,
}
