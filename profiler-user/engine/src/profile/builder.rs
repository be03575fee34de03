//! Builds a profile in which everything stands once, with ids that run from 1.

use std::hash::Hash;
use std::ops::Range;
use std::time::Duration;

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use prost::Message;

use super::{Labels, Measure, Parsed, Parties, Profile, Value, main_mapping, proto};
use crate::model::{Address, EVENTS, ElfAddress, EventKind, FileOffset, Function, Line, Tally};

/// A stretch of code, as the process saw it.
#[derive(Clone, Debug, Default)]
pub struct MappedCode {
    pub range: Range<Address>,
    pub offset: FileOffset,
    pub path: String,
    pub build_id: String,
}

#[derive(Default)]
pub struct Builder {
    pub(super) period: i64,
    period_measure: Measure,
    /// Empty for a builder whose columns are another profile's.
    events: Vec<EventKind>,
    pub(super) columns: Vec<Measure>,
    /// The column that pprof is to show.
    shown: usize,
    strings: IndexSet<String, RandomState>,
    pub(super) mappings: IndexSet<proto::Mapping, RandomState>,
    pub(super) functions: IndexSet<proto::Function, RandomState>,
    pub(super) locations: IndexSet<proto::Location, RandomState>,
    label_sets: IndexSet<Vec<proto::Label>, RandomState>,
    parties: IndexSet<proto::Sample, RandomState>,
    /// A set of labels, a waker and a holder, then locations.
    samples: IndexSet<Box<[u32]>, RandomState>,
    /// For each sample, one for each column.
    values: Vec<i64>,
    key: Vec<u32>,
}

/// A sample's labels, and for a wait the other threads that had a part in it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct LabelSet(usize, Parties);

/// What a sample's key has before its locations.
const KEY_HEAD: usize = 3;

impl LabelSet {
    pub fn with(self, parties: Parties) -> Self {
        Self(self.0, parties)
    }
}

pub(super) fn id_of<T: Hash + Eq>(table: &mut IndexSet<T, RandomState>, entry: T) -> u64 {
    table.insert_full(entry).0 as u64 + 1
}

impl Builder {
    /// Each event has a column for its weights, and pprof shows that of the first one named.
    /// `samples/count` and `period` are the CPU's alone, since servers take their product for CPU time.
    pub fn new(events: &[EventKind], period: Duration) -> Self {
        let first = Measure::from(events.first().copied().unwrap_or_default());
        let events: Vec<_> =
            EVENTS.iter().map(|it| it.kind).filter(|it| events.contains(it)).collect();
        let has_cpu = events.contains(&EventKind::Cpu);
        let count = has_cpu.then(|| Measure::new("samples", "count"));
        let columns: Vec<_> = count.into_iter().chain(events.iter().map(|&it| it.into())).collect();
        Self {
            shown: columns.iter().position(|column| *column == first).unwrap_or(0),
            period: if has_cpu { period.as_nanos() as i64 } else { 1 },
            period_measure: if has_cpu { EventKind::Cpu.into() } else { first },
            events,
            columns,
            strings: [String::new()].into_iter().collect(),
            ..Self::default()
        }
    }

    /// With the columns and the period of `profile`, for [`Self::add_values`].
    pub fn like(profile: &Parsed) -> Self {
        Self {
            period: profile.period,
            period_measure: profile.period_measure.clone(),
            columns: profile.columns.clone(),
            shown: profile.shown,
            ..Self::new(&[], Duration::ZERO)
        }
    }

    pub(super) fn string(&mut self, text: &str) -> i64 {
        self.strings
            .get_index_of(text)
            .unwrap_or_else(|| self.strings.insert_full(text.to_owned()).0) as i64
    }

    pub(super) fn label_set(&mut self, labels: Vec<proto::Label>) -> LabelSet {
        LabelSet(self.label_sets.insert_full(labels).0, Parties::default())
    }

    /// `lines` is empty for an address without a name. Such addresses get a mapping of their own,
    /// so that `has_functions` is true of all of a mapping's locations or of none.
    pub fn location(&mut self, module: &MappedCode, address: Address, lines: &[Line]) -> u64 {
        self.location_in(module, (address, None), lines)
    }

