//! The form of a profile that Go's compiler wants.

use std::time::Duration;

use super::{Builder, Labels, Profile};

impl Profile {
    /// CPU time only, with no labels and no kernel or synthetic frames: the compiler takes its
    /// call edges from the two locations nearest the leaf.
    pub fn for_pgo(&self) -> Self {
        let mut builder = Builder::new(Duration::from_nanos(self.period.unsigned_abs()));
        let labels = builder.labels(&Labels::default());
        let is_user_code = |mapping_id| {
            self.mapping(mapping_id).is_some_and(|mapping| mapping.memory_start.cast_signed() >= 0)
        };
        let copied: Vec<_> = self
            .location
            .iter()
            .map(|location| {
                is_user_code(location.mapping_id).then(|| builder.copy_location(self, location))
            })
            .collect();
        for sample in &self.sample {
            let locations: Vec<_> =
                sample.location_id.iter().filter_map(|id| *super::by_id(&copied, *id)?).collect();
            if let (Some(&time), false) = (sample.value.last(), locations.is_empty()) {
                builder.add_values(labels, &locations, [0, time]);
            }
        }
        let mut profile = builder.finish(
            self.time_nanos,
            Duration::from_nanos(self.duration_nanos.unsigned_abs()),
            &[],
        );
        profile.remove_column(0);
        profile
    }
}
