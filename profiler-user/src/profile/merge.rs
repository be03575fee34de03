//! Adds up profiles, with every address, line and label.

use std::time::Duration;

use indexmap::IndexMap;

use super::builder::LabelSet;
use super::{Builder, Measure, Parsed, Profile, proto};

#[derive(Default)]
pub struct Merger {
    /// Made for the first profile's columns.
    builder: Option<Builder>,
    /// Whether every profile has had each of them.
    is_common: Vec<bool>,
    shown: Measure,
    start: Option<i64>,
    duration: i64,
    /// The sums of the comments `KEY: N`.
    counts: IndexMap<String, u64>,
}

/// What each of one profile's entries has become, or 0 before its first use.
struct Copier<'a> {
    from: &'a Parsed,
    builder: &'a mut Builder,
    strings: Vec<i64>,
    /// For locations without names and with them.
    mappings: Vec<[u64; 2]>,
    functions: Vec<u64>,
    locations: Vec<u64>,
}

impl Merger {
    pub fn add(&mut self, profile: &Parsed) {
        let builder = self.builder.get_or_insert_with(|| {
            (self.is_common, self.shown) =
                (vec![true; profile.columns.len()], profile.measure().clone());
            Builder::with_columns(profile.columns.clone(), profile.period_measure.clone(), 0)
        });
        // As pprof does. Each sample has its own time, so the period is only a remark.
        builder.period = builder.period.max(profile.period);
        let columns = builder.columns().iter();
        let columns: Vec<_> =
            columns.map(|ours| profile.columns.iter().position(|theirs| theirs == ours)).collect();
        for (is_common, column) in self.is_common.iter_mut().zip(&columns) {
            *is_common &= column.is_some();
        }
        Copier::new(profile, builder).copy_samples(&columns);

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
        let builder = self.builder.unwrap_or_else(|| Builder::new(Duration::ZERO));
        let shown = builder.columns().iter().position(|column| *column == self.shown);
        let duration = Duration::from_nanos(self.duration as u64);
        let mut profile = builder.finish(self.start.unwrap_or(0), duration, &comments);
        if let Some(shown) = shown.filter(|shown| shown + 1 < profile.sample_type.len()) {
            profile.default_sample_type = profile.sample_type[shown].kind;
        }
        for column in (0..self.is_common.len()).rev().filter(|&column| !self.is_common[column]) {
            profile.remove_column(column);
        }
        profile
    }
}

impl<'a> Copier<'a> {
    fn new(from: &'a Parsed, builder: &'a mut Builder) -> Self {
        Self {
            from,
            builder,
            strings: vec![0; from.string_count()],
            mappings: vec![[0; 2]; from.mappings.len()],
            functions: vec![0; from.functions.len()],
            locations: vec![0; from.locations.len()],
        }
    }

    /// `columns` says where the profile has each of the builder's.
    fn copy_samples(&mut self, columns: &[Option<usize>]) {
        let from = self.from;
        let (mut label_sets, mut stack) = (vec![None; from.label_sets.len()], Vec::new());
        for sample in &from.samples {
            let set = sample.label_set as usize;
            let labels = *label_sets[set].get_or_insert_with(|| self.labels(&from.label_sets[set]));
            stack.clear();
            stack.extend(
                from.stack(sample).iter().map(|&location| self.location(location as usize)),
            );
            let values = from.values(sample);
            let values = columns.iter().map(|column| column.map_or(0, |column| values[column]));
            self.builder.add_values(labels, &stack, values);
        }
    }

    fn string(&mut self, index: i64) -> i64 {
        let copied = &mut self.strings[index as usize];
        if *copied == 0 && index != 0 {
            *copied = self.builder.string(self.from.string(index));
        }
        *copied
    }

    fn labels(&mut self, labels: &[proto::Label]) -> LabelSet {
        let copied = labels.iter().map(|label| {
            let [key, str, num_unit] =
                [label.key, label.str, label.num_unit].map(|it| self.string(it));
            proto::Label { key, str, num: label.num, num_unit }
        });
        let copied = copied.collect();
        self.builder.label_set(copied)
    }

    #[inline]
    fn location(&mut self, position: usize) -> u64 {
        if self.locations[position] == 0 {
            let location = &self.from.locations[position];
            let lines = self.from.lines(location);
            let line = lines.iter().map(|&(function, line)| proto::Line {
                function_id: self.function(function as usize),
                line,
            });
            let line = line.collect();
            let mapping = location.mapping.map(|it| self.mapping(it as usize, !lines.is_empty()));
            let (mapping_id, address) = (mapping.unwrap_or(0), location.address.0);
            self.locations[position] =
                self.builder.location_id(proto::Location { id: 0, mapping_id, address, line });
        }
        self.locations[position]
    }

    fn function(&mut self, position: usize) -> u64 {
        if self.functions[position] == 0 {
            let function = &self.from.functions[position];
            let [name, system_name, filename] =
                [function.name, function.system_name, function.filename].map(|it| self.string(it));
            self.functions[position] = self.builder.function_id(proto::Function {
                id: 0,
                name,
                system_name,
                filename,
                start_line: function.start_line,
            });
        }
        self.functions[position]
    }

    fn mapping(&mut self, position: usize, has_functions: bool) -> u64 {
        let form = usize::from(has_functions);
        if self.mappings[position][form] == 0 {
            let mapping = &self.from.mappings[position];
            let [filename, build_id] =
                [mapping.filename, mapping.build_id].map(|it| self.string(it));
            self.mappings[position][form] =
                self.builder.mapping_id(mapping.copy_with(filename, build_id, has_functions));
        }
        self.mappings[position][form]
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
        let sum = merged(&[whole.clone(), whole.for_pgo()]);
        assert_eq!((sum.sample_type.len(), &sum.sample[0].value[..]), (1, &[6_000_000_000][..]));
    }
}
