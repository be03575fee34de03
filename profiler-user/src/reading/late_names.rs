//! Names, by build ID, the frames that had none when they were recorded.

use anyhow::Result;
use foldhash::HashMap;

use crate::binary::{Elf, MappedFile};
use crate::capture::SplitDwarf;
use crate::model::{ElfAddress, FileOffset, Line, limits};
use crate::profile::{Parsed, proto};
use crate::session::{Debuginfod, SymbolSources};
use crate::{capture, symbols};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Spot {
    /// In a file, with the mapping that it was seen through.
    Mapped { offset: FileOffset, mapped_from: FileOffset, mapped_bytes: u64 },
    /// Anywhere in the function that begins here.
    Function(ElfAddress),
}

#[derive(Default)]
pub struct LateNames {
    /// By build ID. A spot has no lines until they are found.
    files: HashMap<String, HashMap<Spot, Vec<Line>>>,
    /// A summary knows only which function a frame is in. So that its figures add up with those of
    /// the windows beside it, no frame then gets its inlined calls.
    pub are_of_functions: bool,
}

impl LateNames {
    /// Gives the profile the names that are known, and notes those that it still wants. Says whether it
    /// gave any.
    pub fn apply(&mut self, profile: &mut Parsed) -> bool {
        let mut is_used = vec![false; profile.locations.len()];
        for sample in &profile.samples {
            profile.stack(sample).iter().for_each(|&location| is_used[location as usize] = true);
        }
        let mut named = false;
        for position in (0..is_used.len()).filter(|&position| is_used[position]) {
            if let Some(lines) = self.entry(profile, position).filter(|lines| !lines.is_empty()) {
                profile.name(position, lines);
                named = true;
            }
        }
        if named {
            profile.facts.forget_unnamed();
        }
        named
    }

    fn entry(&mut self, profile: &Parsed, position: usize) -> Option<&mut Vec<Line>> {
        let location = &profile.locations[position];
        let mapping = profile.mapping(location).filter(|_| profile.lines(location).is_empty())?;
        let proto::Mapping { memory_start, memory_limit, file_offset, build_id, .. } = *mapping;
        let build_id = profile.string(build_id);
        // The kernel is not mapped from its file.
        if build_id.is_empty() || memory_start.cast_signed() < 0 {
            return None;
        }
        let spot = match location.function_start {
            // A sum without lines has no other address.
            start @ 1.. if self.are_of_functions || location.address.0 == 0 => {
                Spot::Function(ElfAddress(start))
            }
            _ => Spot::Mapped {
                offset: mapping.offset_of(location.address)?,
                mapped_from: FileOffset(file_offset),
                mapped_bytes: memory_limit - memory_start,
            },
        };
        if !self.files.contains_key(build_id) {
            self.files.insert(build_id.to_owned(), HashMap::default());
        }
        Some(self.files.get_mut(build_id)?.entry(spot).or_default())
    }

    /// Says whether any name was found.
    pub async fn look_up(&mut self, sources: &SymbolSources) -> Result<bool> {
        // A build ID becomes part of a path and of a URL.
        self.files
            .retain(|id, _| id.len() <= 2 * limits::BUILD_ID_BYTES && hex::decode(id).is_ok());
        let servers = sources.servers.clone().map(Debuginfod::start).transpose()?;
        let mut files: Vec<_> =
            self.files.iter_mut().map(|(id, spots)| (id.to_lowercase(), spots)).collect();
        let local: Vec<_> =
            files.iter().map(|(id, _)| capture::debug_file_of(id, &sources.folders)).collect();
        if let Some(servers) = &servers {
            let lacking = files.iter().zip(&local).filter(|(_, local)| local.is_none());
            servers.download_all(lacking.map(|((id, _), _)| id.as_str())).await;
        }
        let split_dwarf = SplitDwarf::in_folders(&sources.folders);
        let mut any = false;
        for ((id, spots), local) in files.iter_mut().zip(local) {
            let downloaded = || MappedFile::open(&servers.as_ref()?.path(id)?).ok();
            if let Some(file) = local.or_else(downloaded)
                && let Ok(elf) = Elf::parse_mapped(&file)
                && elf.build_id() == *id
            {
                let supplement = capture::supplement_of(&elf, &sources.folders);
                let supplement = supplement.as_ref().and_then(|file| Elf::parse_mapped(file).ok());
                any |= name(spots, &elf, supplement.as_ref(), &split_dwarf);
            }
        }
        Ok(any)
    }
}

fn name(
    spots: &mut HashMap<Spot, Vec<Line>>,
    elf: &Elf,
    supplement: Option<&Elf>,
    split_dwarf: &SplitDwarf,
) -> bool {
    let code = elf.code_layout();
    let located = spots.iter_mut().filter_map(|(spot, lines)| {
        let address = match *spot {
            Spot::Mapped { offset, mapped_from, mapped_bytes } => {
                code.address(offset, mapped_from, mapped_bytes)?
            }
            Spot::Function(start) => start,
        };
        Some((address, (spot, lines)))
    });
    let (addresses, slots): (Vec<_>, Vec<_>) = located.unzip();
    let (file, debug) = if code.is_in_file() { (Some(elf), None) } else { (None, Some(elf)) };
    let names = symbols::name_addresses(file, debug, supplement, split_dwarf, &addresses);
    let found = slots.into_iter().zip(names).filter_map(|((spot, slot), lines)| {
        let mut lines = lines.ok()?;
        if let Spot::Function(_) = spot {
            // One entry of an unwind table is for all the stubs.
            lines = vec![lines.pop().filter(|line| !line.function.name.ends_with("@plt"))?];
        }
        *slot = lines;
        Some(())
    });
    found.count() > 0
}
