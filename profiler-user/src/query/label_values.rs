//! Which labels the samples have.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};

use super::Shown;
use crate::profile::Parsed;

#[derive(Default)]
pub struct LabelValues {
    /// Of all samples, whatever the filters keep. Only a query that goes by some key notes them.
    pub keys: BTreeSet<String>,
    /// By key and value.
    pub sums: BTreeMap<String, HashMap<String, i64>>,
}

impl LabelValues {
    pub(super) fn note_keys(&mut self, profile: &Parsed) {
        let keys: HashSet<_> = profile.label_sets.iter().flatten().map(|label| label.key).collect();
        self.keys.extend(keys.into_iter().map(|key| profile.string(key).to_owned()));
    }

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
                let sum = values.entry(profile.label(&set[at..], key)).or_default();
                *sum = sum.saturating_add(value);
            }
        }
    }
}
