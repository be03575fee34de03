//! All reading of `/proc` and of processes' files. Whatever can wait on a filesystem or on a
//! process is meant for a worker; [`Finder`] and [`has_ended`] never wait.

mod cgroups;
mod debug_files;
mod describe;
mod finder;
mod launch;
mod locate;
mod locks;
mod maps;
mod memory;
mod memory_limit;
mod moved_text;
mod overlay;
mod parked;
mod paths;
mod pods;
mod processes;
mod proof;
mod reading;
mod scan;
mod split_dwarf;

pub use cgroups::{TargetCgroup, own_cgroups};
pub use debug_files::{debug_file_of, supplement_of};
pub use finder::{Finder, Found};
pub use launch::script_name;
pub use locate::{Located, Search, Way, locate};
pub use locks::read_locks;
pub use memory::{CachedMemory, ProcessMemory, ReadMemory};
pub use memory_limit::{cgroup_memory_limit, usable_memory};
pub use moved_text::compare_text;
pub use parked::read_parked;
pub use paths::{Candidate, Root};
pub use pods::pod_names;
pub use processes::{
    children_by_parent, exit_watch, has_ended, has_thread, process_of, resident_bytes,
    status_numbers, visible_processes,
};
pub use proof::prepare_proofs;
pub use reading::OpenFiles;
pub use scan::{scan, start_time};
pub use split_dwarf::SplitDwarf;
