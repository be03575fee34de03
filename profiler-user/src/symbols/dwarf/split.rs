//! The units that `-gsplit-dwarf` moves out of a program. What stays is a skeleton, with the unit's
//! ID, its addresses and its lines.

use std::borrow::Cow;
use std::cell::OnceCell;

use gimli::{DwarfPackageSections, DwarfSections, LittleEndian, SectionId, Unit, UnitRef};

use super::{Dwarf, NEEDED, Reader};
use crate::binary::{Elf, MappedFile};
use crate::capture::SplitDwarf;
use crate::model::{Unnamed, limits};

type Package<'a> = DwarfPackageSections<Cow<'a, [u8]>>;

pub struct SplitUnits<'a> {
    files: &'a SplitDwarf,
    /// The caller owns the packages' mappings, so that `packages` can borrow from them.
    mapped: &'a OnceCell<Vec<MappedFile>>,
    packages: Vec<(&'a MappedFile, OnceCell<Option<Package<'a>>>)>,
}

impl<'a> SplitUnits<'a> {
    pub fn new(files: &'a SplitDwarf, mapped: &'a OnceCell<Vec<MappedFile>>) -> Self {
        Self { files, mapped, packages: Vec::new() }
    }

    /// What `read` makes of the skeleton's unit. A damaged copy gives way to the next one.
    pub fn read<T>(
        &mut self,
        skeleton: UnitRef<Reader>,
        read: impl Fn(UnitRef<Reader>) -> Option<T>,
    ) -> Option<T> {
        let id = skeleton.dwo_id?;
        if self.mapped.get().is_none() {
            let found = || self.files.packages().take(limits::DWARF_PACKAGES).collect();
            let mapped = self.mapped.get_or_init(found);
            self.packages = mapped.iter().map(|file| (file, OnceCell::new())).collect();
        }
        let read_in = |dwarf: &Dwarf| read(unit_of(skeleton, dwarf)?.unit_ref(dwarf));
        let packaged = self.packages.iter().find_map(|(file, sections)| {
            let sections = sections.get_or_init(|| load_package(file)).as_ref()?;
            let package = sections.borrow(|bytes| reader(bytes), reader(&[])).ok()?;
            let found = read_in(&package.find_cu(id, skeleton.dwarf).ok()??);
            file.release();
            found
        });
        packaged.or_else(|| {
            let name = skeleton.attr_string(skeleton.dwo_name().ok()??).ok()?.slice();
            let folder = skeleton.comp_dir.map_or(&[][..], |folder| folder.slice());
            self.files.objects(folder, name).find_map(|file| {
                let elf = Elf::parse(&file).ok()?;
                let sections = DwarfSections::load(|id| section(&elf, id)).ok()?;
                // GCC gives each type unit a `.debug_info.dwo` of its own.
                elf.sections_called(".debug_info.dwo").find_map(|units| {
                    let mut dwarf = sections.borrow(|bytes| reader(bytes));
                    dwarf.debug_info = reader(&units).into();
                    dwarf.make_dwo(skeleton.dwarf);
                    read_in(&dwarf)
                })
            })
        })
    }
}

fn reader(bytes: &[u8]) -> Reader<'_> {
    Reader::new(bytes, LittleEndian)
}

fn load_package(file: &MappedFile) -> Option<Package<'_>> {
    let elf = Elf::parse(file).ok()?;
    // The index gives each unit a part of every section, and a part must lie within its section.
    let load = |id: SectionId| {
        let bytes = id.dwo_name().map(|name| elf.section(name)).transpose();
        bytes.map(|bytes| bytes.unwrap_or_default().1).map_err(|_| gimli::Error::Io)
    };
    Package::load(load).ok()
}

/// A section of a `.dwo` file, other than that of the units themselves.
fn section<'a>(elf: &Elf<'a>, id: SectionId) -> Result<Cow<'a, [u8]>, Unnamed> {
    let name = id.dwo_name().filter(|_| NEEDED.contains(&id) && id != SectionId::DebugInfo);
    name.map_or(Ok(Cow::default()), |name| Ok(elf.section(name)?.1))
}

/// A file from another build has another ID, and would give wrong names.
fn unit_of<'a>(skeleton: UnitRef<Reader>, dwarf: &Dwarf<'a>) -> Option<Unit<Reader<'a>>> {
    let mut headers = dwarf.units();
    let mut unit = std::iter::from_fn(|| headers.next().ok()?)
        .filter(|header| !matches!(header.type_(), gimli::UnitType::SplitType { .. }))
        .filter_map(|header| dwarf.unit(header).ok())
        .find(|unit| unit.dwo_id == skeleton.dwo_id)?;
    // What needs relocating stays in the skeleton.
    (unit.low_pc, unit.addr_base) = (skeleton.low_pc, skeleton.addr_base);
    if unit.header.version() < 5 {
        unit.rnglists_base = skeleton.rnglists_base;
    }
    Some(unit)
}
