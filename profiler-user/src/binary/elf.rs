//! The parts of an ELF file that we use.

use std::borrow::Cow;
use std::cell::Cell;
use std::io::Read;
use std::ops::Range;

use object::elf::{
    FileHeader64, GnuHashHeader, SHN_ABS, SHN_COMMON, SHN_UNDEF, SHT_GNU_HASH, STT_FUNC,
    STT_GNU_IFUNC, STT_NOTYPE,
};
use object::read::elf::{ElfFile, FileHeader, GnuHashTable, ProgramHeader, SectionHeader, Sym};
use object::{
    CompressionFormat, Endianness, Object, ObjectSection, ObjectSegment, ObjectSymbol, SectionKind,
    SegmentFlags,
};

use super::MappedFile;
use crate::model::{ElfAddress, FileOffset, Segment, Unnamed, limits};

/// Anything may grow this large, however well it was compressed.
const SMALL_SECTION: usize = 16 << 20;

pub struct Elf<'a> {
    pub object: object::File<'a>,
    bytes: &'a [u8],
    may_decompress: Cell<usize>,
    /// A section could not be decompressed for want of memory.
    pub lacks_memory: Cell<bool>,
    ignores_dwarf: bool,
    mapping: Option<&'a MappedFile>,
    unpacked: Vec<(&'a str, &'a [u8])>,
}

/// A symbol that may be code.
#[derive(Clone, Copy)]
pub struct CodeSymbol<'a> {
    pub name: &'a [u8],
    pub address: u64,
    /// 0 when the file does not say.
    pub size: u64,
    pub is_function: bool,
    pub is_global: bool,
    pub is_weak: bool,
    /// Its code only chooses the function that callers of this name get (an ifunc).
    pub is_resolver: bool,
}

