//! A file of parts that are packed one by one, then a trailer.
//!
//! So one of any size is written and read with one part in memory, and checked with none.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use flate2::{Compression, CrcReader, CrcWriter};

use super::Section;
use crate::profile::TooCostly;

const CORRUPT: &str = "it is cut short or corrupt";
/// Before each part: its section, and its length in 4 bytes.
const HEAD_BYTES: u64 = 5;
/// The flags, the length of the parts in 8 bytes, and in 4 a checksum of all that comes before it.
const TRAILER_BYTES: u64 = 13;
const HAS_STACKS: u8 = 1;

pub struct PartWriter<W: Write> {
    output: CrcWriter<W>,
    pub bytes: u64,
}

impl<W: Write> PartWriter<W> {
    pub fn new(output: W) -> Self {
        Self { output: CrcWriter::new(output), bytes: 0 }
    }

    pub(super) fn write(&mut self, section: Section, part: &[u8]) -> Result<()> {
        let mut packer = GzEncoder::new(Vec::new(), Compression::default());
        packer.write_all(part)?;
        let packed = packer.finish()?;
        self.output.write_all(&[section as u8])?;
        self.output.write_all(&u32::try_from(packed.len())?.to_le_bytes())?;
        self.output.write_all(&packed)?;
        self.bytes += HEAD_BYTES + packed.len() as u64;
        Ok(())
    }

    pub fn finish(mut self, has_stacks: bool) -> io::Result<()> {
        self.output.write_all(&[HAS_STACKS * u8::from(has_stacks)])?;
        self.output.write_all(&self.bytes.to_le_bytes())?;
        let checksum = self.output.crc().sum();
        self.output.write_all(&checksum.to_le_bytes())?;
        self.output.flush()
    }
}

pub struct PartReader {
    file: File,
    /// Where the next part begins, and where the last ends.
    position: u64,
    end: u64,
    checksum: u32,
    pub has_stacks: bool,
}

impl PartReader {
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path)?;
        let end = file.metadata()?.len().checked_sub(TRAILER_BYTES).context(CORRUPT)?;
        let mut trailer = [0; TRAILER_BYTES as usize];
        file.read_exact_at(&mut trailer, end)?;
        let [flags, length @ .., a, b, c, d] = trailer;
        ensure!(u64::from_le_bytes(length) == end, CORRUPT);
        let has_stacks = flags & HAS_STACKS != 0;
        Ok(Self { file, position: 0, end, checksum: u32::from_le_bytes([a, b, c, d]), has_stacks })
    }

    /// Reads all of the file, and fails if any byte is not as it was written.
    pub fn verify(self) -> Result<Self> {
        let covered = self.end + TRAILER_BYTES - size_of::<u32>() as u64;
        let mut reader = CrcReader::new((&self.file).take(covered));
        io::copy(&mut reader, &mut io::sink())?;
        ensure!(reader.crc().sum() == self.checksum, CORRUPT);
        Ok(self)
    }

    /// The next part of that section, unpacked. Fails with [`TooCostly`] past `most` bytes.
    pub(super) fn next(&mut self, section: Section, most: usize) -> Result<Option<Vec<u8>>> {
        while self.position < self.end {
            let mut head = [0; HEAD_BYTES as usize];
            self.file.read_exact_at(&mut head, self.position).context(CORRUPT)?;
            let ([kind, length @ ..], start) = (head, self.position + HEAD_BYTES);
            let length = u32::from_le_bytes(length);
            self.position = start + u64::from(length);
            ensure!(self.position <= self.end, CORRUPT);
            if kind == section as u8 {
                ensure!(length as usize <= most, TooCostly(most));
                let (mut packed, mut unpacked) = (vec![0; length as usize], Vec::new());
                self.file.read_exact_at(&mut packed, start)?;
                let mut unpacker = GzDecoder::new(&packed[..]).take(most as u64 + 1);
                let bytes = unpacker.read_to_end(&mut unpacked).context(CORRUPT)?;
                ensure!(bytes <= most, TooCostly(most));
                return Ok(Some(unpacked));
            }
        }
        Ok(None)
    }
}
