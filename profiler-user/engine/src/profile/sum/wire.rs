//! A sum as protobuf. Stores keep their history so: a field's meaning never changes.

use bytes::Bytes;
use prost::Message;

use crate::profile::{proto, vitals};

#[derive(Message)]
pub struct Part {
    /// A pprof profile with the locations, and an empty sample for each set of labels.
    #[prost(bytes = "bytes", tag = "1")]
    pub tables: Bytes,
    /// For each distinct sample, or row: the position of its labels' sample in the tables.
    #[prost(uint32, repeated, tag = "2")]
    pub labels: Vec<u32>,
    /// Each row's waker and then its holder, among the tables' parties. It is empty if no row has either.
    #[prost(uint32, repeated, tag = "3")]
    pub parties: Vec<u32>,
    /// For each row, how many inner locations of the one before it drops, and how many it adds.
    #[prost(uint32, repeated, tag = "4")]
    pub changes: Vec<u32>,
    /// Those that are added, by position, outermost first.
    #[prost(uint32, repeated, tag = "5")]
    pub locations: Vec<u32>,
    #[prost(message, repeated, tag = "6")]
    pub slices: Vec<Slice>,
    /// The sets of labels that its slices' vitals refer to.
    #[prost(bytes = "vec", repeated, tag = "15")]
    pub service_labels: Vec<Vec<u8>>,
}

#[derive(Message)]
pub struct Slice {
    #[prost(uint32, tag = "1")]
    pub profiles: u32,
    #[prost(message, required, tag = "2")]
    pub time: Covered,
    #[prost(uint32, tag = "3")]
    pub grade: u32,
    /// The rows that have values, each as its distance from the one before.
    #[prost(uint32, repeated, tag = "4")]
    pub steps: Vec<u32>,
    /// Column by column, one for each step. CPU time is less what its samples' periods come to.
    #[prost(sint64, repeated, tag = "5")]
    pub values: Vec<i64>,
    /// As [`proto::Own::times`]. Their samples are positions in `steps`.
    #[prost(bytes = "bytes", repeated, tag = "6")]
    pub times: Vec<Bytes>,
    /// These two are as a pprof file has them.
    #[prost(string, repeated, tag = "7")]
    pub comments: Vec<String>,
    #[prost(message, optional, tag = "8")]
    pub own: Option<proto::Own>,
    /// How many whole runs it is of, and their CPU time, if it is of runs.
    #[prost(uint64, repeated, tag = "9")]
    pub runs: Vec<u64>,
    /// For each column, all that filters took out, and the lost part of that.
    #[prost(sint64, repeated, tag = "10")]
    pub left_out: Vec<i64>,
    #[prost(message, optional, tag = "11")]
    pub lives: Option<Lives>,
    #[prost(message, optional, tag = "15")]
    pub vitals: Option<vitals::Coded>,
}

/// Nanoseconds since 1970.
#[derive(PartialEq, Message)]
pub struct Covered {
    /// Starts and ends in turn, each as its distance from the one before.
    #[prost(sint64, repeated, tag = "1")]
    pub spans: Vec<i64>,
    #[prost(int64, tag = "2")]
    pub undated: i64,
    /// The first and the last of the profiles that have no length, if there are any.
    #[prost(int64, repeated, tag = "3")]
    pub instants: Vec<i64>,
}

/// Each list has an entry for each life.
#[derive(Message)]
pub struct Lives {
    #[prost(uint32, repeated, tag = "1")]
    pub sources: Vec<u32>,
    #[prost(uint32, repeated, tag = "2")]
    pub labels: Vec<u32>,
    /// Nanoseconds after the slice's start.
    #[prost(sint64, repeated, tag = "3")]
    pub starts: Vec<i64>,
    /// Nanoseconds before its end.
    #[prost(sint64, repeated, tag = "4")]
    pub ends: Vec<i64>,
    #[prost(sint64, repeated, tag = "5")]
    pub costs: Vec<i64>,
    #[prost(bool, repeated, tag = "6")]
    pub are_brief: Vec<bool>,
    /// By source.
    #[prost(btree_map = "uint32, message", tag = "7")]
    pub watched: std::collections::BTreeMap<u32, Covered>,
}
