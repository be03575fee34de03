//! The messages of pprof's `profile.proto`. Strings are indices into `string_table`.

use prost::Message;

#[derive(Clone, PartialEq, Eq, Hash, Message)]
pub struct Profile {
    #[prost(message, repeated, tag = "1")]
    pub sample_type: Vec<ValueType>,
    #[prost(message, repeated, tag = "2")]
    pub sample: Vec<Sample>,
    #[prost(message, repeated, tag = "3")]
    pub mapping: Vec<Mapping>,
    #[prost(message, repeated, tag = "4")]
    pub location: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    pub function: Vec<Function>,
    #[prost(string, repeated, tag = "6")]
    pub string_table: Vec<String>,
    #[prost(int64, tag = "9")]
    pub time_nanos: i64,
    #[prost(int64, tag = "10")]
    pub duration_nanos: i64,
    #[prost(message, optional, tag = "11")]
    pub period_type: Option<ValueType>,
    #[prost(int64, tag = "12")]
    pub period: i64,
    #[prost(int64, repeated, tag = "13")]
    pub comment: Vec<i64>,
    #[prost(int64, tag = "14")]
    pub default_sample_type: i64,
    /// Our own field, which other readers pass over.
    #[prost(message, optional, tag = "1000")]
    pub own: Option<Own>,
}

#[derive(Clone, PartialEq, Eq, Hash, Message)]
pub struct Own {
    #[prost(message, repeated, tag = "1")]
    pub stays: Vec<Stay>,
    #[prost(message, repeated, tag = "2")]
    pub gaps: Vec<Gap>,
    /// Encoded [`Times`]. A profile that has its samples' times has at least one.
    #[prost(bytes = "bytes", repeated, tag = "3")]
    pub times: Vec<bytes::Bytes>,
    /// Each is an encoded [`Sample`] without values. See [`super::Party`].
    #[prost(bytes = "bytes", repeated, tag = "4")]
    pub parties: Vec<bytes::Bytes>,
    #[prost(message, optional, tag = "10")]
    pub vitals: Option<super::vitals::Coded>,
}

/// Some [`super::Moment`]s, thread by thread and in the order of time. Stores keep them so: a field's
/// meaning never changes.
#[derive(Clone, PartialEq, Eq, Hash, Message)]
pub struct Times {
    /// Milliseconds since 1970.
    #[prost(int64, tag = "1")]
    pub start: i64,
    /// In nanoseconds, what each CPU sample weighs.
    #[prost(uint64, tag = "2")]
    pub period: u64,
    /// Each thread's id, less the one before.
    #[prost(uint32, repeated, tag = "3")]
    pub threads: Vec<u32>,
    /// How many moments each thread has.
    #[prost(uint32, repeated, tag = "4")]
    pub counts: Vec<u32>,
    /// For each moment: twice the milliseconds since its thread's last or else since `start`, plus 1
    /// if it [follows](super::Moment::follows).
    #[prost(uint64, repeated, tag = "5")]
    pub delays: Vec<u64>,
    /// For each moment: 0 if its sample and event are new to its thread, and else which of the
    /// thread's new ones they were, from 1.
    #[prost(uint32, repeated, tag = "6")]
    pub repeats: Vec<u32>,
    /// For each new one, its sample's position less that of the new one before.
    #[prost(sint64, repeated, tag = "7")]
    pub samples: Vec<i64>,
    /// For each new one: 0 for CPU, 1 for a wait and 2 for memory.
    #[prost(uint32, repeated, tag = "8")]
    pub events: Vec<u32>,
    /// For each moment that is not of CPU: twice its milliseconds or KiB. A wait takes up most of the time
    /// since its thread's last moment, so an odd number is twice what it leaves of that time and a
    /// millisecond, plus 1. A sample's value is shared out in these proportions.
    #[prost(uint64, repeated, tag = "9")]
    pub weights: Vec<u64>,
    /// For each wait: 0 if it lasted as long as it weighs. Otherwise its microseconds are the number
    /// without its five lowest bits, doubled as often as those say.
    #[prost(uint64, repeated, tag = "10")]
    pub lengths: Vec<u64>,
}

