//! The contents of the pipeline's requests, and of their replies.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{Address, HeldFile, Name, Pid, ProgramBounds, Region, Time};

/// The file behind a mapping, and the tasks through which it might be reached.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WantedFile {
    pub pid: Pid,
    pub tid: Pid,
    pub parent: Option<Pid>,
    pub region: Region,
    /// A moment at which the mapping existed.
    pub seen: Time,
    /// It was made at that moment, and not at some time before.
    pub is_new: bool,
}

impl WantedFile {
    /// For a mapping that was made at some time before `seen`.
    pub fn older(pid: Pid, tid: Pid, region: &Region, seen: Time) -> Self {
        Self { pid, tid, parent: None, region: region.clone(), seen, is_new: false }
    }
}

/// Asks which parts of a mapping hold the code that a file would have there.
#[derive(Debug, Serialize, Deserialize)]
pub struct TextQuery {
    pub pid: Pid,
    pub tid: Pid,
    pub range: Range<Address>,
    pub file: Arc<HeldFile>,
    /// Any mapping of the file in this process, past or present. It shows where the file was loaded.
    pub original: Region,
    /// The range is that mapping's by the kernel's records, but `mremap` may have replaced it.
    pub is_on_record: bool,
    /// If there are any, only these pages are compared, each in its own process, by PID and thread.
    pub sampled: Vec<(Pid, Pid, Address)>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Comparison {
    /// The parts that are the file's, each as a mapping of it.
    pub same: Vec<Region>,
    /// Some bytes were not the file's. A copy may have been under way.
    pub differs: bool,
    /// Nothing had to be read: the file itself is still mapped there.
    pub is_in_place: bool,
    /// Those of the sampled pages that are no longer the file's.
    pub patched: Vec<(Pid, Address)>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Scan {
    pub layout: ProgramBounds,
    /// A live thread: not the leader, if that has exited.
    pub tid: Pid,
    pub regions: Vec<Region>,
    /// For regions that may be a copy of a file's code, by their start: mappings of such files.
    pub neighbours: Vec<(Address, Region)>,
    pub time: Time,
    /// The path of the executable, spelled as in `regions`.
    pub executable: Bytes,
    pub program: Program,
    pub service: DeclaredService,
}

/// What a command line says that a process runs. What is not known is empty.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Program {
    pub app: String,
    /// For a service that has no other: by its app, or else the name that it was started by.
    pub name: String,
}

/// The names that an environment gives its service. One that it lacks is empty.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DeclaredService {
    /// `OTEL_SERVICE_NAME`.
    pub name: String,
    /// `service.name` in `OTEL_RESOURCE_ATTRIBUTES`.
    pub attribute: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KernelName {
    pub name: Name,
    pub module: KernelModule,
}

/// The kernel's image, a module, or generated code.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct KernelModule {
    pub name: String,
    pub range: Range<Address>,
    pub build_id: String,
}

/// Kubernetes names. What is not known is empty.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PodName {
    pub namespace: String,
    pub pod: String,
    pub container: String,
}
