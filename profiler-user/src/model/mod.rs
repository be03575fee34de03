//! The words that every other module shares.

mod budget;
mod event_kind;
mod file;
mod handle;
mod ids;
pub mod limits;
mod names;
mod request;
mod runtime;
mod sample;
mod tables;
pub mod text;
mod trace;

pub use budget::*;
pub use event_kind::*;
pub use file::*;
pub use handle::Handle;
pub use ids::*;
pub use names::*;
pub use request::*;
pub use runtime::*;
pub use sample::*;
pub use tables::*;
pub use trace::*;

pub use crate::walkers::Architecture;

/// Property tests try the same cases on every run.
#[cfg(test)]
pub fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config {
        rng_seed: RngSeed::Fixed(0x6e73_7072_6f66),
        failure_persistence: None,
        ..Config::default()
    }
}
