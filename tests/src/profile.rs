//! A profile with its references resolved, for asking questions of.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, fs};

use crate::Burn;
use crate::pprof::{self, wire};

#[derive(Clone)]
pub struct Profile {
    pub samples: Vec<Sample>,
    pub comments: Vec<String>,
    pub services: Vec<pprof::vitals::Service>,
    pub period: Duration,
    pub duration: Duration,
    /// What this profile was narrowed from.
    original: Option<Arc<Self>>,
}

#[derive(Clone, Debug)]
pub struct Sample {
    /// Outermost first, with a frame for each inlined call.
    pub stack: Vec<Frame>,
    /// These two are the CPU's.
    pub count: u64,
    pub time: Duration,
    pub wait: Duration,
    /// In bytes.
    pub growth: u64,
    /// Numbers are in decimal.
    pub labels: BTreeMap<String, String>,
}

/// What the profile does not say is empty.
#[derive(Clone, Debug, Default)]
pub struct Frame {
    pub name: String,
    pub raw_name: String,
    pub file: String,
    pub line: i64,
    pub start_line: i64,
    pub is_inlined: bool,
    pub is_in_kernel: bool,
    pub module: String,
    pub build_id: String,
    pub address: u64,
    /// In the module's file.
    pub offset: u64,
}

impl Profile {
    #[track_caller]
    pub fn read(path: &Path) -> Self {
        let bytes = fs::read(path);
        Self::decode(&bytes.unwrap_or_else(|error| panic!("{}: {error}", path.display())))
    }

    /// Panics unless the file is valid in every way that nsprof promises.
    pub fn decode(gzipped: &[u8]) -> Self {
        let wire = pprof::decode(gzipped);
        Self {
            samples: wire.samples.iter().map(|sample| Sample::resolve(&wire, sample)).collect(),
            comments: wire.comments.iter().map(|index| wire.string(*index).to_owned()).collect(),
            period: Duration::from_nanos(wire.period as u64),
            duration: Duration::from_nanos(wire.duration_nanos as u64),
            services: wire.own.and_then(|it| it.vitals).unwrap_or_default().services,
            original: None,
        }
    }

    pub fn filter(&self, keep: impl Fn(&Sample) -> bool) -> Self {
        Self {
            samples: self.samples.iter().filter(|sample| keep(sample)).cloned().collect(),
            comments: self.comments.clone(),
            services: self.services.clone(),
            original: Some(self.original.clone().unwrap_or_else(|| Arc::new(self.clone()))),
            ..*self
        }
    }

    /// As it was before any filter.
    pub(crate) fn original(&self) -> &Self {
        self.original.as_deref().unwrap_or(self)
    }

    pub fn labelled(&self, key: &str, value: impl ToString) -> Self {
        let value = value.to_string();
        self.filter(|sample| sample.label(key) == value)
    }

    /// The samples of the thread that reported this burn.
    pub fn of(&self, burn: &Burn) -> Self {
        self.filter(|sample| sample.is_of(burn))
    }

    /// The samples in which these functions call each other directly, outermost first.
    pub fn under(&self, calls: &[impl AsRef<str>]) -> Self {
        let matches = |frames: &[Frame]| {
            frames.iter().zip(calls).all(|(frame, name)| frame.name == name.as_ref())
        };
        self.filter(|sample| sample.stack.windows(calls.len()).any(matches))
    }

    pub fn time(&self) -> Duration {
        self.samples.iter().map(|sample| sample.time).sum()
    }

    pub fn wait(&self) -> Duration {
        self.samples.iter().map(|sample| sample.wait).sum()
    }

    pub fn growth(&self) -> u64 {
        self.samples.iter().map(|sample| sample.growth).sum()
    }

    /// For a failing test to show: an empty profile would say nothing.
    pub fn or_original(&self) -> &Self {
        if self.samples.is_empty() { self.original() } else { self }
    }

    /// How many samples were taken. Each of `samples` stands for one or more.
    pub fn count(&self) -> u64 {
        self.samples.iter().map(|sample| sample.count).sum()
    }