    /// With where its function begins, for an address without a name.
    pub fn location_in(
        &mut self,
        module: &MappedCode,
        place: (Address, Option<ElfAddress>),
        lines: &[Line],
    ) -> u64 {
        let mapping = proto::Mapping {
            memory_start: module.range.start.0,
            memory_limit: module.range.end.0,
            file_offset: module.offset.0,
            filename: self.string(&module.path),
            build_id: self.string(&module.build_id),
            has_functions: !lines.is_empty(),
            ..proto::Mapping::default()
        };
        let mapping_id = id_of(&mut self.mappings, mapping);
        self.located(mapping_id, place, lines)
    }

    /// A frame that is no code, such as `[truncated]`.
    pub fn synthetic(&mut self, name: &str) -> u64 {
        self.located(0, (Address(0), None), &[Function::called(name).into()])
    }

    fn located(
        &mut self,
        mapping_id: u64,
        (Address(address), start): (Address, Option<ElfAddress>),
        lines: &[Line],
    ) -> u64 {
        let line = lines.iter().map(|Line { function, line }| {
            let function = proto::Function {
                id: 0,
                name: self.string(&function.name),
                system_name: self.string(&function.raw_name),
                filename: self.string(&function.file),
                start_line: function.start_line.into(),
            };
            proto::Line { function_id: id_of(&mut self.functions, function), line: (*line).into() }
        });
        let (line, function_start) = (line.collect(), start.map_or(0, |start| start.0));
        let location = proto::Location { id: 0, mapping_id, address, line, function_start };
        id_of(&mut self.locations, location)
    }

    pub fn labels(&mut self, labels: &Labels) -> LabelSet {
        let encoded = self.label_list(labels);
        self.label_set(encoded)
    }

    /// Returns its number. `locations` run leaf first.
    pub fn party(&mut self, labels: &Labels, locations: Vec<u64>) -> u32 {
        let labels = self.label_list(labels);
        self.copied_party(labels, locations)
    }

    pub(super) fn copied_party(&mut self, label: Vec<proto::Label>, location_id: Vec<u64>) -> u32 {
        id_of(&mut self.parties, proto::Sample { location_id, label, ..Default::default() }) as u32
    }

    fn label_list(&mut self, labels: &Labels) -> Vec<proto::Label> {
        let encoded = labels.iter().map(|(key, value)| {
            let key = self.string(key);
            match value {
                // pprof drops a label that is all zeros, and PID 0 is the idle task's.
                Value::Number(0) => proto::Label { key, num_unit: key, ..proto::Label::default() },
                Value::Number(number) => {
                    proto::Label { key, num: *number, ..proto::Label::default() }
                }
                Value::Text(text) => {
                    proto::Label { key, str: self.string(text), ..proto::Label::default() }
                }
            }
        });
        encoded.collect()
    }

    /// `locations` run leaf first. `event` is one of those that the builder was made for.
    /// Returns the sample's position.
    pub fn add(
        &mut self,
        labels: LabelSet,
        locations: Vec<u64>,
        event: EventKind,
        tally: Tally,
    ) -> usize {
        debug_assert!(self.events.contains(&event), "{event:?} has no column");
        let events = std::mem::take(&mut self.events);
        let weights = events.iter().map(|&column| if column == event { tally.weight } else { 0 });
        let count = if event == EventKind::Cpu { tally.samples } else { 0 };
        let values = events.contains(&EventKind::Cpu).then_some(count).into_iter().chain(weights);
        let values = values.map(|it| it.try_into().unwrap_or(i64::MAX));
        let position = self.add_values(labels, &locations, values);
        self.events = events;
        position
    }

    /// Takes a value for each column.
    pub fn add_values(
        &mut self,
        labels: LabelSet,
        locations: &[u64],
        values: impl IntoIterator<Item = i64>,
    ) -> usize {
        self.key.clear();
        self.key.extend([labels.0 as u32, labels.1.waker, labels.1.holder]);
        self.key.extend(locations.iter().map(|&id| id as u32));
        let position = self.samples.get_index_of(self.key.as_slice()).unwrap_or_else(|| {
            self.values.resize(self.values.len() + self.columns.len(), 0);
            self.samples.insert_full(self.key.as_slice().into()).0
        });
        for (sum, value) in self.values[position * self.columns.len()..].iter_mut().zip(values) {
            *sum = sum.saturating_add(value);
        }
        position
    }

