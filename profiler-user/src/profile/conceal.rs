//! Takes out of a profile where things were loaded, for one that leaves the machine or root's hands.
//!
//! Real addresses would defeat the randomisation of the kernel's layout and of every process's.

use super::{KERNEL_IMAGE, Merger, Parsed, Profile};
use crate::model::{Address, limits};

/// Viewers know the kernel's frames by their high addresses.
const KERNEL_START: u64 = 0xffff_ffff_8000_0000;

impl Parsed {
    /// Each mapping moves to a place that depends only on its name, and its addresses keep their
    /// distance from its start. The kernel's image has no start but its secret one, so all of its
    /// addresses become the same.
    pub fn conceal_addresses(&mut self) {
        let is_image: Vec<_> =
            self.mappings.iter().map(|it| self.string(it.filename) == KERNEL_IMAGE).collect();
        let real_starts: Vec<_> = self.mappings.iter().map(|it| it.memory_start).collect();
        for (position, &is_image) in is_image.iter().enumerate() {
            let name = self.string(self.mappings[position].filename);
            let (place, is_file) =
                (u64::from(crc32fast::hash(name.as_bytes())), name.starts_with('/'));
            let mapping = &mut self.mappings[position];
            let length = mapping.memory_limit.saturating_sub(mapping.memory_start);
            // For anonymous memory, the kernel gives the address as the offset.
            if !is_file || mapping.file_offset > limits::FILE_BYTES {
                mapping.file_offset = 0;
            }
            mapping.memory_start = match mapping.memory_start.cast_signed() < 0 {
                true => KERNEL_START,
                false => ((1 + place % 0x7000) << 32) + mapping.file_offset,
            };
            mapping.memory_limit = mapping.memory_start.saturating_add(length);
            // With a build ID, a server would give an unnamed frame the name of the wrong address.
            if is_image && !mapping.has_functions {
                mapping.build_id = 0;
            }
        }
        for location in &mut self.locations {
            location.address = Address(location.mapping.map_or(0, |position| {
                let position = position as usize;
                let within = location.address.0.wrapping_sub(real_starts[position]);
                let start = self.mappings[position].memory_start;
                if is_image[position] { start } else { start.wrapping_add(within) }
            }));
        }
    }

    /// As a profile of its own, in which what has become alike stands once.
    pub fn into_concealed(mut self) -> Profile {
        self.conceal_addresses();
        let mut merger = Merger::default();
        merger.add(&self);
        drop(self);
        merger.finish()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::model::{EventKind, FileOffset, Function};
    use crate::profile::{Builder, Labels, MappedCode};

    /// The same stack, with everything loaded `slide` bytes further on.
    fn loaded_at(slide: u64) -> Profile {
        let mut builder = Builder::new(&[EventKind::Cpu], Duration::from_millis(1));
        let places = [
            ("/app", 0x5500_0000_0000 + slide, 0x2000, 0x123),
            ("[anon]", 0x7f00_0000_0000 + slide, 0x7f00_0000_0000 + slide, 0x10),
            ("[ext4]", 0xffff_ffff_c000_0000 + slide, 0, 0x20),
            (KERNEL_IMAGE, KERNEL_START, 0, 0x30 + slide),
        ];
        let locations = places.map(|(path, start, offset, within)| {
            let (range, offset) = (Address(start)..Address(start + (1 << 28)), FileOffset(offset));
            let module = MappedCode { range, offset, path: path.into(), build_id: "ab".into() };
            builder.location(&module, Address(start + within), &[Function::called(path).into()])
        });
        let labels = builder.labels(&Labels::default());
        builder.add_values(labels, &locations, [1, 1_000_000]);
        Parsed::of(&builder.finish(1, Duration::ZERO, &[])).unwrap().into_concealed()
    }

    /// Nothing in the result depends on where things were, and a file's offsets still hold.
    #[test]
    fn load_addresses_leave_no_trace() {
        let profile = loaded_at(0x20_0000);
        assert_eq!(profile, loaded_at(0x740_0000));
        let offset = profile.mapping[0].offset_of(Address(profile.location[0].address));
        assert_eq!(offset, Some(FileOffset(0x2123)));
        assert!(profile.location[2..].iter().all(|it| it.address >= KERNEL_START));
    }
}
