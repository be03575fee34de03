//! Turns offsets in a program into its ELF addresses, given only a debug file.
//!
//! `objcopy --only-keep-debug` keeps each segment's address and size, but not its offset.

use object::{Object, ObjectSection, ObjectSegment, SectionKind};

use super::Elf;
use super::elf::is_executable;
use crate::model::{ElfAddress, FileOffset, limits};

/// A profile does not say which its machine had.
const PAGE_SIZES: [u64; 3] = [4 << 10, 16 << 10, 64 << 10];

struct CodeSegment {
    /// Known only if the segment's bytes are accounted for, or it begins the file.
    offset: Option<FileOffset>,
    address: ElfAddress,
    bytes: u64,
}

pub struct CodeLayout {
    segments: Vec<CodeSegment>,
    is_in_file: bool,
    page_sizes: &'static [u64],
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
        let is_arm64 = self.object.architecture() == object::Architecture::Aarch64;
        let page_sizes = if is_arm64 { &PAGE_SIZES } else { &PAGE_SIZES[..1] };
        CodeLayout { segments: segments.collect(), is_in_file, page_sizes }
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
            let unknown = self.segments.iter().filter(|it| it.offset.is_none());
            let choices =
                unknown.flat_map(|it| self.page_sizes.iter().map(move |&page| (it, page)));
            let mut places = choices
                .filter(|&(it, page)| {
                    it.mapped_bytes(page) == Some(length) && start.0.is_multiple_of(page)
                })
                .map(|(it, page)| {
                    it.at(offset.0.checked_sub(start.0)?.checked_sub(it.address.0 % page)?)
                });
            let first = places.next()?;
            first.filter(|_| places.all(|other| other == first))
        })
    }
}

impl CodeSegment {
    fn at(&self, within: u64) -> Option<ElfAddress> {
        self.address.0.checked_add(within).filter(|_| within < self.bytes).map(ElfAddress)
    }

    fn mapped_bytes(&self, page: u64) -> Option<u64> {
        self.bytes.checked_add(self.address.0 % page)?.checked_next_multiple_of(page)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn layout(segments: &[(u64, u64)]) -> CodeLayout {
        let segment =
            |&(address, bytes)| CodeSegment { offset: None, address: ElfAddress(address), bytes };
        CodeLayout {
            segments: segments.iter().map(segment).collect(),
            is_in_file: false,
            page_sizes: &PAGE_SIZES,
        }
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
        let on_large_pages = one.address(FileOffset(0x7900), FileOffset(0x4000), 0x8000);
        assert_eq!(on_large_pages, Some(ElfAddress(0x3900)));
        assert_eq!(place(&layout(&[(0x3800, 0x1000), (0x9000, 0x2000)]), 0x2000), None);
    }
}
