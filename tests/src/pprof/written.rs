//! Profiles that a test makes up, so that their figures are known exactly.

use std::collections::HashMap;
use std::fs;
use std::io::Write;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use flate2::write::GzEncoder;
use prost::Message;

use super::wire;

const PERIOD: i64 = 10_000_000;
/// A mapping for each kind of frame: the prefix that picks it, its name and its address.
const MODULES: [(&str, &str, u64); 4] = [
    ("k:", "[kernel.kallsyms]", 0xffff_ffff_8100_0000),
    ("j:", "[jit]", 0x2000_0000),
    ("?", "/usr/lib/libstripped.so", 0x3000_0000),
    ("", "/app", 0x1000_0000),
];

pub struct Written {
    profile: wire::Profile,
    strings: HashMap<String, i64>,
    locations: HashMap<String, u64>,
}

impl Written {
    /// `start` is since 1970. A sample is 10 ms.
    pub fn new(start: Duration, length: Duration) -> Self {
        let (profile, strings, locations) = Default::default();
        let mut written = Self { profile, strings, locations };
        let [_, samples, count, cpu, nanoseconds] =
            ["", "samples", "count", "cpu", "nanoseconds"].map(|text| written.string(text));
        let time = || wire::ValueType { kind: cpu, unit: nanoseconds };
        for (id, (prefix, name, memory_start)) in (1..).zip(MODULES) {
            let (filename, memory_limit) = (written.string(name), memory_start + 0x1000_0000);
            let has_functions = prefix != "?";
            let mapping = wire::Mapping {
                id,
                memory_start,
                memory_limit,
                filename,
                has_functions,
                ..Default::default()
            };
            written.profile.mappings.push(mapping);
        }
        let profile = &mut written.profile;
        profile.sample_types = vec![wire::ValueType { kind: samples, unit: count }, time()];
        (profile.period_type, profile.period) = (Some(time()), PERIOD);
        (profile.time_nanos, profile.duration_nanos) =
            (start.as_nanos() as i64, length.as_nanos() as i64);
        written
    }

    /// Frames run from the root. `k:` begins a kernel's and `j:` a JIT's, and `?` has no name.
    pub fn add(
        &mut self,
        frames: &[impl AsRef<str>],
        labels: &[(&str, &str)],
        samples: i64,
    ) -> &mut Self {
        let location_ids = frames.iter().rev().map(|frame| self.location(frame.as_ref())).collect();
        let label = |&(key, text): &(&str, &str)| wire::Label {
            key: self.string(key),
            text: self.string(text),
            number: 0,
        };
        let labels = labels.iter().map(label).collect();
        self.profile.samples.push(wire::Sample {
            location_ids,
            values: vec![samples, samples * PERIOD],
            labels,
        });
        self
    }

    /// Makes the last sample one of another event, such as `["wait", "nanoseconds"]`.
    pub fn weighing(&mut self, weight: i64, sample_type: [&str; 2]) -> &mut Self {
        let [kind, unit] = sample_type.map(|text| self.string(text));
        let wire::Profile { sample_types, samples, .. } = &mut self.profile;
        if sample_types.iter().all(|it| it.kind != kind) {
            sample_types.push(wire::ValueType { kind, unit });
        }
        samples.iter_mut().for_each(|sample| sample.values.resize(sample_types.len(), 0));
        let values = sample_types.iter().map(|it| if it.kind == kind { weight } else { 0 });
        samples.last_mut().expect("a sample").values = values.collect();
        self
    }

    pub fn comment(&mut self, text: &str) {
        let text = self.string(text);
        self.profile.comments.push(text);
    }

    pub fn save(&self, path: &Path) {
        fs::write(path, packed(&self.profile)).expect("room for the profile");
    }

    /// As an agent's window of this number.
    pub fn store(&self, folder: &Path, number: u64) -> PathBuf {
        self.store_merged(folder, number..=number)
    }

    pub fn store_merged(&self, folder: &Path, numbers: RangeInclusive<u64>) -> PathBuf {
        let path = stored_path(&self.profile, folder, numbers);
        self.save(&path);
        path
    }

