//! Files, lines and inlined functions from DWARF.
//!
//! A profile has a few addresses in each of many units. So each unit is read once, front to back,
//! for all of its addresses, and no table is built: memory follows the addresses, not the file.

mod copies;
mod functions;
mod lines;
mod scopes;
mod split;

use std::borrow::Cow;
use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::ops::Range;

use functions::Functions;
use gimli::{DebugInfoOffset, DwarfSections, EndianSlice, LittleEndian, SectionId, UnitRef};
use split::SplitUnits;

use crate::binary::Elf;
use crate::capture::SplitDwarf;
use crate::model::{Function, Unnamed, limits};

/// Bytes that are read between releases, and what the kernel maps besides for each unit.
const RELEASE_EVERY: usize = 4 << 20;
const FAULT_AROUND: usize = 256 << 10;

type Reader<'a> = EndianSlice<'a, LittleEndian>;
type Dwarf<'a> = gimli::Dwarf<Reader<'a>>;

/// The functions at an address, innermost first.
pub type Frames = Vec<Frame>;

#[derive(Clone)]
pub struct Frame {
    /// Its name may be empty.
    pub function: Function,
    pub line: u32,
    /// For an inlined C++ function that lacks its full name: an address in a copy that has a symbol.
    pub copy_at: Option<u64>,
}

/// The sections that naming needs. The others are large, and are never decompressed.
const NEEDED: [SectionId; 10] = {
    use SectionId::*;
    [
        DebugAbbrev,
        DebugAddr,
        DebugAranges,
        DebugInfo,
        DebugLine,
        DebugLineStr,
        DebugRanges,
        DebugRngLists,
        DebugStr,
        DebugStrOffsets,
    ]
};

/// Those that are compressed, decompressed, for [`Elf::use_unpacked`].
pub fn unpack(elf: &Elf) -> Option<Vec<u8>> {
    elf.unpack(&NEEDED.map(SectionId::name))
}

fn load<'a>(elf: &Elf<'a>) -> Result<DwarfSections<Cow<'a, [u8]>>, Unnamed> {
    DwarfSections::load(|id| match NEEDED.contains(&id) {
        true => elf.section(id.name()).map(|(_, bytes)| bytes),
        false => Ok(Cow::default()),
    })
}

/// The frames at each of the sorted `addresses`. `release` is called when the pages that have
/// been read are no longer needed.
pub fn frames(
    elf: &Elf,
    supplement: Option<&Elf>,
    split_dwarf: &SplitDwarf,
    addresses: &[u64],
    release: &dyn Fn(),
) -> Result<Vec<Frames>, Unnamed> {
    let sections = load(elf)?;
    let supplement = supplement.and_then(|elf| load(elf).ok());
    let dwarf =
        &sections.borrow_with_sup(supplement.as_ref(), |bytes| Reader::new(bytes, LittleEndian));
    let mut claims = Claims::by_address_table(dwarf, addresses);
    // clang writes no `.debug_aranges`.
    if claims.counts.contains(&0) {
        claims.add_unlisted(dwarf, addresses);
    }
    claims.units.retain(|_, indices| !indices.is_empty());
    release();

    let mut functions = Functions::new(dwarf, release);
    let packages = OnceCell::new();
    let mut split_units = SplitUnits::new(split_dwarf, &packages);
    let mut frames = vec![Frames::new(); addresses.len()];
    let mut unreleased = 0;
    for (offset, mut indices) in claims.units {
        indices.sort_unstable();
        indices.dedup();
        indices.retain(|&index| frames[index].is_empty());
        let own: Vec<u64> = indices.iter().map(|&index| addresses[index]).collect();
        let unit =
            dwarf.debug_info.header_from_offset(offset).and_then(|header| dwarf.unit(header));
        let size = unit.as_ref().map_or(0, |unit| unit.header.unit_length() + FAULT_AROUND);
        // A malformed unit costs only its own addresses their lines.
        let found = unit.ok().and_then(|unit| {
            let unit = unit.unit_ref(dwarf);
            let split = split_units.read(unit, |split| {
                frames_in(unit, split, &own, &mut Functions::new(split.dwarf, &|| ())).ok()
            });
            split.or_else(|| frames_in(unit, unit, &own, &mut functions).ok())
        });
        for (index, found) in indices.into_iter().zip(found.unwrap_or_default()) {
            frames[index] = found;
        }
        unreleased += size;
        if unreleased > RELEASE_EVERY {
            unreleased = 0;
            release();
        }
    }
    Ok(frames)
}

