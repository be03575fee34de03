//! Adds up successive windows.

use std::time::Duration;

use foldhash::HashMap;
use indexmap::IndexMap;

use super::{Builder, Labels, Profile, proto};

pub struct Merger {
    builder: Builder,
    period: i64,
    start: i64,
    duration: i64,
    /// The sums of the comments `KEY: N`.
    counts: IndexMap<String, u64>,
}

impl Merger {
    pub fn new(first: &Profile) -> Self {
        let mut merger = Self {
            builder: Builder::new(Duration::from_nanos(first.period.max(0) as u64)),
            period: first.period,
            start: first.time_nanos,
            duration: 0,
            counts: IndexMap::new(),
        };
        merger.add(first);
        merger
    }

    /// Declines a profile with another period: its counts would mean something else.
    pub fn add(&mut self, profile: &Profile) -> bool {
        if profile.period != self.period {
            return false;
        }
        let builder = &mut self.builder;
        let locations: HashMap<_, _> = (profile.location.iter())
            .map(|location| (location.id, builder.copy_location(profile, location)))
            .collect();
        let mut label_sets = HashMap::default();
        for sample in &profile.sample {
            let labels = *label_sets
                .entry(&sample.label)
                .or_insert_with(|| builder.labels(&decode_labels(profile, &sample.label)));
            let stack = sample.location_id.iter().filter_map(|id| locations.get(id).copied());
            let count = sample.value.first().map_or(0, |&count| count.max(0) as u64);
            builder.add(labels, stack.collect(), count);
        }
        for &comment in &profile.comment {
            if let Some((key, count)) = profile.string(comment).rsplit_once(": ")
                && let Ok(count) = count.parse()
            {
                let sum = self.counts.entry(key.to_owned()).or_default();
                *sum = sum.saturating_add(count);
            }
        }
        self.duration = self.duration.saturating_add(profile.duration_nanos.max(0));
        true
    }

    /// About how many bytes [`Self::finish`] will need.
    pub fn memory(&self) -> usize {
        self.builder.memory()
    }

    pub fn finish(self) -> Profile {
        let comments: Vec<_> =
            self.counts.iter().map(|(key, count)| format!("{key}: {count}")).collect();
        self.builder.finish(self.start, Duration::from_nanos(self.duration as u64), &comments)
    }
}

fn decode_labels(profile: &Profile, encoded: &[proto::Label]) -> Labels {
    let mut labels = Labels::default();
    for label in encoded {
        match label.str {
            0 => labels.number(profile.string(label.key), label.num),
            text => labels.text(profile.string(label.key), profile.string(text)),
        }
    }
    labels
}
