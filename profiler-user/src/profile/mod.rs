//! The engine's profile, with what only a recording or a store has a use for.

mod counts;
mod rule;
mod summary;

pub use counts::{Counts, Loss, add_to};
pub use engine::profile::*;
pub use rule::{Rule, Template, apply_rules};
pub use summary::{Section, Summariser, Summary};
