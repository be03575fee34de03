//! A sample while its sections are being written.

use bytemuck::{Pod, Zeroable};

use super::memory::{as_bytes, opaque, split};
use crate::abi::{SAMPLE_BODY_BYTES, SampleHeader, Section, Thread, tag};

const BODY_WORDS: usize = SAMPLE_BODY_BYTES / 8;
/// The bytes that every sample has.
const FIXED_BYTES: usize = size_of::<SampleHeader>() + size_of::<Section>() + size_of::<Thread>();

/// All of it from the header on is sent.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Draft {
    pub notes: Notes,
    pub header: SampleHeader,
    thread_section: Section,
    pub thread: Thread,
    body: [u64; BODY_WORDS],
}

/// What one step in taking a sample leaves for a later one.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Notes {
    /// The words of the body that are in use.
    used: u32,
    /// The word at which the copy of the stack begins, and the addresses that it is of.
    pub(super) stack_word: u32,
    pub(super) stack: [u64; 2],
    /// The address of the thread's goroutine, or 0.
    pub(super) goroutine: u64,
    /// Not 0 if the frames go on past the copy, where only frame pointers can follow them.
    pub stack_goes_on: u32,
    /// Not 0 if the sample should be read at once.
    pub has_new_code: u32,
    /// The ids that this sample gives to a kernel's and a user's stack, for the case that it is lost.
    pub new_stack_ids: [u32; 2],
}

impl Draft {
    /// Drops all sections.
    #[inline(always)]
    pub fn clear(&mut self) {
        self.thread_section = Section { tag: tag::THREAD, bytes: size_of::<Thread>() as u32 };
        let notes = &mut self.notes;
        (notes.used, notes.stack_goes_on, notes.has_new_code) =
            (opaque(&0), opaque(&0), opaque(&0));
    }

    /// Goes on from a sample that has been sent.
    pub fn resume(&mut self, sent: &[u8]) -> Option<()> {
        self.notes.used = (sent.len().checked_sub(FIXED_BYTES)? / 8) as u32;
        let all = bytemuck::bytes_of_mut(self);
        all.get_mut(size_of::<Notes>()..)?.get_mut(..sent.len())?.copy_from_slice(sent);
        Some(())
    }

    /// The sample as it is sent.
    #[inline(always)]
    pub fn bytes(&self) -> Option<&[u8]> {
        let used = Some(self.used() as usize).filter(|&used| used <= BODY_WORDS)?;
        bytemuck::bytes_of(self).get(size_of::<Notes>()..)?.get(..FIXED_BYTES + used * 8)
    }

    #[inline(always)]
    pub(super) fn used(&self) -> u32 {
        opaque(&self.notes.used)
    }

    /// Room for `bytes` after what has been written. [`Self::advance`] keeps what is put there.
    #[inline(always)]
    pub fn room(&mut self, bytes: usize) -> Option<&mut [u64]> {
        self.words_at(self.used(), bytes)
    }

    #[inline(always)]
    pub fn advance(&mut self, bytes: u32) {
        self.notes.used = self.used() + bytes.div_ceil(8);
    }

    #[inline(always)]
    pub(super) fn words_at(&mut self, word: u32, bytes: usize) -> Option<&mut [u64]> {
        let (start, words) = (word as usize, bytes.div_ceil(8));
        (start <= BODY_WORDS - words).then_some(())?;
        self.body.get_mut(start..start + words)
    }

    /// Begins an empty section, and returns its length and room for `most` bytes of contents. It
    /// is dropped unless [`Self::close`] follows.
    #[inline(always)]
    pub fn open(&mut self, tag: u32, most: usize) -> Option<(&mut u32, &mut [u64])> {
        let (section, contents) = split::<Section>(self.room(size_of::<Section>() + most)?)?;
        (section.tag, section.bytes) = (tag, 0);
        Some((&mut section.bytes, contents))
    }

    /// As [`Self::open`], for text.
    #[inline(always)]
    pub fn open_text(&mut self, tag: u32, most: usize) -> Option<(&mut u32, &mut [u8])> {
        let (bytes, contents) = self.open(tag, most)?;
        Some((bytes, as_bytes(contents)))
    }

    #[inline(always)]
    pub fn close(&mut self) -> Option<()> {
        let (section, _) = split::<Section>(self.room(size_of::<Section>())?)?;
        let bytes = size_of::<Section>() as u32 + opaque(&section.bytes);
        self.advance(bytes);
        Some(())
    }

    /// Adds a section of one struct, which the caller then fills in.
    #[inline(always)]
    pub fn add<T: Pod>(&mut self, tag: u32) -> Option<&mut T> {
        let (start, bytes) = (self.used(), size_of::<Section>() + size_of::<T>());
        self.advance(bytes as u32);
        let (section, contents) = split::<Section>(self.words_at(start, bytes)?)?;
        (section.tag, section.bytes) = (tag, size_of::<T>() as u32);
        Some(split(contents)?.0)
    }

    /// The copy of the words at an address on the stack.
    #[inline(always)]
    pub fn stack_words<const N: usize>(&self, address: u64) -> Option<&[u64; N]> {
        let offset = address.wrapping_sub(opaque(&self.notes.stack[0]));
        if offset >= 1 << 32 || address.wrapping_add(N as u64 * 8) > opaque(&self.notes.stack[1]) {
            return None;
        }
        let start = opaque(&(u64::from(self.notes.stack_word) + offset / 8)) as usize;
        (start <= BODY_WORDS - N).then_some(())?;
        self.body.get(start..)?.first_chunk()
    }

    /// The addresses that the copy of the stack is of.
    #[inline(always)]
    pub fn stack(&self) -> [u64; 2] {
        [opaque(&self.notes.stack[0]), opaque(&self.notes.stack[1])]
    }
}
