//! Adds up profiles, with every address, line and label.

use std::time::Duration;

use indexmap::IndexMap;

use super::{Builder, Copier, Parsed, Profile};
use crate::model::EventKind;

#[derive(Default)]
pub struct Merger {
    /// Made for the first profile's columns.
    builder: Option<Builder>,
    /// Whether every profile has had each of them.
    is_common: Vec<bool>,
    start: Option<i64>,
    duration: i64,
    /// The sums of the comments `KEY: N`.
    counts: IndexMap<String, u64>,
}

impl Merger {
    pub fn add(&mut self, profile: &Parsed) {
        let builder = self.builder.get_or_insert_with(|| {
            self.is_common = vec![true; profile.columns.len()];
            Builder::like(profile)
        });
        // As pprof does. Each sample has its own weight, so the period is only a remark.
        builder.period = builder.period.max(profile.period);
        let columns = builder.columns.iter();
        let columns: Vec<_> =
            columns.map(|ours| profile.columns.iter().position(|theirs| theirs == ours)).collect();
        for (is_common, column) in self.is_common.iter_mut().zip(&columns) {
            *is_common &= column.is_some();
        }
        let mut copier = Copier::new(profile, builder);
        let (mut label_sets, mut stack) = (vec![None; profile.label_sets.len()], Vec::new());
        for sample in &profile.samples {
            let set = sample.label_set as usize;
            let labels =
                *label_sets[set].get_or_insert_with(|| copier.labels(&profile.label_sets[set]));
            stack.clear();
            stack.extend(profile.stack(sample).iter().map(|&location| copier.location(location)));
            let values = profile.values(sample);
            let values = columns.iter().map(|column| column.map_or(0, |column| values[column]));
            copier.builder.add_values(labels, &stack, values);
        }

        for (key, count) in profile.comments.iter().filter_map(|it| it.rsplit_once(": ")) {
            if let Ok(count) = count.parse() {
                let sum = self.counts.entry(key.to_owned()).or_default();
                *sum = sum.saturating_add(count);
            }
        }
        self.start = self.start.into_iter().chain(Some(profile.start).filter(|&at| at > 0)).min();
        self.duration = self.duration.saturating_add(profile.duration);
    }

    /// About how many bytes [`Self::finish`] will need.
    pub fn memory(&self) -> usize {
        self.builder.as_ref().map_or(0, Builder::memory)
    }

    pub fn finish(self) -> Profile {
        let comments: Vec<_> =
            self.counts.iter().map(|(key, count)| format!("{key}: {count}")).collect();
        let builder =
            self.builder.unwrap_or_else(|| Builder::new(&[EventKind::Cpu], Duration::ZERO));
        let duration = Duration::from_nanos(self.duration as u64);
        let mut profile = builder.finish(self.start.unwrap_or(0), duration, &comments);
        for column in (0..self.is_common.len()).rev().filter(|&column| !self.is_common[column]) {
            profile.remove_column(column);
        }
        profile
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::example;

    fn merged(profiles: &[Profile]) -> Profile {
        let mut merger = Merger::default();
        profiles.iter().for_each(|profile| merger.add(&Parsed::of(profile).unwrap()));
        merger.finish()
    }

    /// Profiles of two frequencies keep both their counts and their times.
    #[test]
    fn periods_may_differ() {
        let slow = example::profile(9, 1, &[("main", "", 3)]);
        let mut fast = example::profile(5, 2, &[("main", "", 1)]);
        (fast.period, fast.sample[0].value) = (10, vec![7, 70]);
        let sum = merged(&[slow, fast]);
        assert_eq!(sum.sample[0].value, [10, 3_000_000_070]);
        assert_eq!((sum.time_nanos, sum.duration_nanos), (5_000_000_000, 3_000_000_000));
    }

    /// A column that one profile lacks would be a wrong sum, so it goes.
    #[test]
    fn only_common_columns_stay() {
        let whole = example::profile(5, 1, &[("main", "", 3)]);
        let sum = merged(&[whole.clone(), Parsed::of(&whole).unwrap().for_pgo().unwrap()]);
        assert_eq!((sum.sample_type.len(), &sum.sample[0].value[..]), (1, &[6_000_000_000][..]));
    }
}
