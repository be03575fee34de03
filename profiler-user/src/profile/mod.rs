//! The engine's profile, with what only a recording or a store has a use for.

mod counts;
mod rule;
mod sum_file;

pub use counts::{Counts, Loss, add_to};
pub use engine::profile::*;
pub use rule::{Rule, Template, apply_rules};
pub use sum_file::{Origins, Section, SumFile, SumWriter, origin_of};
