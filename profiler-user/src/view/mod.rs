//! Profiles for people.

mod summary;
mod table;

pub use summary::summary;