impl<'a> Elf<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Unnamed> {
        if !bytes.starts_with(&object::elf::ELFMAG) {
            return Err(Unnamed::NotElf);
        }
        let object = object::File::parse(bytes).map_err(|_| Unnamed::Corrupt)?;
        Ok(Self {
            object,
            bytes,
            may_decompress: Cell::new(limits::DECOMPRESSED_BYTES),
            lacks_memory: Cell::new(false),
            ignores_dwarf: false,
            mapping: None,
            unpacked: Vec::new(),
        })
    }

    pub fn parse_mapped(file: &'a MappedFile) -> Result<Self, Unnamed> {
        Ok(Self { mapping: Some(file), ..Self::parse(file)? })
    }

    /// Takes the pages that have been read out of our memory. They come back when read again.
    pub fn release(&self) {
        self.mapping.inspect(|file| file.release());
    }

    pub fn segments(&self) -> Result<Vec<Segment>, Unnamed> {
        let segments = self.object.segments().take(limits::SEGMENTS + 1).map(|it| segment(&it));
        Some(segments.collect::<Vec<_>>())
            .filter(|all| all.len() <= limits::SEGMENTS)
            .ok_or(Unnamed::TooLarge)
    }

    pub fn code_segments(&self) -> impl Iterator<Item = Segment> {
        self.object.segments().take(limits::SEGMENTS).filter(is_executable).map(|it| segment(&it))
    }

    /// The address of what the file exports under this name. It reads only a few bytes.
    pub fn exported(&self, name: &str) -> Option<u64> {
        let object::File::Elf64(file) = &self.object else { return None };
        let (endian, name) = (file.endian(), name.as_bytes());
        let mut sections = file.elf_section_table().iter();
        let section = sections.find(|it| it.sh_type(endian) == SHT_GNU_HASH)?;
        let table = hash_table(section.data(endian, self.bytes).ok()?, endian)?;
        let symbols = file.elf_dynamic_symbol_table();
        let (_, symbol) = table.find(
            endian,
            name,
            object::elf::gnu_hash(name),
            None,
            symbols,
            &Default::default(),
        )?;
        (symbol.st_shndx(endian) != SHN_UNDEF).then(|| symbol.st_value(endian))
    }

    /// As [`Self::exported`], by a search of both symbol tables.
    pub fn symbol(&self, name: &str) -> Option<u64> {
        let mut all = self.object.dynamic_symbols().chain(self.object.symbols());
        Some(all.find(|it| it.is_definition() && it.name_bytes() == Ok(name.as_bytes()))?.address())
    }

    /// Lowercase hex, or empty.
    pub fn build_id(&self) -> String {
        let id = self.object.build_id().ok().flatten();
        id.filter(|id| id.len() <= limits::BUILD_ID_BYTES).map(hex::encode).unwrap_or_default()
    }

    pub fn ignore_dwarf(&mut self) {
        self.ignores_dwarf = true;
    }

    pub fn has_dwarf(&self) -> bool {
        !self.ignores_dwarf && self.find_section(".debug_info").is_some()
    }

    pub fn has_symbol_table(&self) -> bool {
        self.object.symbol_table().is_some()
    }

    /// Garbage in place of the section headers parses, and would pass for a stripped file.
    pub fn has_garbled_sections(&self) -> bool {
        self.object.sections().any(|section| section.name_bytes().is_err())
    }

    pub fn is_vdso(&self) -> bool {
        self.bytes.len() <= 64 << 10
            && self.code_symbols().any(|symbol| symbol.name == b"__vdso_clock_gettime")
    }

    fn find_section(&self, name: &str) -> Option<object::Section<'a, '_>> {
        self.object.section_by_name(name).filter(|section| section.file_range().is_some())
    }

    /// A section's address and bytes, decompressed. Both are empty if it is absent.
    pub fn section(&self, name: &str) -> Result<(ElfAddress, Cow<'a, [u8]>), Unnamed> {
        let Some(section) = self.find_section(name) else { return Ok(Default::default()) };
        if let Some(&(_, bytes)) = self.unpacked.iter().find(|(unpacked, _)| *unpacked == name) {
            return Ok((ElfAddress(section.address()), bytes.into()));
        }
        Ok((ElfAddress(section.address()), self.decompressed(&section)?))
    }

    /// The bytes of each readable section of this name. An object file can have several.
    pub fn sections_called(&self, name: &str) -> impl Iterator<Item = Cow<'a, [u8]>> {
        let called = self.object.sections().filter(move |section| section.name() == Ok(name));
        called.filter_map(|section| self.decompressed(&section).ok())
    }

    fn decompressed(&self, section: &object::Section<'a, '_>) -> Result<Cow<'a, [u8]>, Unnamed> {
        let data = section.compressed_data().map_err(|_| Unnamed::Corrupt)?;
        if data.format != CompressionFormat::None {
            let size = usize::try_from(data.uncompressed_size).ok();
            self.spend(size.filter(|&size| size <= self.allowance(data.data.len())))?;
            // The library would report this as it does a corrupt section.
            if Vec::<u8>::new().try_reserve_exact(size.unwrap_or(0)).is_err() {
                self.lacks_memory.set(true);
                return Err(Unnamed::OverBudget);
            }
        }
        data.decompress().map_err(|_| Unnamed::Corrupt)
    }

    /// Those of these sections that are compressed, if there are any and they are worth keeping.
    pub fn unpack(&self, names: &[&str]) -> Option<Vec<u8>> {
        let size = |name| {
            Some(
                self.find_section(name)?
                    .compressed_data()
                    .ok()
                    .filter(|data| data.format != CompressionFormat::None)?
                    .uncompressed_size,
            )
        };
        let total = names.iter().filter_map(|name| size(name)).fold(0, u64::saturating_add);
        if total == 0 || total > limits::UNPACKED_BYTES as u64 {
            return None;
        }
        // One at a time, in postcard's form for a list of names and bytes.
        let compressed: Vec<_> = names.iter().filter(|name| size(name).is_some()).collect();
        compressed.iter().try_fold(
            postcard::to_stdvec(&compressed.len()).ok()?,
            |packed, &&name| {
                postcard::to_extend(
                    &(name, bytes::Bytes::from(self.section(name).ok()?.1.into_owned())),
                    packed,
                )
                .ok()
            },
        )
    }

    pub fn use_unpacked(&mut self, packed: &'a [u8]) {
        self.unpacked = postcard::from_bytes(packed).unwrap_or_default();
    }

    fn allowance(&self, compressed: usize) -> usize {
        let plausible = compressed.saturating_mul(limits::COMPRESSION_RATIO).max(SMALL_SECTION);
        plausible.min(self.may_decompress.get())
    }

    fn spend(&self, bytes: Option<usize>) -> Result<(), Unnamed> {
        let left = bytes.and_then(|bytes| self.may_decompress.get().checked_sub(bytes));
        self.may_decompress.set(left.ok_or(Unnamed::TooLarge)?);
        Ok(())
    }

    /// The ELF file of extra symbols that Fedora and its kin embed (MiniDebugInfo), or nothing.
    pub fn mini_debug_info(&self) -> Result<Vec<u8>, Unnamed> {
        const DICTIONARY_KIB: u32 = 128 * 1024;
        let (_, compressed) = self.section(".gnu_debugdata")?;
        let mut bytes = Vec::new();
        if !compressed.is_empty() {
            let allowance = self.allowance(compressed.len());
            let reader = lzma_rust2::XzReader::new_mem_limit(&*compressed, false, DICTIONARY_KIB);
            reader
                .take(allowance as u64 + 1)
                .read_to_end(&mut bytes)
                .map_err(|_| Unnamed::Corrupt)?;
            self.spend(Some(bytes.len()).filter(|&size| size <= allowance))?;
        }
        Ok(bytes)
    }

    /// The bytes from `address` to the end of its segment.
    pub fn loaded(&self, address: u64) -> Option<&'a [u8]> {
        self.object.segments().find_map(|segment| {
            let within = usize::try_from(address.checked_sub(segment.address())?).ok()?;
            segment.data().ok()?.get(within..).filter(|bytes| !bytes.is_empty())
        })
    }

    /// `.eh_frame_hdr`, found as the loader would, for a file without section headers.
    pub fn eh_frame_header(&self) -> Option<(u64, &'a [u8])> {
        let object::File::Elf64(file) = &self.object else { return None };
        let endian = file.endian();
        let header = file
            .elf_program_headers()
            .iter()
            .find(|header| header.p_type(endian) == object::elf::PT_GNU_EH_FRAME)?;
        Some((header.p_vaddr(endian), header.data(endian, self.bytes).ok()?))
    }

    /// Each slot that is filled at start-up with what a resolver returns, and that resolver. A static
    /// program has these relocations too, although it has no dynamic ones.
    pub fn resolved_slots(&self, kind: u32) -> Vec<(u64, u64)> {
        let object::File::Elf64(file) = &self.object else { return Vec::new() };
        let endian = file.endian();
        let headers = file.elf_section_table().iter();
        let tables = headers.filter_map(|header| header.rela(endian, self.bytes).ok().flatten());
        let relocations = tables.take(limits::SEGMENTS).flat_map(|(relocations, _)| relocations);
        relocations
            .filter(|it| it.r_type(endian, false) == kind)
            .map(|it| (it.r_offset.get(endian), it.r_addend.get(endian).cast_unsigned()))
            .collect()
    }

    pub fn entry(&self) -> u64 {
        self.object.entry()
    }

    /// Functions that the loader calls, and that a stripped file still shows.
    pub fn entry_points(&self) -> impl Iterator<Item = u64> {
        let sections = [".init", ".fini"]
            .into_iter()
            .filter_map(|name| Some(self.find_section(name)?.address()));
        let arrays = [".init_array", ".fini_array"]
            .into_iter()
            .filter_map(|name| self.find_section(name)?.data().ok());
        let listed =
            arrays.flat_map(|bytes| bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes));
        sections.chain(listed).chain([self.entry()])
    }

    pub fn code_sections(&self) -> impl Iterator<Item = Range<u64>> {
        let code = self.object.sections().filter(|section| section.kind() == SectionKind::Text);
        code.take(limits::SEGMENTS)
            .map(|section| section.address()..section.address().saturating_add(section.size()))
    }

    /// Functions and assembler labels, from both symbol tables.
    pub fn code_symbols(&self) -> impl Iterator<Item = CodeSymbol<'a>> {
        self.code_symbols_where(|_, _| true)
    }

    /// `wanted` gets an address and a size. It spares reading most names, and the pages they are on.
    pub fn code_symbols_where<'s>(
        &'s self,
        wanted: impl FnMut(u64, u64) -> bool + 's,
    ) -> Box<dyn Iterator<Item = CodeSymbol<'a>> + 's> {
        match &self.object {
            object::File::Elf32(file) => Box::new(code_symbols(file, wanted)),
            object::File::Elf64(file) => Box::new(code_symbols(file, wanted)),
            _ => Box::new(std::iter::empty()),
        }
    }
}

