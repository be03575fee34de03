//! Which samples a destination gets, and with which labels.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow, ensure};
use foldhash::HashMap;

use super::Destination;
use super::protocol::is_numeric;
use super::splitter::Piece;
use crate::profile::proto::Label;
use crate::profile::{Builder, Copier, Matcher, Parsed, Profile, Sample, TRUNCATED};

/// A server makes a series of each set of labels, so these are the ones that seldom change.
const USUAL_KEYS: [&str; 5] = ["service_name", "node", "namespace", "pod", "container"];
/// Pyroscope takes 30, and needs some for itself.
const MOST_KEYS: usize = 24;
const LONGEST_KEY: usize = 1024;
const LONGEST_VALUE: usize = 2048;
/// Of a deeper stack, Pyroscope would drop the leaf end.
const DEEPEST_STACK: usize = 1000;

/// Labels under the server's names for them, sorted by name.
pub type SeriesLabels = Vec<(String, String)>;

/// Our key for each of the server's names.
pub type Keys = BTreeMap<String, String>;

pub struct Selection {
    keys: Keys,
    conditions: Vec<Matcher>,
}

/// A window's chosen samples, series by series, in an order that is the same on every reading.
pub struct SelectedWindow<'a> {
    window: &'a Parsed,
    /// Sorted by their labels.
    series: Vec<WholeSeries<'a>>,
}

struct WholeSeries<'a> {
    labels: SeriesLabels,
    samples: Vec<&'a Sample>,
    /// How many samples the earlier series have that a server may take for this one.
    first_position: usize,
}

/// Samples of one series.
pub struct Series<'a> {
    pub window: &'a Parsed,
    pub labels: &'a SeriesLabels,
    pub samples: &'a [&'a Sample],
    /// Of the first sample. It is added to the window's start, as nanoseconds, because Pyroscope
    /// keeps only one profile for each series and timestamp.
    position: usize,
}

impl Selection {
    pub fn new(destination: &Destination, extra_keys: &[String]) -> Result<Self> {
        let usual =
            || USUAL_KEYS.map(String::from).into_iter().chain(extra_keys.to_vec()).collect();
        let mut keys = BTreeMap::new();
        for key in destination.labels.clone().unwrap_or_else(usual) {
            ensure!(is_label_key(&key), "`{key}` cannot be a label's key on a server");
            let name = destination.protocol.label_name(&key);
            if let Some(other) = keys.insert(name.clone(), key.clone()) {
                ensure!(other == key, "the labels {other} and {key} would both be sent as {name}");
            }
        }
        ensure!(keys.len() <= MOST_KEYS, "more than {MOST_KEYS} labels: choose some with `labels`");
        let conditions = destination.conditions.iter().map(|text| {
            text.parse().map_err(|error| anyhow!("cannot read `{text}` in `where`: {error}"))
        });
        Ok(Self { keys, conditions: conditions.collect::<Result<_>>()? })
    }

    pub fn keys(&self) -> &Keys {
        &self.keys
    }

    pub fn choose<'a>(&self, window: &'a Parsed, keys: &Keys) -> SelectedWindow<'a> {
        let mut alike = BTreeMap::<&SeriesLabels, Vec<_>>::new();
        let series_of: Vec<_> =
            window.label_sets.iter().map(|set| self.series_of(window, set, keys)).collect();
        for sample in &window.samples {
            if let Some(labels) = &series_of[sample.label_set as usize] {
                alike.entry(labels).or_default().push(sample);
            }
        }
        // Pyroscope drops numeric attributes, and so joins the series that differ only in them.
        let mut passed = HashMap::<SeriesLabels, usize>::default();
        let series = alike.into_iter().map(|(labels, samples)| {
            let texts = labels.iter().filter(|(name, _)| !is_numeric(name)).cloned().collect();
            let passed = passed.entry(texts).or_default();
            let first_position = *passed;
            *passed += samples.len();
            WholeSeries { labels: labels.clone(), samples, first_position }
        });
        SelectedWindow { window, series: series.collect() }
    }

    fn series_of(&self, window: &Parsed, set: &[Label], keys: &Keys) -> Option<SeriesLabels> {
        let sent = keys.iter().filter_map(|(name, key)| {
            let mut value = window.label(set, key);
            value.truncate(value.floor_char_boundary(LONGEST_VALUE));
            (!value.is_empty()).then(|| (name.clone(), value))
        });
        window.matches(set, &self.conditions).then(|| sent.collect())
    }
}

/// Servers keep names that begin with two underscores for themselves.
fn is_label_key(key: &str) -> bool {
    key.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
        && !key.starts_with("__")
        && key.len() <= LONGEST_KEY
        && key.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
}

impl SelectedWindow<'_> {
    pub fn labels(&self) -> impl Iterator<Item = &SeriesLabels> {
        self.series.iter().map(|series| &series.labels)
    }

    pub fn has(&self, labels: &SeriesLabels) -> bool {
        self.series.binary_search_by(|series| series.labels.cmp(labels)).is_ok()
    }

    /// The labels of a series, and how many samples it has, which is at least one.
    pub fn series(&self, index: usize) -> (&SeriesLabels, usize) {
        (&self.series[index].labels, self.series[index].samples.len())
    }

    pub fn part(&self, pieces: &[Piece]) -> Vec<Series<'_>> {
        let part = pieces.iter().map(|piece| {
            let whole = &self.series[piece.series];
            Series {
                window: self.window,
                labels: &whole.labels,
                samples: &whole.samples[piece.samples.clone()],
                position: whole.first_position + piece.samples.start,
            }
        });
        part.collect()
    }
}

impl Series<'_> {
    /// A profile of these samples alone, without labels: those that differed only in a label that
    /// is not sent become one.
    pub fn to_profile(&self) -> Profile {
        let (window, mut builder) = (self.window, Builder::like(self.window));
        let mut copier = Copier::new(window, &mut builder);
        let no_labels = copier.labels(&[]);
        for sample in self.samples {
            let is_too_deep = window.stack(sample).len() > DEEPEST_STACK;
            let kept = window.stack(sample).iter().take(DEEPEST_STACK - usize::from(is_too_deep));
            let mut stack: Vec<_> = kept.map(|&location| copier.location(location)).collect();
            stack.extend(is_too_deep.then(|| copier.builder.synthetic(TRUNCATED)));
            copier.builder.add_values(no_labels, &stack, window.values(sample).iter().copied());
        }
        builder.finish(
            window.start.saturating_add_unsigned(self.position as u64),
            window.length(),
            &[],
        )
    }
}
