//! OTLP profiles: a resource for each series, and one dictionary for them all.

use std::hash::{DefaultHasher, Hash, Hasher};

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use prost::Message;

use super::otlp_times::{Observation, observations, size_in_pyroscope};
use super::profile_type::typed_profile;
use super::{Encoded, Protocol, Series, gzip, otlp_messages as otlp};
use crate::export::span::{SPAN_ID, TRACE_ID};
use crate::profile::{Profile, proto};

/// The release of opentelemetry-proto whose layout we send. Profiles are not yet stable in it.
pub const OTLP_VERSION: &str = "1.11.0";
pub const PATH: &str = "/v1development/profiles";
pub const GRPC_PATH: &str =
    "/opentelemetry.proto.collector.profiles.v1development.ProfilesService/Export";
const BUILD_ID: &str = "process.executable.build_id.gnu";
const PID: &str = "process.pid";

/// OpenTelemetry's name for a label, where it has one.
pub fn attribute_name(key: &str) -> &str {
    match key {
        "service_name" => "service.name",
        "node" => "host.name",
        "namespace" => "k8s.namespace.name",
        "pod" => "k8s.pod.name",
        "pod_uid" => "k8s.pod.uid",
        "container" => "k8s.container.name",
        "container_id" => "container.id",
        "pid" => PID,
        "exe" => "process.executable.path",
        "build_id" => BUILD_ID,
        "thread" => "thread.name",
        "role" => "process.title",
        other => other,
    }
}

/// Whether the attribute of this name is sent as a number.
pub fn is_numeric(name: &str) -> bool {
    name == PID
}

pub fn encode(part: &[Series], protocol: Protocol) -> Encoded {
    let mut tables = Tables { repeats_functions: protocol.is_grpc(), ..Tables::default() };
    let mut growth = 0;
    let resources = part.iter().map(|series| {
        let scope =
            otlp::Scope { name: "nsprof".into(), version: env!("CARGO_PKG_VERSION").into() };
        let typed = typed_profile(series, protocol);
        let (observations, profile) = (observations(series, &typed), typed.profile);
        let sizes = profile.sample.iter().map(|sample| size_in_pyroscope(&profile, sample));
        growth += sizes.zip(&observations).map(|(size, it)| size * it.len()).sum::<usize>();
        let profiles = vec![tables.profile(&profile, observations, profile_id(series, &profile))];
        let attributes = series.labels.iter().map(|(name, value)| attribute(name, value)).collect();
        otlp::ResourceProfiles {
            resource: Some(otlp::Resource { attributes }),
            scope_profiles: vec![otlp::ScopeProfiles { scope: Some(scope), profiles }],
        }
    });
    let resource_profiles = resources.collect();
    let message = gzip(&otlp::Request { resource_profiles, dictionary: Some(tables.finish()) });
    Encoded { uncompressed_size: message.uncompressed_size + growth, ..message }
}

/// A repeat has the same id, even after a restart, so that a server can know it for one.
fn profile_id(series: &Series, profile: &Profile) -> Vec<u8> {
    let mut hasher = DefaultHasher::new();
    (series.labels, series.event.info().flag, series.samples.len()).hash(&mut hasher);
    [profile.time_nanos.to_be_bytes(), hasher.finish().to_be_bytes()].concat()
}

pub fn rejection_in(body: &[u8]) -> Option<String> {
    let partial = otlp::Response::decode(body).ok()?.partial_success?;
    let otlp::PartialSuccess { rejected_profiles, error_message } = partial;
    (rejected_profiles > 0).then(|| format!("{rejected_profiles} profiles: {error_message}"))
}

fn attribute(name: &str, text: &str) -> otlp::KeyValue {
    let int_value = text.parse().ok().filter(|_| is_numeric(name));
    let string_value = int_value.is_none().then(|| text.to_owned());
    otlp::KeyValue { key: name.to_owned(), value: Some(otlp::AnyValue { string_value, int_value }) }
}

/// A trace that is not known has the id of zeros.
fn link(from: &Profile, sample: &proto::Sample) -> Option<otlp::Link> {
    let id = |key| {
        let label = sample.label.iter().find(|label| from.string(label.key) == key)?;
        hex::decode(from.string(label.str)).ok()
    };
    let span_id = id(SPAN_ID.key)?;
    Some(otlp::Link { trace_id: id(TRACE_ID.key).unwrap_or(vec![0; TRACE_ID.bytes]), span_id })
}

/// Each entry stands once, and entry 0 is the empty one.
struct Table<T>(IndexSet<T, RandomState>);

impl<T: Default + Hash + Eq> Default for Table<T> {
    fn default() -> Self {
        Self([T::default()].into_iter().collect())
    }
}

