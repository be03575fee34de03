//! The views that need more than the engine: a terminal, this machine, or a library of their own.

mod firefox;
pub mod page;
mod summary;
mod svg;
pub mod top;
mod unnamed;

pub use firefox::write_firefox;
pub use summary::{advice_on_waiting, summary};
pub use svg::write_svg;
pub use unnamed::explain_unnamed;

/// In the local time zone.
pub fn heading(aggregate: &engine::query::Aggregate) -> String {
    engine::view::heading(aggregate, &jiff::tz::TimeZone::system())
}
