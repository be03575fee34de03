//! Which samples a destination gets, and with which labels.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use foldhash::HashMap;

use super::Destination;
use super::protocol::is_numeric;
use super::span::{self, SpanLabel};
use super::splitter::Piece;
use crate::model::EventKind;
use crate::profile::proto::Label;
use crate::profile::{
    Builder, Copier, IDLE, Matcher, Measure, Moment, Parsed, Profile, ROLE, STATE, Sample,
    TRUNCATED, WAIT_KIND,
};

/// A server makes a series of each set of labels, so these are the ones that seldom change.
const USUAL_KEYS: [&str; 5] = ["service_name", "node", "namespace", "pod", "container"];
/// Marks a series that is not the CPU's, so that each event is queued and held back by itself.
/// It is never sent.
const EVENT_MARK: &str = "__event__";
/// Pyroscope takes 30, and needs some for itself. Two are left for a wait's own.
const MOST_KEYS: usize = 24;
const LONGEST_KEY: usize = 1024;
const LONGEST_VALUE: usize = 2048;
/// Of a deeper stack, Pyroscope would drop the leaf end.
const DEEPEST_STACK: usize = 1000;

/// Labels under the server's names for them, sorted by name, and then any [`EVENT_MARK`].
pub type SeriesLabels = Vec<(String, String)>;

/// Our key for each of the server's names.
pub type Keys = BTreeMap<String, String>;

pub struct Selection {
    keys: Keys,
    conditions: Vec<Matcher>,
    events: Vec<EventKind>,
}

/// A window's chosen samples, series by series, in an order that is the same on every reading.
pub struct SelectedWindow<'a> {
    window: &'a Parsed,
    /// Sorted by their labels.
    series: Vec<WholeSeries<'a>>,
    /// Sorted by their samples.
    moments: Option<Vec<Moment>>,
}

struct WholeSeries<'a> {
    event: EventKind,
    labels: SeriesLabels,
    samples: Vec<&'a Sample>,
    /// How many samples the earlier series have that a server may take for this one.
    first_position: usize,
}

/// Samples of one series.
pub struct Series<'a> {
    pub window: &'a Parsed,
    pub event: EventKind,
    pub labels: &'a [(String, String)],
    pub samples: &'a [&'a Sample],
    /// The window's, sorted by their samples.
    moments: Option<&'a [Moment]>,
    /// Of the first sample. It is added to the window's start, as nanoseconds, because Pyroscope
    /// keeps only one profile for each series and timestamp.
    position: usize,
}

pub struct SeriesProfile {
    pub profile: Profile,
    /// For each of the series' samples, the one in the profile that it is part of.
    pub positions: Vec<usize>,
}

impl Selection {
    pub fn new(destination: &Destination, extra_keys: &[String]) -> Result<Self> {
        let usual =
            || USUAL_KEYS.map(String::from).into_iter().chain(extra_keys.to_vec()).collect();
        let mut keys = BTreeMap::new();
        for key in destination.labels.clone().unwrap_or_else(usual) {
            ensure!(is_label_key(&key), "`{key}` cannot be a label's key on a server");
            // A `--label` with this key is the user's, and no process's title.
            let is_given = key == ROLE && extra_keys.contains(&key);
            let name = if is_given { key.clone() } else { destination.protocol.label_name(&key) };
            if let Some(other) = keys.insert(name.clone(), key.clone()) {
                ensure!(other == key, "the labels {other} and {key} would both be sent as {name}");
            }
        }
        ensure!(keys.len() <= MOST_KEYS, "more than {MOST_KEYS} labels: choose some with `labels`");
        if destination.labels.is_none() {
            keys.extend([STATE, IDLE, WAIT_KIND].map(|key| (key.to_owned(), key.to_owned())));
        }
        let conditions = destination.conditions.iter().map(|text| {
            let condition: Matcher = text
                .parse()
                .map_err(|error| anyhow!("cannot read `{text}` in `where`: {error}"))?;
            if let Some(advice) = condition.advice() {
                log::warn!("in `{condition}`, {advice}");
            }
            Ok(condition)
        });
        Ok(Self {
            keys,
            conditions: conditions.collect::<Result<_>>()?,
            events: destination.events()?,
        })
    }

