//! The form of a profile that Go's compiler wants.

use std::time::Duration;

use super::{Builder, Copier, Parsed, Profile};
use crate::model::EventKind;

impl Parsed {
    /// CPU time only, with no labels and no kernel or synthetic frames: the compiler takes its
    /// call edges from the two locations nearest the leaf. Absent for a profile without CPU time.
    pub fn for_pgo(&self) -> Option<Profile> {
        let cpu = self.column(&EventKind::Cpu.into())?;
        let period = Duration::from_nanos(self.period.unsigned_abs());
        let mut builder = Builder::new(&[EventKind::Cpu], period);
        let mut copier = Copier::new(self, &mut builder);
        let no_labels = copier.labels(&[]);
        let is_user_code = |&&location: &&u32| {
            let mapping = self.mapping(&self.locations[location as usize]);
            mapping.is_some_and(|mapping| mapping.memory_start.cast_signed() >= 0)
        };
        for sample in self.samples.iter().filter(|sample| self.values(sample)[cpu] != 0) {
            let stack = self.stack(sample).iter().filter(is_user_code);
            let stack: Vec<_> = stack.map(|&location| copier.location(location)).collect();
            if !stack.is_empty() {
                copier.builder.add_values(no_labels, &stack, [0, self.values(sample)[cpu]]);
            }
        }
        let mut profile = builder.finish(self.start, self.length());
        profile.remove_column(0);
        Some(profile)
    }
}
