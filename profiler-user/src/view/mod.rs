//! Profiles for people, and for their tools.

mod calls;
mod comparison;
mod data;
mod dataset;
mod firefox;
mod folded;
mod heading;
mod names;
mod owners;
pub mod page;
mod places;
mod resident;
mod source;
mod speedscope;
mod summary;
mod svg;
mod table;
pub mod top;
mod units;
mod unnamed;

pub use data::{write_csv, write_json};
pub use dataset::write_dataset;
pub use firefox::write_firefox;
pub use folded::write_folded;
pub use heading::{heading, span};
pub use places::places_fitting;
pub use speedscope::write_speedscope;
pub use summary::{advice_on_waiting, summary};
pub use svg::write_svg;
pub use table::{Order, TableSize, labels, tables};
pub use units::{amount, change, function, share, title};
pub use unnamed::explain_unnamed;
