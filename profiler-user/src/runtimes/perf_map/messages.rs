//! What passes between the pipeline and the worker that reads a perf map or a jitdump.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::model::{Address, Handle, NsPid, Pid, Time, Unnamed, UnwindTables};

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct JitCode {
    pub name: Box<str>,
    /// From each offset on, the line and an index into `files`. Sorted.
    pub lines: Box<[(u32, u32, u32)]>,
    pub files: Box<[String]>,
    /// The tables' base is the code's first byte.
    pub tables: Option<Box<UnwindTables>>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum JitChange {
    Lines(MapLines, Written),
    Load { range: Range<Address>, time: Time, code: JitCode },
    Move { from: Address, to: Range<Address>, time: Time },
}

/// When some lines of a perf map were written. The file has no times, so these come from when it
/// was looked at and when it was last modified.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Written {
    /// What they replace was still there until this time.
    pub after: Time,
    pub by: Time,
    /// The same as `after` for the last of them, which can be known better.
    pub last_after: Time,
}

/// Successive lines of a perf map. Each is above the last, and none is empty.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct MapLines {
    pub ranges: Vec<Range<Address>>,
    /// All of them, and where each ends.
    pub names: String,
    pub name_ends: Vec<u32>,
}

impl MapLines {
    pub fn push(&mut self, range: Range<Address>, name: &str) {
        self.ranges.push(range);
        self.names.push_str(name);
        self.name_ends.push(self.names.len() as u32);
    }

    pub fn name(&self, line: usize) -> &str {
        let end = |line: Option<usize>| {
            line.and_then(|it| self.name_ends.get(it)).map_or(0, |&end| end as usize)
        };
        self.names.get(end(line.checked_sub(1))..end(Some(line))).unwrap_or_default()
    }
}

/// What a piece of a file held.
#[derive(Debug, Default)]
pub struct Parsed {
    pub changes: Vec<JitChange>,
    /// The rest is half written, and is to be read again.
    pub used: usize,
    pub problem: Option<Unnamed>,
}

/// How far a file that grows has been read.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cursor {
    pub file: Handle,
    pub offset: u64,
    /// Of the bytes at the start and just before `offset`, to notice a file written anew.
    pub checksum: u32,
    /// Where the present round of reading ends, however fast the file grows.
    pub goal: u64,
    /// When that round began, and when what it reads was written.
    pub looked: Time,
    pub written: Written,
}

impl Cursor {
    pub fn at_start(file: Handle) -> Self {
        Self { file, offset: 0, checksum: 0, goal: 0, looked: Time(0), written: Written::default() }
    }
}

/// A process's symbol files. Holding them keeps them, and their mounts, past the container's end.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct JitFiles {
    /// The process's `/tmp`.
    pub folder: Option<Handle>,
    pub ns_pid: Option<NsPid>,
    /// Who may have written its perf map.
    pub owners: Vec<u32>,
    /// How far its time namespace puts its monotonic clock ahead.
    pub clock_offset: i64,
    pub map: Option<Cursor>,
    pub dump: Option<Cursor>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct JitQuery {
    pub pid: Pid,
    pub tid: Pid,
    /// When the program began, and when it ended or may have. Files are its own only in between.
    pub born: Time,
    pub end: JitEnd,
    pub files: JitFiles,
    /// Only get hold of the files: the process has not been sampled in generated code.
    pub hold_only: bool,
    /// Small functions whose frames are to be worked out from the process's memory.
    pub to_trace: Vec<Range<Address>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum JitEnd {
    #[default]
    Running,
    /// The leader has exited, and another thread last did at this time.
    Perhaps(Time),
    At(Time),
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct JitUpdate {
    pub files: JitFiles,
    pub map: Vec<JitChange>,
    pub dump: Vec<JitChange>,
    pub traced: Vec<Option<UnwindTables>>,
    /// Why an address that neither file covers has no name.
    pub problem: Option<Unnamed>,
    /// A file has more to read in this round.
    pub has_more: bool,
}