fn segment(segment: &object::Segment) -> Segment {
    let (offset, size) = segment.file_range();
    Segment { offset: FileOffset(offset), address: ElfAddress(segment.address()), size }
}

pub(super) fn is_executable(segment: &object::Segment) -> bool {
    matches!(segment.flags(), SegmentFlags::Elf { p_flags } if p_flags & object::elf::PF_X != 0)
}

/// From the raw entries: a large file has a million, and `object`'s own wrapper is slow.
fn code_symbols<'a, 's, H: FileHeader>(
    file: &'s ElfFile<'a, H>,
    mut wanted: impl FnMut(u64, u64) -> bool + 's,
) -> impl Iterator<Item = CodeSymbol<'a>> + 's {
    let endian = file.endian();
    let tables = [file.elf_symbol_table(), file.elf_dynamic_symbol_table()];
    let entries = tables
        .into_iter()
        .flat_map(|table| table.symbols().iter().map(move |symbol| (table, symbol)));
    entries.filter_map(move |(table, symbol)| {
        let (address, size) = (symbol.st_value(endian).into(), symbol.st_size(endian).into());
        let is_function = matches!(symbol.st_type(), STT_FUNC | STT_GNU_IFUNC);
        let is_defined = !matches!(symbol.st_shndx(endian), SHN_UNDEF | SHN_ABS | SHN_COMMON);
        if !(is_function || symbol.st_type() == STT_NOTYPE) || !is_defined || !wanted(address, size)
        {
            return None;
        }
        let name = symbol.name(endian, table.strings()).ok().filter(|name| !name.is_empty())?;
        // On arm64, such symbols only say where code and data take turns.
        if !is_function && matches!(name, [b'$', b'x' | b'd'] | [b'$', b'x' | b'd', b'.', ..]) {
            return None;
        }
        Some(CodeSymbol {
            name,
            address,
            size,
            is_function,
            is_global: !symbol.is_local(),
            is_weak: symbol.is_weak(),
            is_resolver: symbol.st_type() == STT_GNU_IFUNC,
        })
    })
}

/// `object` would divide by these counts and shift by this number, whatever they are.
fn hash_table(
    bytes: &[u8],
    endian: Endianness,
) -> Option<GnuHashTable<'_, FileHeader64<Endianness>>> {
    let (header, _) = object::from_bytes::<GnuHashHeader<Endianness>>(bytes).ok()?;
    let [buckets, filters, shift] =
        [header.bucket_count, header.bloom_count, header.bloom_shift].map(|it| it.get(endian));
    GnuHashTable::parse(endian, bytes).ok().filter(|_| buckets > 0 && filters > 0 && shift < 32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hash_tables_that_cannot_be_searched_are_refused() {
        let is_taken = |buckets: u32, filters: u32, shift: u32| {
            let words = [buckets, 1, filters, shift, !0, !0, 1, 1];
            hash_table(bytemuck::cast_slice(&words), Endianness::default()).is_some()
        };
        assert!(is_taken(1, 1, 6));
        assert!(!is_taken(0, 1, 6) && !is_taken(1, 0, 6) && !is_taken(1, 1, 32));
    }
}
