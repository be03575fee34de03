//! What an address is called, or why it has no name.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Function, Line};

/// The functions at an address, innermost first.
pub type Name = Result<Vec<Line>, Unnamed>;

/// Names in which each function stands once, so that they still share it after the journey.
#[derive(Debug, Serialize, Deserialize)]
pub struct SharedNames {
    functions: Vec<Arc<Function>>,
    names: Vec<Result<Vec<(usize, u32)>, Unnamed>>,
}

impl From<Vec<Name>> for SharedNames {
    fn from(names: Vec<Name>) -> Self {
        let mut functions = indexmap::IndexSet::<_, foldhash::fast::RandomState>::default();
        let mut share = |Line { function, line }| (functions.insert_full(function).0, line);
        let names = names
            .into_iter()
            .map(|name| name.map(|lines| lines.into_iter().map(&mut share).collect()))
            .collect();
        Self { functions: functions.into_iter().collect(), names }
    }
}

impl From<SharedNames> for Vec<Name> {
    fn from(SharedNames { functions, names }: SharedNames) -> Self {
        let line = |(index, line): (usize, u32)| {
            Ok(Line { function: functions.get(index).ok_or(Unnamed::Corrupt)?.clone(), line })
        };
        names.into_iter().map(|name| name?.into_iter().map(line).collect()).collect()
    }
}

/// Why a frame has no name.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    strum::EnumIter,
)]
pub enum Unnamed {
    Unmapped,
    RecordsLost,
    NotFound,
    Unproven,
    NoPermission,
    Changed,
    NotElf,
    Corrupt,
    TooLarge,
    Stalled,
    Overloaded,
    WorkerKilled,
    OverBudget,
    Late,
    Stripped,
    NoSymbol,
    KernelHidden,
    Anonymous,
    NotInJitMap,
    JitRefused,
    JitStale,
    JitCorrupt,
    JitOverLimit,
    Unconfirmed,
}

impl Unnamed {
    /// How profiles and metrics spell the reason, and what the user can do about it.
    pub fn describe(self) -> (&'static str, &'static str) {
        match self {
            Self::Unmapped => ("no_mapping", "the process was gone before its mappings were read"),
            Self::RecordsLost => ("records_lost", "give nsprof more CPU, or narrow the target"),
            Self::NotFound => ("file_not_found", "the file was gone before nsprof could open it"),
            Self::Unproven => (
                "file_unproven",
                "the file that is there now cannot be shown to be the one that was mapped",
            ),
            Self::NoPermission => ("permission_denied", "run `nsprof doctor` for what is missing"),
            Self::Changed => ("file_changed", "replace files by renaming, not by overwriting"),
            Self::NotElf => ("not_elf", "code in a file that is not ELF needs a perf map"),
            Self::Corrupt => ("corrupt_file", "check the file with `readelf -a`"),
            Self::TooLarge => ("over_limit", "the file is past a limit in docs/limits.md"),
            Self::Stalled => ("filesystem_stalled", "its filesystem does not answer"),
            Self::Overloaded => ("out_of_resources", "raise the limit on open files (ulimit -n)"),
            Self::OverBudget => (
                "over_memory_budget",
                "reading it takes more memory than --max-memory leaves; raise that",
            ),
            Self::WorkerKilled => (
                "worker_killed",
                "the worker that read it kept being killed; give nsprof more memory",
            ),
            Self::Late => ("not_read_in_time", "the profile was written before the file was read"),
            Self::Stripped => ("stripped", "install its debug package, or pass --symbols DIR|URL"),
            Self::NoSymbol => ("no_symbol", "no symbol covers this code"),
            Self::KernelHidden => {
                ("kernel_symbols_hidden", "grant CAP_SYSLOG, with kernel.kptr_restrict below 2")
            }
            Self::NotInJitMap => {
                ("not_in_jit_map", "the runtime has not written this code's name, or not yet")
            }
            Self::JitRefused => (
                "jit_map_refused",
                "the map must be a regular file, with one name, of the process's own user",
            ),
            Self::JitStale => (
                "jit_map_stale",
                "the map is another process's with the same PID; give each its own /tmp",
            ),
            Self::JitCorrupt => ("jit_map_corrupt", "the perf map or jitdump is malformed"),
            Self::JitOverLimit => {
                ("jit_map_over_limit", "the perf map or jitdump is past a limit in docs/limits.md")
            }
            Self::Unconfirmed => (
                "code_unconfirmed",
                "the runtime freed this code, or ended, before nsprof could read its name",
            ),
            Self::Anonymous => ("no_jit_map", "have the runtime write a perf map or a jitdump"),
        }
    }

    pub fn code(self) -> &'static str {
        self.describe().0
    }

    /// Whether asking again could bring another answer.
    pub fn may_pass(self) -> bool {
        use Unnamed::*;
        matches!(
            self,
            NotFound
                | Unproven
                | NoPermission
                | Changed
                | Stalled
                | Overloaded
                | WorkerKilled
                | Late
        )
    }
}

impl From<std::io::Error> for Unnamed {
    fn from(error: std::io::Error) -> Self {
        match error.raw_os_error() {
            Some(libc::EACCES | libc::EPERM) => Self::NoPermission,
            Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM) => Self::Overloaded,
            _ => Self::NotFound,
        }
    }
}

impl From<rustix::io::Errno> for Unnamed {
    fn from(error: rustix::io::Errno) -> Self {
        std::io::Error::from(error).into()
    }
}
