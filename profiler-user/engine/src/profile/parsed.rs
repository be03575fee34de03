//! Any tool's pprof file, checked whole and laid out for fast reading.
//!
//! Entries refer to each other by position, and every position is in bounds.

use std::ops::Range;
use std::time::Duration;

use super::{Covered, Facts, Grade, Matcher, Moment, Parties, Party, Summed, Unit, proto};
use crate::model::{Address, EVENTS, EventInfo, EventKind, FileOffset, Line, text};

/// What a value counts: `cpu` in `nanoseconds`, say.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Measure {
    pub kind: String,
    pub unit: String,
}

impl Measure {
    pub fn new(kind: &str, unit: &str) -> Self {
        Self { kind: kind.to_owned(), unit: unit.to_owned() }
    }

    /// The number of CPU samples.
    pub fn samples() -> Self {
        Self::new("samples", "count")
    }

    /// No profile has this column: it is the sum of two.
    pub fn wall() -> Self {
        Self::new("cpu+wait", "nanoseconds")
    }

    pub fn has_waits(&self) -> bool {
        [EventKind::Wait.into(), Self::wall()].contains(self)
    }

    /// Absent for another tool's sample type.
    pub fn event(&self) -> Option<&'static EventInfo> {
        EVENTS.iter().find(|event| event.sample_type == self.kind && event.unit == self.unit)
    }
}

impl From<EventKind> for Measure {
    fn from(event: EventKind) -> Self {
        Self::new(event.info().sample_type, event.info().unit)
    }
}

#[derive(Clone, Default)]
pub struct Parsed {
    /// A sample has a value for each. There is at least one.
    pub columns: Vec<Measure>,
    /// The column that pprof shows unless it is told otherwise.
    pub shown: usize,
    pub period_measure: Measure,
    pub period: i64,
    /// Nanoseconds since 1970, or 0.
    pub start: i64,
    pub duration: i64,
    pub facts: Facts,
    pub mappings: Vec<proto::Mapping>,
    pub functions: Vec<proto::Function>,
    pub locations: Vec<Location>,
    pub label_sets: Vec<Vec<proto::Label>>,
    pub samples: Vec<Sample>,
    /// Present if it has its samples' times: each thread's, in the order of time. They may be of rows
    /// that have been taken out. A value either has none, or is the sum of their weights.
    pub moments: Option<Vec<Moment>>,
    /// Only in a piece of a sum.
    pub summed: Option<Summed>,
    pub(super) parties: Vec<Party>,
    pub(super) strings: Strings,
    /// A function's position, and a line number.
    pub(super) lines: Vec<(u32, i64)>,
    pub(super) stacks: Vec<u32>,
    pub(super) values: Vec<i64>,
}

#[derive(Clone)]
pub struct Location {
    pub mapping: Option<u32>,
    pub address: Address,
    /// See [`proto::Location::function_start`].
    pub function_start: u64,
    pub(super) lines: Range<u32>,
}

#[derive(Clone)]
pub struct Sample {
    pub label_set: u32,
    pub parties: Parties,
    pub(super) stack: Range<u32>,
    /// Its position before any sample was taken out.
    pub row: u32,
}

#[derive(Clone, Default)]
pub(super) struct Strings {
    text: String,
    ends: Vec<usize>,
}

impl Strings {
    pub fn push(&mut self, bytes: &[u8]) -> i64 {
        self.text.push_str(&text::borrowed(bytes));
        self.ends.push(self.text.len());
        self.ends.len() as i64 - 1
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn get(&self, index: i64) -> Option<&str> {
        let index = usize::try_from(index).ok()?;
        let end = *self.ends.get(index)?;
        self.text.get(index.checked_sub(1).map_or(0, |before| self.ends[before])..end)
    }
}

fn part<'a, T>(all: &'a [T], range: &Range<u32>) -> &'a [T] {
    &all[range.start as usize..range.end as usize]
}

impl Parsed {
    #[inline]
    pub fn string(&self, index: i64) -> &str {
        self.strings.get(index).unwrap_or_default()
    }

    pub fn measure(&self) -> &Measure {
        &self.columns[self.shown]
    }

    pub fn column(&self, measure: &Measure) -> Option<usize> {
        self.columns.iter().position(|column| column == measure)
    }

    pub fn length(&self) -> Duration {
        Duration::from_nanos(self.duration.unsigned_abs())
    }

    pub fn span(&self) -> Range<i64> {
        self.start..self.start.saturating_add(self.duration)
    }

    /// How many profiles it stands for.
    pub fn count(&self) -> usize {
        self.summed.as_ref().map_or(1, |summed| summed.profiles)
    }

    pub fn grade(&self) -> Grade {
        self.summed.as_ref().map_or(Grade::Whole, |summed| summed.grade)
    }

    /// When those were taken.
    pub fn covered(&self) -> Covered {
        match &self.summed {
            Some(summed) => summed.time.clone(),
            None => Covered::of(self.span(), &self.facts.gaps),
        }
    }

