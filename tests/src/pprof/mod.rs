//! The pprof file, read without any of nsprof's code.

mod drawn_times;
mod pool;
mod times;
mod validate;
pub mod vitals;
pub mod wire;
mod written;

use std::io::Read;

use flate2::read::GzDecoder;
pub use pool::{Draw, Pool};
use prost::Message;
pub use times::sizes_with_and_without_times;
pub use written::{Undated, Written};

/// Decodes a file, and asserts that it keeps every promise that nsprof makes about the format.
pub fn decode(gzipped: &[u8]) -> wire::Profile {
    let profile = decode_unchecked(gzipped);
    validate::all(&profile);
    profile
}

fn decode_unchecked(gzipped: &[u8]) -> wire::Profile {
    let mut bytes = Vec::new();
    GzDecoder::new(gzipped).read_to_end(&mut bytes).expect("the profile is whole and gzipped");
    // prost also refuses a string that is not UTF-8.
    wire::Profile::decode(&*bytes).expect("the profile is a profile.proto")
}
