//! The pprof file, read without any of nsprof's code.

mod pool;
mod validate;
pub mod vitals;
pub mod wire;
mod written;

use std::io::Read;

use flate2::read::GzDecoder;
pub use pool::Pool;
use prost::Message;
pub use written::{Undated, Written};

/// Decodes a file, and asserts that it keeps every promise that nsprof makes about the format.
pub fn decode(gzipped: &[u8]) -> wire::Profile {
    let mut bytes = Vec::new();
    GzDecoder::new(gzipped).read_to_end(&mut bytes).expect("the profile is whole and gzipped");
    // prost also refuses a string that is not UTF-8.
    let profile = wire::Profile::decode(&*bytes).expect("the profile is a profile.proto");
    validate::all(&profile);
    profile
}
