//! Finds an interpreter's functions in a file that may have no symbols for them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use crate::arch::Code;
use crate::binary::{Elf, function_ranges};
use crate::model::{Architecture, ElfAddress};

/// No evaluator is longer, and no more of a function is decoded.
const FUNCTION_BYTES: u64 = 1 << 20;

/// By the file's unwind table.
pub struct Functions<'a> {
    file: &'a Elf<'a>,
    ranges: Vec<Range<u64>>,
}

impl<'a> Functions<'a> {
    pub fn of(file: &'a Elf<'a>) -> Self {
        Self { file, ranges: function_ranges(file) }
    }

    pub fn at(&self, address: u64) -> Option<Range<u64>> {
        let last = self.ranges.partition_point(|it| it.start <= address).checked_sub(1)?;
        Some(self.ranges[last].clone()).filter(|it| it.contains(&address))
    }

    pub fn code(&self, function: &Range<u64>) -> Code<'a> {
        let bytes = self.file.loaded(function.start).unwrap_or_default();
        let length = function.end.saturating_sub(function.start).min(FUNCTION_BYTES) as usize;
        Code { start: function.start, bytes: bytes.get(..length).unwrap_or(bytes) }
    }

    /// The one that has the most of these addresses after its start, and how many.
    pub fn most_entered(
        &self,
        addresses: impl Iterator<Item = u64>,
    ) -> Option<(Range<u64>, usize)> {
        let mut entries = BTreeMap::<_, BTreeSet<_>>::new();
        for address in addresses {
            if let Some(function) = self.at(address).filter(|it| it.start != address) {
                entries.entry((function.start, function.end)).or_default().insert(address);
            }
        }
        let counted =
            entries.into_iter().map(|((start, end), entries)| (start..end, entries.len()));
        counted.max_by_key(|&(_, count)| count)
    }

    /// With the part that GCC has moved away as rarely run, which it does on x86-64 alone.
    pub fn with_cold_part(&self, function: Range<u64>) -> Vec<Range<ElfAddress>> {
        let is_x86_64 = Architecture::of(&self.file.object) == Some(Architecture::X86_64);
        let branches = self.code(&function).sweep(function.start).filter(|it| it.is_jcc_near());
        let exits = branches.map(|it| it.near_branch_target()).filter(|it| !function.contains(it));
        let cold = is_x86_64.then(|| self.most_entered(exits)).flatten().map(|(cold, _)| cold);
        [function].into_iter().chain(cold).map(in_file).collect()
    }
}

pub fn in_file(range: Range<u64>) -> Range<ElfAddress> {
    ElfAddress(range.start)..ElfAddress(range.end)
}
