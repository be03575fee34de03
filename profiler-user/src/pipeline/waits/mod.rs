//! From the samples of waits to what each was for, and who held it up.

mod holders;
mod kinds;
mod parties;
mod parts;
mod signs;
mod wakers;

pub use kinds::{Kinds, Verdict};
pub use parties::{Link, Links, Others, Party, Sampled, Session};
pub use parts::{Length, Part, Waits};
pub use wakers::Peers;
