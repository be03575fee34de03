//! Which labels the samples have.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::Shown;
use crate::profile::Parsed;

#[derive(Default)]
pub struct LabelValues {
    /// By key and value.
    pub sums: BTreeMap<String, HashMap<String, i64>>,
}

impl LabelValues {
    pub(super) fn add(&mut self, profile: &Parsed, samples: &[Shown]) {
        let mut by_set = vec![0i64; profile.label_sets.len()];
        for Shown { sample, value, .. } in samples {
            let sum = &mut by_set[sample.label_set as usize];
            *sum = sum.saturating_add(*value);
        }
        for (set, value) in profile.label_sets.iter().zip(by_set).filter(|it| it.1 != 0) {
            for (at, label) in set.iter().enumerate() {
                let key = profile.string(label.key);
                let values = self.sums.entry(key.to_owned()).or_default();
                let sum = values.entry(profile.label(&set[at..=at], key)).or_default();
                *sum = sum.saturating_add(value);
            }
        }
    }
}
