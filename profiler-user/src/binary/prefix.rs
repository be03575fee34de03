//! The start of a section, which is inflated only as far as it is needed.

use std::borrow::Cow;
use std::io::Read;

use flate2::bufread::ZlibDecoder;

use crate::model::Unnamed;

pub struct Prefix<'a> {
    bytes: Cow<'a, [u8]>,
    /// What has yet to be inflated, and the size that the whole claims to have.
    rest: Option<(ZlibDecoder<&'a [u8]>, usize)>,
}

impl<'a> Prefix<'a> {
    pub(super) fn whole(bytes: Cow<'a, [u8]>) -> Self {
        Self { bytes, rest: None }
    }

    /// `room` is empty. Those of its pages that are never written cost nothing.
    pub(super) fn of_zlib(compressed: &'a [u8], size: usize, room: Vec<u8>) -> Self {
        Self { bytes: room.into(), rest: Some((ZlibDecoder::new(compressed), size)) }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn is_whole(&self) -> bool {
        self.rest.is_none()
    }

    /// Or to the section's end, where its size and its checksum are checked.
    pub fn extend_to(&mut self, end: usize) -> Result<(), Unnamed> {
        let Some((decoder, size)) = &mut self.rest else { return Ok(()) };
        let (bytes, end) = (self.bytes.to_mut(), end.min(*size));
        let wanted = end.saturating_sub(bytes.len());
        let read = decoder.take(wanted as u64).read_to_end(bytes);
        if read.ok() != Some(wanted) {
            return Err(Unnamed::Corrupt);
        }
        if end == *size {
            decoder.read(&mut [0]).ok().filter(|&beyond| beyond == 0).ok_or(Unnamed::Corrupt)?;
            self.rest = None;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use flate2::bufread::ZlibEncoder;

    use super::*;

    fn sample() -> (Vec<u8>, Vec<u8>) {
        let plain: Vec<u8> = (0..100_000u32).flat_map(|it| (it % 999).to_le_bytes()).collect();
        let mut compressed = Vec::new();
        ZlibEncoder::new(&*plain, Default::default()).read_to_end(&mut compressed).unwrap();
        (plain, compressed)
    }

    #[test]
    fn grows_only_as_far_as_asked() {
        let (plain, compressed) = sample();
        let mut prefix = Prefix::of_zlib(&compressed, plain.len(), Vec::new());
        for (end, length) in [(10, 10), (5, 10), (70_000, 70_000), (usize::MAX, plain.len())] {
            assert!(!prefix.is_whole());
            prefix.extend_to(end).unwrap();
            assert!(prefix.bytes() == &plain[..length]);
        }
        assert!(prefix.is_whole());
    }

    #[test]
    fn a_wrong_size_or_checksum_is_corrupt() {
        let (plain, compressed) = sample();
        let mut flipped = compressed.clone();
        *flipped.last_mut().unwrap() ^= 1;
        let (size, cut) = (plain.len(), &compressed[..compressed.len() - 1]);
        let cases =
            [(&*compressed, size - 1), (&compressed, size + 1), (&flipped, size), (cut, size)];
        for (bytes, size) in cases {
            let result = Prefix::of_zlib(bytes, size, Vec::new()).extend_to(usize::MAX);
            assert_eq!(result, Err(Unnamed::Corrupt));
        }
    }
}
