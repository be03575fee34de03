//! What its samples' times add to a profile.

use std::io::{Read, Write};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use prost::Message;

#[derive(Message)]
struct Profile {
    #[prost(message, required, tag = 1000)]
    own: Own,
}

#[derive(Message)]
struct Own {
    #[prost(bytes, required, tag = 3)]
    times: Vec<u8>,
}

/// A window's packed size with its times, and with their bytes cut out.
#[track_caller]
pub fn sizes_with_and_without_times(window: &[u8]) -> [usize; 2] {
    let mut whole = Vec::new();
    GzDecoder::new(window).read_to_end(&mut whole).expect("a gzipped file");
    let times = Profile::decode(&*whole).expect("a profile").own.times;
    assert!(!times.is_empty(), "the window has no times");
    let start = whole.windows(times.len()).rposition(|it| it == times).expect("their place");
    let rest = [&whole[..start], &whole[start + times.len()..]].concat();
    [whole, rest].map(|bytes| {
        let mut packer = GzEncoder::new(Vec::new(), Compression::default());
        packer.write_all(&bytes).and_then(|()| packer.finish()).expect("memory").len()
    })
}