impl<T: Hash + Eq> Table<T> {
    fn index(&mut self, entry: impl Into<T>) -> i32 {
        self.0.insert_full(entry.into()).0 as i32
    }

    fn into_vec(self) -> Vec<T> {
        self.0.into_iter().collect()
    }
}

#[derive(Default)]
struct Tables {
    mappings: Table<otlp::Mapping>,
    locations: Table<otlp::Location>,
    functions: Table<otlp::Function>,
    /// Parca, which takes OTLP only by gRPC, reads the function before the one that a line names.
    /// With each function twice, and the second named, it and every other server read the right one.
    repeats_functions: bool,
    /// The spec allows empty ids in entry 0 and prefers ids of zeros, but Parca refuses those.
    links: Table<otlp::Link>,
    strings: Table<String>,
    attributes: Table<otlp::Attribute>,
    stacks: Table<otlp::Stack>,
}

impl Tables {
    /// An OTLP profile has one sample type, so only the first column goes. For the CPU that is the
    /// count, which receivers multiply by the period.
    fn profile(
        &mut self,
        from: &Profile,
        observations: Vec<Vec<Observation>>,
        profile_id: Vec<u8>,
    ) -> otlp::Profile {
        let locations: Vec<_> = from.location.iter().map(|at| self.location(from, at)).collect();
        let samples = from.sample.iter().zip(observations).flat_map(|(sample, observations)| {
            let stack = sample.location_id.iter().map(|id| locations[*id as usize - 1]);
            let stack_index = self.stacks.index(otlp::Stack { location_indices: stack.collect() });
            let link_index = link(from, sample).map_or(0, |link| self.links.index(link));
            observations.into_iter().map(move |Observation { time, value }| otlp::Sample {
                stack_index,
                link_index,
                values: vec![value],
                timestamps_unix_nano: Vec::from_iter(time.map(i64::cast_unsigned)),
            })
        });
        otlp::Profile {
            samples: samples.collect(),
            sample_type: Some(self.value_type(from, &from.sample_type[0])),
            time_unix_nano: from.time_nanos.cast_unsigned(),
            duration_nano: from.duration_nanos.cast_unsigned(),
            period_type: from.period_type.as_ref().map(|it| self.value_type(from, it)),
            period: from.period,
            profile_id,
        }
    }

    fn value_type(&mut self, from: &Profile, of: &proto::ValueType) -> otlp::ValueType {
        let [type_strindex, unit_strindex] =
            [of.kind, of.unit].map(|text| self.strings.index(from.string(text)));
        otlp::ValueType { type_strindex, unit_strindex }
    }

    fn location(&mut self, from: &Profile, location: &proto::Location) -> i32 {
        let mapping_index =
            from.mapping(location.mapping_id).map_or(0, |at| self.mapping(from, at));
        let lines = location.line.iter().map(|line| otlp::Line {
            function_index: from.function(line.function_id).map_or(0, |at| self.function(from, at)),
            line: line.line,
        });
        let lines = lines.collect();
        self.locations.index(otlp::Location { mapping_index, address: location.address, lines })
    }

    fn mapping(&mut self, from: &Profile, mapping: &proto::Mapping) -> i32 {
        let build_id = Some(from.string(mapping.build_id)).filter(|id| !id.is_empty()).map(|id| {
            let key_strindex = self.strings.index(BUILD_ID);
            let value = attribute(BUILD_ID, id).value;
            self.attributes.index(otlp::Attribute { key_strindex, value })
        });
        self.mappings.index(otlp::Mapping {
            memory_start: mapping.memory_start,
            memory_limit: mapping.memory_limit,
            file_offset: mapping.file_offset,
            filename_strindex: self.strings.index(from.string(mapping.filename)),
            attribute_indices: build_id.into_iter().collect(),
        })
    }

    fn function(&mut self, from: &Profile, function: &proto::Function) -> i32 {
        let index = self.functions.index(otlp::Function {
            name_strindex: self.strings.index(from.string(function.name)),
            system_name_strindex: self.strings.index(from.string(function.system_name)),
            filename_strindex: self.strings.index(from.string(function.filename)),
            start_line: function.start_line,
        });
        if self.repeats_functions { 2 * index } else { index }
    }

    fn finish(self) -> otlp::Dictionary {
        let mut function_table = self.functions.into_vec();
        if self.repeats_functions {
            // The empty entry stands once.
            let twice = function_table.into_iter().flat_map(|it| [it.clone(), it]);
            function_table = twice.skip(1).collect();
        }
        otlp::Dictionary {
            mapping_table: self.mappings.into_vec(),
            location_table: self.locations.into_vec(),
            function_table,
            link_table: self.links.into_vec(),
            string_table: self.strings.into_vec(),
            attribute_table: self.attributes.into_vec(),
            stack_table: self.stacks.into_vec(),
        }
    }
}
