//! The messages of `profile.proto`.

use prost::Message;

#[derive(Message)]
pub struct Profile {
    #[prost(message, repeated, tag = 1)]
    pub sample_types: Vec<ValueType>,
    #[prost(message, repeated, tag = 2)]
    pub samples: Vec<Sample>,
    #[prost(message, repeated, tag = 3)]
    pub mappings: Vec<Mapping>,
    #[prost(message, repeated, tag = 4)]
    pub locations: Vec<Location>,
    #[prost(message, repeated, tag = 5)]
    pub functions: Vec<Function>,
    #[prost(string, repeated, tag = 6)]
    pub strings: Vec<String>,
    #[prost(int64, tag = 9)]
    pub time_nanos: i64,
    #[prost(int64, tag = 10)]
    pub duration_nanos: i64,
    #[prost(message, optional, tag = 11)]
    pub period_type: Option<ValueType>,
    #[prost(int64, tag = 12)]
    pub period: i64,
    #[prost(int64, repeated, tag = 13)]
    pub comments: Vec<i64>,
    #[prost(int64, tag = 14)]
    pub default_sample_type: i64,
    #[prost(message, optional, tag = 1000)]
    pub own: Option<Own>,
}

#[derive(Message)]
pub struct Own {
    #[prost(message, optional, tag = 10)]
    pub vitals: Option<super::vitals::Vitals>,
}

#[derive(Message)]
pub struct ValueType {
    #[prost(int64, tag = 1)]
    pub kind: i64,
    #[prost(int64, tag = 2)]
    pub unit: i64,
}

#[derive(Message)]
pub struct Sample {
    #[prost(uint64, repeated, tag = 1)]
    pub location_ids: Vec<u64>,
    #[prost(int64, repeated, tag = 2)]
    pub values: Vec<i64>,
    #[prost(message, repeated, tag = 3)]
    pub labels: Vec<Label>,
}

#[derive(Clone, Copy, Message)]
pub struct Label {
    #[prost(int64, tag = 1)]
    pub key: i64,
    #[prost(int64, tag = 2)]
    pub text: i64,
    #[prost(int64, tag = 3)]
    pub number: i64,
}

#[derive(Message)]
pub struct Mapping {
    #[prost(uint64, tag = 1)]
    pub id: u64,
    #[prost(uint64, tag = 2)]
    pub memory_start: u64,
    #[prost(uint64, tag = 3)]
    pub memory_limit: u64,
    #[prost(uint64, tag = 4)]
    pub file_offset: u64,
    #[prost(int64, tag = 5)]
    pub filename: i64,
    #[prost(int64, tag = 6)]
    pub build_id: i64,
    #[prost(bool, tag = 7)]
    pub has_functions: bool,
    #[prost(bool, tag = 8)]
    pub has_filenames: bool,
    #[prost(bool, tag = 9)]
    pub has_line_numbers: bool,
    #[prost(bool, tag = 10)]
    pub has_inline_frames: bool,
}

#[derive(Message)]
pub struct Location {
    #[prost(uint64, tag = 1)]
    pub id: u64,
    #[prost(uint64, tag = 2)]
    pub mapping_id: u64,
    #[prost(uint64, tag = 3)]
    pub address: u64,
    #[prost(message, repeated, tag = 4)]
    pub lines: Vec<Line>,
    #[prost(uint64, tag = 1000)]
    pub function_start: u64,
}

#[derive(Message)]
pub struct Line {
    #[prost(uint64, tag = 1)]
    pub function_id: u64,
    #[prost(int64, tag = 2)]
    pub line: i64,
}

#[derive(Message)]
pub struct Function {
    #[prost(uint64, tag = 1)]
    pub id: u64,
    #[prost(int64, tag = 2)]
    pub name: i64,
    #[prost(int64, tag = 3)]
    pub system_name: i64,
    #[prost(int64, tag = 4)]
    pub filename: i64,
    #[prost(int64, tag = 5)]
    pub start_line: i64,
}

/// Each look-up panics on a dangling reference.
impl Profile {
    /// 0 if the profile has no such sample type.
    pub fn value(&self, sample: &Sample, kind: &str) -> u64 {
        let column = self.sample_types.iter().position(|it| self.string(it.kind) == kind);
        column.map_or(0, |column| sample.values[column].try_into().expect("no value is negative"))
    }

    pub fn string(&self, index: i64) -> &str {
        self.strings.get(index as usize).unwrap_or_else(|| panic!("there is no string {index}"))
    }

    pub fn location(&self, id: u64) -> &Location {
        by_id(&self.locations, id, "location")
    }

    pub fn function(&self, line: &Line) -> &Function {
        by_id(&self.functions, line.function_id, "function")
    }

    pub fn mapping(&self, location: &Location) -> Option<&Mapping> {
        (location.mapping_id != 0).then(|| by_id(&self.mappings, location.mapping_id, "mapping"))
    }
}

impl Location {
    pub fn is_in_kernel(&self) -> bool {
        self.address >> 63 == 1
    }
}

fn by_id<'a, T>(table: &'a [T], id: u64, what: &str) -> &'a T {
    table.get((id as usize).wrapping_sub(1)).unwrap_or_else(|| panic!("there is no {what} {id}"))
}
