//! Takes out of a profile where things were loaded, for one that leaves the store.
//!
//! Real addresses would defeat the randomisation of the kernel's layout and of every process's.

use super::{KERNEL_IMAGE, Merger, Parsed, Profile, proto};
use crate::model::{Address, limits};

/// Viewers know the kernel's frames by their high addresses.
const KERNEL_START: u64 = 0xffff_ffff_8000_0000;

/// How the addresses in one mapping change.
#[derive(Clone, Copy)]
enum Move {
    By(u64),
    /// The mapping has no start but a secret one, so all of its addresses become this.
    To(u64),
    /// It begins at 0: its addresses are offsets already, or it stands for all of memory.
    IfLarge,
}

impl Move {
    /// The mapping moves to a place that depends only on its name.
    fn of(mapping: &mut proto::Mapping, name: &str) -> Self {
        let (real_start, is_image) = (mapping.memory_start, name == KERNEL_IMAGE);
        // For anonymous memory, the kernel gives the address as the offset.
        if !name.starts_with('/') || mapping.file_offset > limits::FILE_BYTES {
            mapping.file_offset = 0;
        }
        if real_start == 0 {
            return Self::IfLarge;
        }
        let length = mapping.memory_limit.saturating_sub(real_start);
        let place = u64::from(crc32fast::hash(name.as_bytes()));
        mapping.memory_start = match real_start.cast_signed() < 0 {
            true => KERNEL_START,
            false => ((1 + place % 0x7000) << 32) + mapping.file_offset,
        };
        mapping.memory_limit = mapping.memory_start.saturating_add(length);
        // With a build ID, a server would give an unnamed frame the name of the wrong address.
        if is_image && !mapping.has_functions {
            mapping.build_id = 0;
        }
        match is_image {
            true => Self::To(mapping.memory_start),
            false => Self::By(mapping.memory_start.wrapping_sub(real_start)),
        }
    }
}

fn concealed(address: u64, movement: Option<&Move>) -> u64 {
    match movement {
        Some(&Move::By(distance)) => address.wrapping_add(distance),
        Some(&Move::To(place)) => place,
        Some(Move::IfLarge) if address < limits::FILE_BYTES => address,
        _ if address.cast_signed() < 0 => KERNEL_START,
        _ => 0,
    }
}

impl Profile {
    /// For a profile of our own that is too large to be parsed. What becomes alike stays apart.
    pub fn conceal_addresses(&mut self) {
        let mut mappings = std::mem::take(&mut self.mapping);
        let moves = mappings.iter_mut().map(|it| Move::of(it, self.string(it.filename)));
        let moves: Vec<_> = moves.collect();
        self.mapping = mappings;
        for location in &mut self.location {
            let position = (location.mapping_id as usize).checked_sub(1);
            location.address = concealed(location.address, position.and_then(|it| moves.get(it)));
        }
    }
}

impl Parsed {
    /// A file's addresses keep their distance from its mapping's start, so they can still be named.
    pub fn conceal_addresses(&mut self) {
        let mut mappings = std::mem::take(&mut self.mappings);
        let moves = mappings.iter_mut().map(|it| Move::of(it, self.string(it.filename)));
        let moves: Vec<_> = moves.collect();
        self.mappings = mappings;
        for location in &mut self.locations {
            let movement = location.mapping.and_then(|it| moves.get(it as usize));
            location.address = Address(concealed(location.address.0, movement));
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
            ("all of memory", 0, 0, 0x7f00_0000_0000 + slide),
        ];
        let locations = places.map(|(path, start, offset, within)| {
            let (range, offset) = (
                Address(start)..Address(start + within.max(1 << 27).next_power_of_two()),
                FileOffset(offset),
            );
            let module = MappedCode { range, offset, path: path.into(), build_id: "ab".into() };
            builder.location(&module, Address(start + within), &[Function::called(path).into()])
        });
        let labels = builder.labels(&Labels::default());
        builder.add_values(labels, &locations, [1, 1_000_000]);
        builder.finish(1, Duration::ZERO)
    }

    fn concealed_at(slide: u64) -> Profile {
        Parsed::of(&loaded_at(slide)).unwrap().into_concealed()
    }

    #[test]
    fn concealing_twice_or_in_place_gives_the_same() {
        let (once, mut in_place) = (concealed_at(0x20_0000), loaded_at(0x740_0000));
        in_place.conceal_addresses();
        assert_eq!((&in_place.mapping, &in_place.location), (&once.mapping, &once.location));
        assert_eq!(Parsed::of(&once).unwrap().into_concealed(), once);
    }

    /// Nothing in the result depends on where things were, and a file's offsets still hold.
    #[test]
    fn load_addresses_leave_no_trace() {
        let profile = concealed_at(0x20_0000);
        assert_eq!(profile, concealed_at(0x740_0000));
        let offset = profile.mapping[0].offset_of(Address(profile.location[0].address));
        assert_eq!(offset, Some(FileOffset(0x2123)));
        assert!(profile.location[2..4].iter().all(|it| it.address >= KERNEL_START));
    }
}
