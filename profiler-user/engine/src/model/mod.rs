//! The words that recording and reading back share.

mod addresses;
mod event_kind;
mod function;
pub mod limits;
pub mod text;

pub use addresses::*;
pub use event_kind::*;
pub use function::*;

/// Property tests try the same cases on every run.
#[cfg(any(test, feature = "testing"))]
pub fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config {
        rng_seed: RngSeed::Fixed(0x6e73_7072_6f66),
        failure_persistence: None,
        ..Config::default()
    }
}
