//! The words that every other module shares.

mod budget;
mod file;
mod handle;
mod ids;
pub mod limits;
mod names;
mod request;
mod runtime;
mod sample;
mod tables;
mod trace;
mod vitals;
mod wait;

pub use budget::*;
pub use engine::model::*;
pub use file::*;
pub use handle::Handle;
pub use ids::*;
pub use names::*;
pub use request::*;
pub use runtime::*;
pub use sample::*;
pub use tables::*;
pub use trace::*;
pub use vitals::*;
pub use wait::*;

pub use crate::walkers::Architecture;