    /// As this many windows, in each of which every function has another name of about 16 KB. The
    /// profile must have no labels. The files are put together from parts that are packed once.
    pub fn store_with_long_names(mut self, folder: &Path, windows: u64) -> Vec<PathBuf> {
        const STRING_TABLE: u8 = 6 << 3 | 2;
        const SUFFIX: usize = 16_000;
        let first_name = self.profile.strings.len() - self.profile.functions.len();
        let start_of = |name: String| {
            let mut start = vec![STRING_TABLE];
            prost::encode_length_delimiter(name.len() + SUFFIX, &mut start).expect("memory");
            gzip(&[start, name.into_bytes()].concat())
        };
        let starts: Vec<_> = self.profile.strings.drain(first_name..).map(start_of).collect();
        let the_rest = packed(&self.profile);
        let store = |number| {
            let suffix = gzip(format!("{number:0SUFFIX$}").as_bytes());
            let file = [&the_rest[..], &starts.join(&suffix[..]), &suffix].concat();
            let path = stored_path(&self.profile, folder, number..=number);
            fs::write(&path, file).expect("room for the profile");
            path
        };
        (1..=windows).map(store).collect()
    }

    fn string(&mut self, text: &str) -> i64 {
        *self.strings.entry(text.to_owned()).or_insert_with(|| {
            self.profile.strings.push(text.to_owned());
            self.profile.strings.len() as i64 - 1
        })
    }

    fn location(&mut self, frame: &str) -> u64 {
        if let Some(&id) = self.locations.get(frame) {
            return id;
        }
        let id = self.locations.len() as u64 + 1;
        let mut location = wire::Location { id, ..Default::default() };
        let module = MODULES
            .iter()
            .position(|(prefix, ..)| frame.starts_with(prefix))
            .expect("the last fits all");
        let (prefix, _, start) = MODULES[module];
        if !["[lost]", "[truncated]"].contains(&frame) {
            (location.mapping_id, location.address) = (module as u64 + 1, start + id);
        }
        if prefix != "?" {
            let (id, name) =
                (self.profile.functions.len() as u64 + 1, self.string(&frame[prefix.len()..]));
            self.profile.functions.push(wire::Function {
                id,
                name,
                system_name: name,
                ..Default::default()
            });
            location.lines.push(wire::Line { function_id: id, line: 0 });
        }
        self.profile.locations.push(location);
        self.locations.insert(frame.to_owned(), id);
        id
    }
}

/// A recorded profile, to be stored again and again as windows of other times.
pub struct Undated(Vec<u8>);

impl Undated {
    pub fn new(gzipped: &[u8]) -> Self {
        Self(packed(&wire::Profile { time_nanos: 0, duration_nanos: 0, ..super::decode(gzipped) }))
    }

    /// The times go in a second gzip member, so that nothing large is packed again.
    pub fn store(&self, start: Duration, length: Duration, folder: &Path, number: u64) -> PathBuf {
        let (time_nanos, duration_nanos) = (start.as_nanos() as i64, length.as_nanos() as i64);
        let times = wire::Profile { time_nanos, duration_nanos, ..Default::default() };
        let path = stored_path(&times, folder, number..=number);
        fs::write(&path, [&self.0[..], &packed(&times)].concat()).expect("room for the profile");
        path
    }
}

pub(super) fn stored_path(
    profile: &wire::Profile,
    folder: &Path,
    numbers: RangeInclusive<u64>,
) -> PathBuf {
    let [start, end] = [0, profile.duration_nanos].map(|after| {
        let time = UNIX_EPOCH + Duration::from_nanos((profile.time_nanos + after) as u64);
        humantime::format_rfc3339_millis(time).to_string().replace(':', "")
    });
    fs::create_dir_all(folder).expect("a folder for the store");
    folder.join(format!("{:012}-{:012}_{start}_{end}.pb.gz", numbers.start(), numbers.end()))
}

fn packed(profile: &wire::Profile) -> Vec<u8> {
    gzip(&profile.encode_to_vec())
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packer = GzEncoder::new(Vec::new(), flate2::Compression::default());
    packer.write_all(bytes).expect("memory");
    packer.finish().expect("memory")
}