/// The positions in `addresses` of those that `range` holds.
fn covered(addresses: &[u64], range: gimli::Range) -> Range<usize> {
    // Linkers leave a discarded function at address 0 or 1, from where it overlaps real code.
    if range.begin <= 1 {
        return 0..0;
    }
    let first = addresses.partition_point(|&address| address < range.begin);
    // Nearly every range has none, which spares the second search.
    match addresses.get(first) {
        Some(&address) if address < range.end => {
            first..addresses.partition_point(|&address| address < range.end)
        }
        _ => 0..0,
    }
}

/// The units that have any of the addresses, with the positions of those.
struct Claims {
    units: BTreeMap<DebugInfoOffset, Vec<usize>>,
    counts: Vec<u8>,
}

impl Claims {
    fn by_address_table(dwarf: &Dwarf, addresses: &[u64]) -> Self {
        let mut claims = Self { units: BTreeMap::new(), counts: vec![0; addresses.len()] };
        let mut headers = dwarf.debug_aranges.headers();
        while let Ok(Some(header)) = headers.next() {
            let mut entries = header.entries();
            while let Ok(Some(entry)) = entries.next() {
                claims.add(header.debug_info_offset(), covered(addresses, entry.range()));
            }
        }
        claims
    }

    fn add_unlisted(&mut self, dwarf: &Dwarf, addresses: &[u64]) {
        let mut headers = dwarf.units();
        while let Ok(Some(header)) = headers.next() {
            let Some(offset) =
                header.debug_info_offset().filter(|offset| !self.units.contains_key(offset))
            else {
                continue;
            };
            let Ok(mut ranges) = dwarf.unit(header).and_then(|unit| dwarf.unit_ranges(&unit))
            else {
                continue;
            };
            while let Ok(Some(range)) = ranges.next() {
                self.add(offset, covered(addresses, range));
            }
        }
    }

    fn add(&mut self, unit: DebugInfoOffset, indices: Range<usize>) {
        /// Merged functions are in several units; a hostile file would have all claim everything.
        const MOST_UNITS: u8 = 4;
        let claimed = self.units.entry(unit).or_default();
        for index in indices {
            if self.counts[index] < MOST_UNITS {
                self.counts[index] += 1;
                claimed.push(index);
            }
        }
    }
}

/// `with_lines` is the unit itself, or its skeleton if it was split.
fn frames_in<'a>(
    with_lines: UnitRef<Reader>,
    unit: UnitRef<'_, Reader<'a>>,
    addresses: &[u64],
    functions: &mut Functions<'_, 'a>,
) -> gimli::Result<Vec<Frames>> {
    let mut files = lines::Files::new(with_lines);
    let places = lines::at(with_lines, addresses)?;
    let copies = copies::Copies::new(unit);
    let frames =
        scopes::at(unit, addresses)?.into_iter().zip(places).map(|(mut scopes, mut place)| {
            if scopes.len() > limits::INLINE_DEPTH {
                place = scopes[1].called_from;
                scopes.truncate(1);
            }
            // Assembler has lines, and no functions.
            let without_function = place
                .filter(|_| scopes.is_empty())
                .map(|place| (Function::default(), Some(place), None));
            let described = scopes.iter().enumerate().rev().map(|(depth, scope)| {
                let function = functions.describe(unit, scope.entry);
                let lacks_name = depth > 0 && function.name == function.raw_name;
                let copy_at = lacks_name.then(|| copies.of_inlined(scope.entry)).flatten();
                (function, std::mem::replace(&mut place, scope.called_from), copy_at)
            });
            let placed = |(function, place, copy_at): (Function, Option<lines::Place>, _)| {
                let (file, line) =
                    place.map(|place| (files.path(place.file), place.line)).unwrap_or_default();
                Frame { function: Function { file, ..function }, line, copy_at }
            };
            described.chain(without_function).map(placed).collect()
        });
    Ok(frames.collect())
}