/// The life of a process that began or ended during the profile, in nanoseconds since 1970.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Message)]
pub struct Stay {
    #[prost(uint32, tag = "1")]
    pub pid: u32,
    /// See [`Self::program`].
    #[prost(fixed32, tag = "2")]
    pub program: u32,
    #[prost(int64, tag = "3")]
    pub start: i64,
    #[prost(int64, tag = "4")]
    pub end: i64,
}

/// A stretch in which nothing was recorded, in nanoseconds since 1970.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Message)]
pub struct Gap {
    #[prost(int64, tag = "1")]
    pub start: i64,
    #[prost(int64, tag = "2")]
    pub end: i64,
}

#[derive(Clone, PartialEq, Eq, Hash, Message)]
pub struct ValueType {
    #[prost(int64, tag = "1")]
    pub kind: i64,
    #[prost(int64, tag = "2")]
    pub unit: i64,
}

#[derive(Clone, PartialEq, Eq, Hash, Message)]
pub struct Sample {
    #[prost(uint64, repeated, tag = "1")]
    pub location_id: Vec<u64>,
    #[prost(int64, repeated, tag = "2")]
    pub value: Vec<i64>,
    #[prost(message, repeated, tag = "3")]
    pub label: Vec<Label>,
    /// Our own fields, which other readers pass over: see [`super::Parties`].
    #[prost(uint32, tag = "1000")]
    pub waker: u32,
    #[prost(uint32, tag = "1001")]
    pub holder: u32,
}

#[derive(Clone, PartialEq, Eq, Hash, Message)]
pub struct Label {
    #[prost(int64, tag = "1")]
    pub key: i64,
    #[prost(int64, tag = "2")]
    pub str: i64,
    #[prost(int64, tag = "3")]
    pub num: i64,
    #[prost(int64, tag = "4")]
    pub num_unit: i64,
}

#[derive(Clone, PartialEq, Eq, Hash, Message)]
pub struct Mapping {
    #[prost(uint64, tag = "1")]
    pub id: u64,
    #[prost(uint64, tag = "2")]
    pub memory_start: u64,
    #[prost(uint64, tag = "3")]
    pub memory_limit: u64,
    #[prost(uint64, tag = "4")]
    pub file_offset: u64,
    #[prost(int64, tag = "5")]
    pub filename: i64,
    #[prost(int64, tag = "6")]
    pub build_id: i64,
    #[prost(bool, tag = "7")]
    pub has_functions: bool,
    #[prost(bool, tag = "8")]
    pub has_filenames: bool,
    #[prost(bool, tag = "9")]
    pub has_line_numbers: bool,
    #[prost(bool, tag = "10")]
    pub has_inline_frames: bool,
}

#[derive(Clone, PartialEq, Eq, Hash, Message)]
pub struct Location {
    #[prost(uint64, tag = "1")]
    pub id: u64,
    #[prost(uint64, tag = "2")]
    pub mapping_id: u64,
    #[prost(uint64, tag = "3")]
    pub address: u64,
    #[prost(message, repeated, tag = "4")]
    pub line: Vec<Line>,
    /// Our own field, which other readers pass over: for a location without a name, the address in its
    /// ELF file at which the function begins, or 0.
    #[prost(uint64, tag = "1000")]
    pub function_start: u64,
}

#[derive(Clone, PartialEq, Eq, Hash, Message)]
pub struct Line {
    #[prost(uint64, tag = "1")]
    pub function_id: u64,
    #[prost(int64, tag = "2")]
    pub line: i64,
}

#[derive(Clone, PartialEq, Eq, Hash, Message)]
pub struct Function {
    #[prost(uint64, tag = "1")]
    pub id: u64,
    #[prost(int64, tag = "2")]
    pub name: i64,
    #[prost(int64, tag = "3")]
    pub system_name: i64,
    #[prost(int64, tag = "4")]
    pub filename: i64,
    #[prost(int64, tag = "5")]
    pub start_line: i64,
}