    pub fn frames(&self) -> impl Iterator<Item = &Frame> {
        self.samples.iter().flat_map(|sample| &sample.stack)
    }

    /// The sum of the comments `KEY: N` and `KEY (REASON): N`.
    pub fn counted(&self, key: &str) -> u64 {
        let count = |comment: &String| -> Option<u64> {
            comment.strip_prefix(key)?.rsplit_once(": ")?.1.parse().ok()
        };
        self.comments.iter().filter_map(count).sum()
    }
}

impl Sample {
    /// Empty if it has no such label.
    pub fn label(&self, key: &str) -> &str {
        self.labels.get(key).map_or("", String::as_str)
    }

    pub(crate) fn is_of(&self, burn: &Burn) -> bool {
        self.label("pid").parse() == Ok(burn.pid) && self.label("thread") == burn.thread
    }

    fn resolve(wire: &wire::Profile, sample: &wire::Sample) -> Self {
        let label = |label: &wire::Label| {
            let value = match wire.string(label.text) {
                "" => label.number.to_string(),
                text => text.to_owned(),
            };
            (wire.string(label.key).to_owned(), value)
        };
        let locations = sample.location_ids.iter().rev().map(|id| wire.location(*id));
        Self {
            stack: locations.flat_map(|location| Frame::resolve(wire, location)).collect(),
            count: wire.value(sample, "samples"),
            time: Duration::from_nanos(wire.value(sample, "cpu")),
            wait: Duration::from_nanos(wire.value(sample, "wait")),
            growth: wire.value(sample, "growth"),
            labels: sample.labels.iter().map(label).collect(),
        }
    }
}

impl Frame {
    fn resolve(wire: &wire::Profile, location: &wire::Location) -> Vec<Self> {
        let mut unnamed = Self {
            is_in_kernel: location.is_in_kernel(),
            address: location.address,
            ..Self::default()
        };
        if let Some(mapping) = wire.mapping(location) {
            unnamed.module = wire.string(mapping.filename).to_owned();
            unnamed.build_id = wire.string(mapping.build_id).to_owned();
            unnamed.offset =
                (location.address - mapping.memory_start).wrapping_add(mapping.file_offset);
        }
        if location.lines.is_empty() {
            return vec![unnamed];
        }
        let named = location.lines.iter().rev().enumerate().map(|(depth, line)| {
            let function = wire.function(line);
            Self {
                name: wire.string(function.name).to_owned(),
                raw_name: wire.string(function.system_name).to_owned(),
                file: wire.string(function.filename).to_owned(),
                line: line.line,
                start_line: function.start_line,
                is_inlined: depth > 0,
                ..unnamed.clone()
            }
        });
        named.collect()
    }
}

impl fmt::Display for Frame {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        if !self.name.is_empty() {
            return formatter.write_str(&self.name);
        }
        let module = self.module.rsplit('/').next().unwrap_or_default();
        write!(formatter, "<{module}+{:#x}>", self.offset)
    }
}

/// The hottest stacks, for a failing test to show.
impl fmt::Display for Profile {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let mut times = BTreeMap::<_, (Duration, u64)>::new();
        for sample in &self.samples {
            let [pid, ns_pid, thread] = ["pid", "ns_pid", "thread"].map(|key| sample.label(key));
            let stack = sample.stack.iter().map(Frame::to_string).collect::<Vec<_>>().join(";");
            let row = format!("{pid}/{ns_pid} {thread} {stack} {}", sample.label("state"));
            let (time, bytes) = times.entry(row).or_default();
            (*time, *bytes) = (*time + sample.time + sample.wait, *bytes + sample.growth);
        }
        let mut rows: Vec<_> = times.into_iter().map(|(row, time)| (time, row)).collect();
        rows.sort();
        for ((time, bytes), row) in rows.iter().rev().take(15) {
            let amount = if *bytes == 0 { format!("{time:.1?}") } else { format!("{bytes} B") };
            writeln!(formatter, "{amount:>10} {row}")?;
        }
        write!(formatter, "{:?}", self.comments)
    }
}
