//! Feeds the engine from files and stores, and hands it what it cannot look up: names and source text.

mod inputs;
mod late_names;
mod plan;
mod scan;
mod source_files;
mod summing;
#[cfg(test)]
mod tests;

pub use inputs::Source;
pub use scan::Query;
pub use source_files::excerpts;
pub use summing::Summing;
#[cfg(test)]
pub use summing::do_jobs;

/// The engine's defaults, with what it needs to know of the runtimes.
pub fn options(needs: Vec<engine::query::Need>) -> engine::query::Options {
    engine::query::Options { needs, libraries: crate::runtimes::libraries(), ..Default::default() }
}
