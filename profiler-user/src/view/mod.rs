//! Profiles for people.

mod comparison;
mod dataset;
mod folded;
mod heading;
mod owners;
pub mod page;
mod places;
mod resident;
mod summary;
mod svg;
mod table;
pub mod top;
mod units;

pub use dataset::write_dataset;
pub use folded::write_folded;
pub use heading::{heading, span};
pub use places::places_fitting;
pub use summary::{advice_on_waiting, summary};
pub use svg::write_svg;
pub use table::{TableSize, tables};
pub use units::{amount, title};