    /// The source files' paths and the lines that its locations have.
    pub(super) fn lines(&self) -> impl Iterator<Item = (&str, i64)> {
        let lines = self.locations.iter().flat_map(|it| &it.line).filter(|it| it.line > 0);
        lines.map(|proto::Line { function_id, line }| {
            (&*self.strings[self.functions[*function_id as usize - 1].filename as usize], *line)
        })
    }

    /// An estimate of the bytes held, and of those that [`Self::finish`] adds.
    pub fn memory(&self) -> usize {
        const PER_ENTRY: usize = 128;
        let entries = self.strings.len()
            + self.mappings.len()
            + self.functions.len()
            + self.locations.len()
            + self.parties.len()
            + self.samples.len();
        let label_bytes = |labels: &Vec<proto::Label>| size_of_val(labels.as_slice());
        let sample_bytes = |key: &[u32]| {
            label_bytes(&self.label_sets[key[0] as usize]) + key.len() * size_of::<u64>()
        };
        let party_bytes =
            |it: &proto::Sample| label_bytes(&it.label) + size_of_val(&*it.location_id);
        entries * PER_ENTRY
            + self.parties.iter().map(party_bytes).sum::<usize>()
            + self.strings.iter().map(String::len).sum::<usize>()
            + self.label_sets.iter().map(label_bytes).sum::<usize>()
            + self.samples.iter().map(|key| sample_bytes(key)).sum::<usize>()
    }

    /// `start` is in nanoseconds since 1970.
    pub fn finish(mut self, start: i64, duration: Duration) -> Profile {
        let (columns, period_measure) = (self.columns.clone(), self.period_measure.clone());
        let mut encode = |it: &Measure| proto::ValueType {
            kind: self.string(&it.kind),
            unit: self.string(&it.unit),
        };
        let (sample_type, period_type): (Vec<_>, _) =
            (columns.iter().map(&mut encode).collect(), encode(&period_measure));
        // Without a default, pprof shows the last column.
        let is_before_last = self.shown + 1 < columns.len();
        let default_sample_type = if is_before_last { sample_type[self.shown].kind } else { 0 };
        let sample = self.samples.into_iter().zip(self.values.chunks(columns.len()));
        let sample = sample.map(|(key, values)| proto::Sample {
            location_id: key[KEY_HEAD..].iter().map(|&id| id.into()).collect(),
            value: values.to_vec(),
            label: self.label_sets[key[0] as usize].clone(),
            waker: key[1],
            holder: key[2],
        });
        let parties = Vec::from_iter(self.parties.iter().map(|it| it.encode_to_vec().into()));
        let mut profile = Profile {
            sample_type,
            sample: sample.collect(),
            mapping: (1..)
                .zip(self.mappings)
                .map(|(id, entry)| proto::Mapping { id, ..entry })
                .collect(),
            location: (1..)
                .zip(self.locations)
                .map(|(id, entry)| proto::Location { id, ..entry })
                .collect(),
            function: (1..)
                .zip(self.functions)
                .map(|(id, entry)| proto::Function { id, ..entry })
                .collect(),
            string_table: self.strings.into_iter().collect(),
            time_nanos: start,
            duration_nanos: duration.as_nanos() as i64,
            period_type: Some(period_type),
            period: self.period,
            default_sample_type,
            own: (!parties.is_empty()).then(|| proto::Own { parties, ..Default::default() }),
            ..Profile::default()
        };
        set_detail_flags(&mut profile);
        main_mapping::put_first(&mut profile, self.shown);
        profile
    }
}

/// Each flag says that some location of the mapping has that detail.
fn set_detail_flags(profile: &mut Profile) {
    for location in &profile.location {
        let Some(mapping) =
            (location.mapping_id as usize).checked_sub(1).map(|index| &mut profile.mapping[index])
        else {
            continue;
        };
        for line in &location.line {
            mapping.has_filenames |= profile.function[line.function_id as usize - 1].filename != 0;
            mapping.has_line_numbers |= line.line != 0;
        }
        mapping.has_inline_frames |= location.line.len() > 1;
    }
}
