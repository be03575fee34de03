//! Questions about stored profiles: which files, which samples, and what they add up to.

mod cube;
mod digest;
mod extent;
mod frames;
mod inputs;
mod late_names;
mod scan;
#[cfg(test)]
mod tests;
mod totals;

pub use cube::{Cube, Detail, LabelsKept};
pub use digest::{Digest, Side, Wants};
pub use extent::Extent;
pub use frames::{Frames, Kind, unknown_in};
pub use inputs::{Period, Source};
pub use scan::{Budget, Query, Selection};
pub use totals::{Cost, CostCounter, Group, Totals};