    /// Whether both have the same events and frequency.
    pub fn is_recorded_like(&self, other: &Self) -> bool {
        (&self.columns, self.shown, self.period) == (&other.columns, other.shown, other.period)
    }

    /// Positions of locations, leaf first.
    #[inline]
    pub fn stack(&self, sample: &Sample) -> &[u32] {
        part(&self.stacks, &sample.stack)
    }

    #[inline]
    pub fn values(&self, sample: &Sample) -> &[i64] {
        &self.values[sample.row as usize * self.columns.len()..][..self.columns.len()]
    }

    /// One more than the highest [`Sample::row`] can be.
    pub fn rows(&self) -> usize {
        self.values.len() / self.columns.len()
    }

    pub fn scale(&mut self, factor: f64) {
        self.moments = None;
        self.values.iter_mut().for_each(|value| *value = (*value as f64 * factor).round() as i64);
    }

    /// Positions of functions, with line numbers, innermost first.
    pub fn lines(&self, location: &Location) -> &[(u32, i64)] {
        part(&self.lines, &location.lines)
    }

    pub fn mapping(&self, location: &Location) -> Option<&proto::Mapping> {
        location.mapping.map(|mapping| &self.mappings[mapping as usize])
    }

    /// The name of the sample's outermost frame, if that is no code: `[truncated]` or `[lost]`.
    pub fn marker(&self, sample: &Sample) -> Option<&str> {
        let root = &self.locations[*self.stack(sample).last()? as usize];
        let &(function, _) = self.lines(root).first().filter(|_| root.mapping.is_none())?;
        let name = self.string(self.functions[function as usize].name);
        [super::TRUNCATED, super::LOST].contains(&name).then_some(name)
    }

    /// The value in a set, or nothing. Numbers are in decimal, with their unit if it is one of time
    /// or size. Several values have commas between them, as pprof's `-tagroot` has them.
    pub fn label(&self, set: &[proto::Label], key: &str) -> String {
        let labels = set.iter().filter(|label| self.string(label.key) == key);
        let values = labels.map(|label| self.label_value(label));
        values.reduce(|all, value| all + "," + &value).unwrap_or_default()
    }

    fn label_value(&self, label: &proto::Label) -> String {
        let unit = self.string(label.num_unit);
        // Our own zeros have their key for a unit.
        let has_unit = || {
            label.num_unit != label.key
                && matches!(Unit::called(unit), Unit::Nanoseconds(_) | Unit::Bytes(_))
        };
        match label.str {
            0 if label.num_unit != 0 && has_unit() => format!("{} {unit}", label.num),
            0 => label.num.to_string(),
            text => self.string(text).to_owned(),
        }
    }

    /// Whether the glob, without its negation, matches the [label](Self::label), one of its several
    /// values, or a number without its unit.
    pub fn has_value(&self, set: &[proto::Label], condition: &Matcher) -> bool {
        let whole = self.label(set, &condition.key);
        let mut labels = set.iter().filter(|label| self.string(label.key) == condition.key);
        let is_part = |label: &proto::Label| {
            condition.matches_value(&self.label_value(label))
                || (label.str == 0 && condition.matches_value(&label.num.to_string()))
        };
        condition.matches_value(&whole) || (whole.contains([',', ' ']) && labels.any(is_part))
    }

    pub fn matches(&self, set: &[proto::Label], conditions: &[Matcher]) -> bool {
        conditions.iter().all(|condition| self.has_value(set, condition) != condition.is_negated())
    }

    pub fn label_all(&mut self, key: &str, value: &str) {
        let [key, str] = [key, value].map(|text| self.strings.push(text.as_bytes()));
        for set in &mut self.label_sets {
            set.push(proto::Label { key, str, ..proto::Label::default() });
        }
    }

    /// From the sample at one position to that at another.
    pub fn move_values(&mut self, from: usize, to: usize) {
        let [from, to] = [from, to].map(|it| self.samples[it].row as usize * self.columns.len());
        for column in 0..self.columns.len() {
            let value = std::mem::take(&mut self.values[from + column]);
            self.values[to + column] = self.values[to + column].saturating_add(value);
        }
    }

    /// Gives names to a location that had none.
    pub fn name(&mut self, location: usize, lines: &[Line]) {
        let first = self.lines.len() as u32;
        for Line { function, line } in lines {
            let [name, system_name, filename] =
                [&function.name, &function.raw_name, &function.file].map(|text| {
                    if text.is_empty() { 0 } else { self.strings.push(text.as_bytes()) }
                });
            self.lines.push((self.functions.len() as u32, (*line).into()));
            let start_line = function.start_line.into();
            self.functions.push(proto::Function { id: 0, name, system_name, filename, start_line });
        }
        self.locations[location].lines = first..self.lines.len() as u32;
    }
}

impl proto::Mapping {
    /// `None` for an address that is outside the mapping.
    pub fn offset_of(&self, address: Address) -> Option<FileOffset> {
        let within = address.0.checked_sub(self.memory_start)?;
        (address.0 < self.memory_limit).then(|| FileOffset(within.wrapping_add(self.file_offset)))
    }
}
