//! The names of subs and packages, and the items that carry them.

use super::Perl;
use crate::walkers::memory::{as_bytes, split};
use crate::walkers::script::{Item, TEXT_BYTES, tag};
use crate::walkers::{UserMemory, opaque};

/// The types of values.
mod kind {
    pub const GLOB: u8 = 9;
    pub const HASH: u8 = 12;
    pub const CODE: u8 = 13;
    pub const FORMAT: u8 = 14;
}

/// Offsets in a sub's body, and its flags.
mod code {
    pub const PACKAGE: u64 = 32;
    pub const START: u64 = 40;
    /// A glob, or a key if the sub `IS_NAMED`.
    pub const NAME: u64 = 56;
    pub const FLAGS: u64 = 92;
    pub const IS_XS: u32 = 8;
    pub const IS_NAMED: u32 = 0x8000;
    pub const IS_LEXICAL: u32 = 0x10000;
}

/// A glob's body has its name here, and then its package.
const GLOB_NAME: u64 = 32;

/// Offsets in a hash's body and in its extra part, and the flag that says that it has one.
mod hash {
    pub const LAST_BUCKET: u64 = 24;
    pub const BODY_BYTES: u64 = 32;
    pub const NAME_COUNT: u64 = 28;
    pub const HAS_EXTRA: u64 = 0x0200_0000 << 32;
}

/// A shared key has a pointer to itself before it, which freeing it overwrites.
const KEY_OWN_POINTER: u64 = 16;
const KEY_TEXT: u64 = 8;

/// A name of ours, padded with NULs.
pub type Label = [u64; 2];

pub const fn label(text: &str) -> Label {
    let mut bytes = [0; 16];
    bytes.split_at_mut(text.len()).0.copy_from_slice(text.as_bytes());
    let number = u128::from_le_bytes(bytes);
    [number as u64, (number >> 64) as u64]
}

impl<M: UserMemory> Perl<'_, M> {
    /// Notes a sub's first operation, its name and its package. `None` unless it is written in Perl.
    #[inline(always)]
    pub(super) fn describe_sub(&mut self, sub: u64) -> Option<()> {
        let [body, flags]: [u64; 2] = self.memory.get(sub);
        matches!((flags >> 32) as u8, kind::CODE | kind::FORMAT).then_some(())?;
        self.memory.fetch(&mut self.state.fetched, body, code::FLAGS + 4)?;
        let flags: u32 = self.fetched(code::FLAGS);
        (flags & code::IS_XS == 0).then_some(())?;
        let [name, package] = match flags & code::IS_NAMED {
            0 => self.glob_name(self.fetched(code::NAME)),
            _ => [self.fetched(code::NAME), self.fetched(code::PACKAGE)],
        };
        self.state.frame.start = self.fetched(code::START);
        self.state.frame.name = name;
        self.state.frame.package = if flags & code::IS_LEXICAL == 0 { package } else { 0 };
        Some(())
    }

    /// A glob's key and its package, or zeros.
    #[inline(always)]
    fn glob_name(&self, glob: u64) -> [u64; 2] {
        let [body, flags]: [u64; 2] = self.memory.get(glob);
        let body = if (flags >> 32) as u8 == kind::GLOB { body } else { 0 };
        self.memory.at(body, GLOB_NAME)
    }

    /// Without threads, a statement has its file as a glob, whose name is `_<` and the path.
    #[inline(always)]
    pub(super) fn path_in_glob(&self, glob: u64) -> u64 {
        self.glob_name(glob)[0].wrapping_add(KEY_TEXT + 2)
    }

    /// The key with a package's name, or 0 if it has none.
    #[inline(always)]
    pub(super) fn package_name(&self, package: u64) -> u64 {
        let [body, flags, buckets]: [u64; 3] = self.memory.get(package);
        if flags & (hash::HAS_EXTRA | 0xff << 32) != hash::HAS_EXTRA | u64::from(kind::HASH) << 32 {
            return 0;
        }
        let extra = match opaque(&self.settings.layout.has_name_in_body) {
            0 => {
                let last: u64 = self.memory.at(body, hash::LAST_BUCKET);
                buckets.wrapping_add(last.wrapping_add(1).wrapping_mul(8))
            }
            _ => body.wrapping_add(hash::BODY_BYTES),
        };
        // A package that has had other names too has a list, which begins with its own.
        let name: u64 = self.memory.get(extra);
        match self.memory.at::<u32>(extra, hash::NAME_COUNT) {
            0 => name,
            _ => self.memory.get(name),
        }
    }

    #[inline(always)]
    pub(super) fn add_key(&mut self, tags: u16, lines: [u32; 2], key: u64) -> Option<()> {
        (self.memory.get::<u64>(key.wrapping_sub(KEY_OWN_POINTER)) == key).then_some(())?;
        self.add_text(tags | tag::OR_LATIN_1, lines, key.wrapping_add(KEY_TEXT))
    }

    /// Adds an item with a C string.
    #[inline(always)]
    pub(super) fn add_text(&mut self, tags: u16, lines: [u32; 2], text: u64) -> Option<()> {
        let memory = self.memory;
        let (item, into) = self.begin_item(tags, lines)?;
        let bytes = memory.read_text(text, as_bytes(into).get_mut(..TEXT_BYTES.into())?);
        item.bytes = bytes as u16;
        // Outside the kernel, a text that cannot be read looks empty.
        let bytes = Some(opaque(&item.bytes)).filter(|&bytes| bytes > 1)?;
        self.sample.advance(size_of::<Item>() as u32 + u32::from(bytes));
        Some(())
    }

    #[inline(always)]
    pub(super) fn add_label(&mut self, tags: u16, lines: [u32; 2]) -> Option<()> {
        let label = [opaque(&self.state.frame.label[0]), opaque(&self.state.frame.label[1])];
        let (item, into) = self.begin_item(tags, lines)?;
        (item.bytes, *into.first_chunk_mut()?) = (size_of::<Label>() as u16, label);
        self.sample.advance((size_of::<Item>() + size_of::<Label>()) as u32);
        Some(())
    }

    #[inline(always)]
    fn begin_item(&mut self, tags: u16, lines: [u32; 2]) -> Option<(&mut Item, &mut [u64])> {
        let room = self.sample.room(size_of::<Item>() + TEXT_BYTES as usize + 1)?;
        let (item, into) = split::<Item>(room)?;
        (item.tags, item.header_bytes, [item.line, item.first_line]) = (tags, 0, lines);
        Some((item, into))
    }
}