    pub fn keys(&self) -> &Keys {
        &self.keys
    }

    pub fn choose<'a>(&self, window: &'a Parsed, keys: &Keys) -> SelectedWindow<'a> {
        let series_of: Vec<_> =
            window.label_sets.iter().map(|set| self.series_of(window, set, keys)).collect();
        let mut alike = BTreeMap::new();
        for &event in &self.events {
            let Some(column) = window.column(&event.into()) else { continue };
            let mut of_event = BTreeMap::<&SeriesLabels, Vec<_>>::new();
            for sample in window.samples.iter().filter(|it| window.values(it)[column] != 0) {
                if let Some(labels) = &series_of[sample.label_set as usize] {
                    of_event.entry(labels).or_default().push(sample);
                }
            }
            let mark = (event != EventKind::Cpu)
                .then(|| (EVENT_MARK.to_owned(), event.info().flag.to_owned()));
            for (labels, samples) in of_event {
                let labels: SeriesLabels = labels.iter().chain(&mark).cloned().collect();
                alike.insert(labels, (event, samples));
            }
        }
        // Pyroscope drops numeric attributes, and so joins the series that differ only in them.
        let mut passed = HashMap::<SeriesLabels, usize>::default();
        let series = alike.into_iter().map(|(labels, (event, samples))| {
            let texts = labels.iter().filter(|(name, _)| !is_numeric(name)).cloned().collect();
            let passed = passed.entry(texts).or_default();
            let first_position = *passed;
            *passed += samples.len();
            WholeSeries { event, labels, samples, first_position }
        });
        let mut moments = window.moments.clone();
        moments
            .iter_mut()
            .for_each(|moments| moments.sort_unstable_by_key(|it| (it.sample, it.time)));
        SelectedWindow { window, series: series.collect(), moments }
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
            let sent = whole.labels.iter().take_while(|(name, _)| name != EVENT_MARK).count();
            Series {
                window: self.window,
                event: whole.event,
                labels: &whole.labels[..sent],
                samples: &whole.samples[piece.samples.clone()],
                moments: self.moments.as_deref(),
                position: whole.first_position + piece.samples.start,
            }
        });
        part.collect()
    }
}

impl Series<'_> {
    /// Absent for a window without its samples' times.
    pub fn moments_of(&self, sample: &Sample) -> Option<impl Iterator<Item = &Moment>> {
        let (all, row) = (self.moments?, sample.row);
        let own = all[all.partition_point(|it| it.sample < row)..]
            .iter()
            .take_while(move |it| it.sample == row);
        Some(own.filter(|it| it.event == self.event))
    }

    /// A profile of these samples and this event alone, with no labels but those of `span`: samples
    /// that differed only in a label that is not sent become one. It has no comments, which name processes.
    pub fn to_profile(&self, span: &[SpanLabel]) -> SeriesProfile {
        let window = self.window;
        let count = (self.event == EventKind::Cpu).then(Measure::samples);
        let measures = count.into_iter().chain([self.event.into()]);
        let columns: Vec<_> = measures.map(|measure| window.column(&measure)).collect();
        let period = Duration::from_nanos(window.period.unsigned_abs());
        let mut builder = Builder::new(&[self.event], period);
        let mut copier = Copier::new(window, &mut builder);
        let (mut label_sets, mut positions) = (HashMap::default(), Vec::new());
        for sample in self.samples {
            let labels = *label_sets.entry(sample.label_set).or_insert_with(|| {
                let set = &window.label_sets[sample.label_set as usize];
                copier.builder.labels(&span::labels(window, set, span))
            });
            let is_too_deep = window.stack(sample).len() > DEEPEST_STACK;
            let kept = window.stack(sample).iter().take(DEEPEST_STACK - usize::from(is_too_deep));
            let mut stack: Vec<_> = kept.map(|&location| copier.location(location)).collect();
            stack.extend(is_too_deep.then(|| copier.builder.synthetic(TRUNCATED)));
            let values = columns.iter().map(|it| it.map_or(0, |it| window.values(sample)[it]));
            positions.push(copier.builder.add_values(labels, &stack, values));
        }
        let start = window.start.saturating_add_unsigned(self.position as u64);
        SeriesProfile { profile: builder.finish(start, window.length()), positions }
    }
}
