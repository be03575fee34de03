//! Address ranges that do not overlap. Copies are cheap, and part only when one is changed.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use super::CopiedCode;
use super::backing::MappedBacking;
use super::moved_text::MovedText;
use crate::model::{Address, Region, Time, Unnamed};
use crate::runtimes::Loaded;

pub struct Mapping {
    pub region: Region,
    /// An earlier sample ran whatever was here before.
    pub since: Time,
    /// Absent for memory that belongs to no file.
    pub backing: Option<Rc<MappedBacking>>,
    /// Present if the memory may hold a copy of a file's code.
    pub(super) moved: Option<Box<MovedText>>,
    /// Present for memory that has been proven to hold such a copy.
    pub copy: Option<Rc<CopiedCode>>,
    /// The last window that had a frame here, and what it calls this mapping.
    pub in_window: Cell<Option<(u64, u32)>>,
}

impl Mapping {
    /// The runtime in the mapping's file, if that has been found and holds one.
    #[inline]
    pub fn runtime(&self) -> Option<Loaded> {
        let module = self.backing.as_ref()?.module.borrow();
        Loaded::new(module.as_ref().ok()?.info.runtime.as_ref()?, &self.region)
    }

    pub(super) fn new(region: Region, since: Time, backing: Option<Rc<MappedBacking>>) -> Self {
        Self { region, since, backing, moved: None, copy: None, in_window: Cell::new(None) }
    }

    pub(super) fn suspected(self, moved: Option<MovedText>) -> Self {
        Self { moved: moved.map(Box::new), ..self }
    }

    /// Whether a runtime made this code. One that keeps to W^X maps it from a memfd.
    #[inline]
    pub fn is_generated(&self) -> bool {
        self.backing.as_ref().is_none_or(|backing| match *backing.module.borrow() {
            Ok(_) => false,
            Err(reason) => {
                reason == Unnamed::NotElf || (self.region.is_memfd() && reason != Unnamed::Late)
            }
        })
    }

    fn part(&self, range: Range<Address>) -> Rc<Self> {
        let offset = if self.region.is_anonymous() && self.backing.is_none() {
            self.region.offset
        } else {
            self.region.file_offset(range.start)
        };
        let part = Self::new(
            Region { range, offset, ..self.region.clone() },
            self.since,
            self.backing.clone(),
        );
        let part = Self { copy: self.copy.clone(), ..part };
        Rc::new(part.suspected(self.moved.as_deref().map(MovedText::afresh)))
    }
}

#[derive(Clone, Default)]
pub struct Mappings(Rc<BTreeMap<Address, Rc<Mapping>>>);

impl Mappings {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Rc<Mapping>> {
        self.0.values()
    }

    pub fn find(&self, address: Address) -> Option<&Rc<Mapping>> {
        let (_, mapping) = self.0.range(..=address).next_back()?;
        mapping.region.range.contains(&address).then_some(mapping)
    }

    /// From the highest down.
    pub fn overlapping(&self, range: &Range<Address>) -> impl Iterator<Item = &Rc<Mapping>> {
        let below = self.0.range(..range.end).rev().map(|(_, mapping)| mapping);
        below.take_while(|mapping| mapping.region.range.end > range.start)
    }

    /// The kernel reports no munmap, so a new mapping replaces whatever it overlaps.
    pub fn insert(&mut self, mapping: Rc<Mapping>) {
        let range = mapping.region.range.clone();
        if !range.is_empty() {
            self.remove(&range);
            Rc::make_mut(&mut self.0).insert(range.start, mapping);
        }
    }

    pub fn remove(&mut self, range: &Range<Address>) {
        while let Some((_, old)) = self.0.range(..range.end).next_back()
            && old.region.range.end > range.start
        {
            let (old, all) = (old.clone(), Rc::make_mut(&mut self.0));
            let Range { start, end } = old.region.range;
            all.remove(&start);
            for rest in
                [start..range.start, range.end..end].into_iter().filter(|rest| !rest.is_empty())
            {
                all.insert(rest.start, old.part(rest));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::{FileOffset, Inode};

    proptest! {
        #![proptest_config(crate::model::seeded())]

        /// Each address belongs to the newest mapping that covered it, at that mapping's offset,
        /// and a copy taken earlier is not disturbed.
        #[test]
        fn newer_mappings_replace_what_they_overlap(ranges in prop::collection::vec((0u64..64, 0u64..24), 1..24)) {
            let (mut mappings, mut expected) = (Mappings::default(), [None; 96]);
            let mut history = Vec::new();
            for (number, &(start, length)) in (1..).zip(&ranges) {
                let inode = Inode { number, ..Inode::default() };
                let region = Region { range: Address(start)..Address(start + length), offset: FileOffset(1000), inode, path: "/f".into() };
                mappings.insert(Rc::new(Mapping::new(region, Time(0), None)));
                for at in start..start + length {
                    expected[at as usize] = Some((number, FileOffset(1000 + at - start)));
                }
                history.push((mappings.clone(), expected));
            }
            for (mappings, expected) in history {
                for (address, expected) in (0..).map(Address).zip(expected) {
                    let found = mappings.find(address).map(|m| (m.region.inode.number, m.region.file_offset(address)));
                    prop_assert_eq!(found, expected);
                }
            }
        }
    }
}
