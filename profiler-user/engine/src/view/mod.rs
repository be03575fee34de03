//! What is shown of an aggregate: its rows in their order, and the words for them.

pub mod calls;
pub mod causes;
pub mod comparison;
mod data;
pub mod flame;
mod folded;
mod groups;
pub mod heading;
pub mod heat_map;
pub mod names;
pub mod over_time;
pub mod owners;
pub mod places;
pub mod remarks;
pub mod resident;
pub mod source;
mod speedscope;
pub mod stalls;
pub mod table;
pub mod units;
mod waits;
pub mod wakers;

pub use data::{write_csv, write_json};
pub use folded::write_folded;
pub use groups::services;
pub use heading::heading;
pub use speedscope::write_speedscope;
pub use table::{Order, TableSize, labels, tables};
pub use waits::places_fitting;
