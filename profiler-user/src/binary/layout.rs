//! Turns offsets in a program into its ELF addresses, given only a debug file.
//!
//! `objcopy --only-keep-debug` keeps each segment's address and size, but not its offset.

use object::{Object, ObjectSection, ObjectSegment, SectionKind};

use super::Elf;
use super::elf::is_executable;
use crate::model::{ElfAddress, FileOffset, limits};

const PAGE: u64 = 4096;

struct CodeSegment {
    /// Known only if the segment's bytes are accounted for, or it begins the file.
    offset: Option<FileOffset>,
    address: ElfAddress,
    bytes: u64,
}

pub struct CodeLayout {
    segments: Vec<CodeSegment>,
    is_in_file: bool,
}

impl Elf<'_> {
    pub fn code_layout(&self) -> CodeLayout {
        let all = self.object.segments().take(limits::SEGMENTS).enumerate();
        let segments = all.filter_map(|(position, segment)| {
            let ((offset, in_file), bytes) = (segment.file_range(), segment.size());
            let is_known = in_file == bytes || (position == 0 && offset == 0);
            is_executable(&segment).then_some(CodeSegment {
                offset: is_known.then_some(FileOffset(offset)),
                address: ElfAddress(segment.address()),
                bytes,
            })
        });
        let is_in_file = self.object.sections().any(|it| it.kind() == SectionKind::Text);
        CodeLayout { segments: segments.collect(), is_in_file }
    }
}

impl CodeLayout {
    /// Whether this is the whole program, and not only its debug information.
    pub fn is_in_file(&self) -> bool {
        self.is_in_file
    }

    /// `offset` was seen in a mapping of `length` bytes from `start`. Where a segment's offset is
    /// not known, it has to be the only one that a mapping of this length would hold exactly.
    pub fn address(
        &self,
        offset: FileOffset,
        start: FileOffset,
        length: u64,
    ) -> Option<ElfAddress> {
        let known =
            self.segments.iter().find_map(|it| it.at(offset.0.checked_sub(it.offset?.0)?));
        known.or_else(|| {
            let fits = |it: &&CodeSegment| it.offset.is_none() && it.mapped_bytes() == Some(length);
            let [segment] = self.segments.iter().filter(fits).collect::<Vec<_>>()[..] else {
                return None;
            };
            segment.at(offset.0.checked_sub(start.0)?.checked_sub(segment.address.0 % PAGE)?)
        })
    }
}

impl CodeSegment {
    fn at(&self, within: u64) -> Option<ElfAddress> {
        self.address.0.checked_add(within).filter(|_| within < self.bytes).map(ElfAddress)
    }

    fn mapped_bytes(&self) -> Option<u64> {
        self.bytes.checked_add(self.address.0 % PAGE)?.checked_next_multiple_of(PAGE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn layout(segments: &[(u64, u64)]) -> CodeLayout {
        let segment =
            |&(address, bytes)| CodeSegment { offset: None, address: ElfAddress(address), bytes };
        CodeLayout { segments: segments.iter().map(segment).collect(), is_in_file: false }
    }

    /// A part of a segment, or a length that two segments have, gives no address at all.
    #[test]
    fn only_an_exact_mapping_is_placed() {
        let place = |layout: &CodeLayout, length| {
            layout.address(FileOffset(0x2900), FileOffset(0x2000), length)
        };
        let one = layout(&[(0x3800, 0x1000)]);
        assert_eq!(place(&one, 0x2000), Some(ElfAddress(0x3900)));
        assert_eq!(place(&one, 0x1000), None);
        assert_eq!(place(&layout(&[(0x3800, 0x1000), (0x9000, 0x2000)]), 0x2000), None);
    }
}
