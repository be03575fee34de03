//! What a worker can be asked to do.

use std::path::PathBuf;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::wire::Message;
use crate::capture::{self, Located, OpenFiles, Search};
use crate::kernel::ParkedThread;
use crate::model::{
    Address, Attachment, Blocked, Comparison, ElfAddress, Handle, HeldFile, KernelName, Pid, Scan,
    SharedNames, TextQuery, Trace, TraceQuery, Unnamed, UnwindTables,
};
use crate::{binary, runtimes, symbols, unwind};

pub trait Job: Into<AnyJob> + 'static {
    /// For the log, to follow "while".
    const DOING: &str;
    /// Whether its reply has descriptors that are kept.
    const OPENS_FILES: bool = false;
    type Output: Serialize + DeserializeOwned + Send + 'static;

    fn run(self) -> Result<Self::Output, Unnamed>;
}

macro_rules! jobs {
    ($($job:ident),+) => {
        #[derive(Serialize, Deserialize)]
        pub enum AnyJob {
            $($job($job)),+
        }

        impl AnyJob {
            pub(super) fn run(self) -> std::io::Result<Message> {
                match self {
                    $(Self::$job(job) => Message::encode(&job.run())),+
                }
            }
        }

        $(impl From<$job> for AnyJob {
            fn from(job: $job) -> Self {
                Self::$job(job)
            }
        })+
    };
}

jobs!(
    ScanProcess,
    Locate,
    ReadTables,
    TraceFrames,
    NameFile,
    NameKernel,
    ReadRuntime,
    ReadParked,
    ReadLocks,
    CompareText,
    ListSources,
    ListPods,
    NameScript,
    Unpack
);

#[derive(Serialize, Deserialize)]
pub struct ScanProcess(pub Pid);

impl Job for ScanProcess {
    const DOING: &str = "reading a process's mappings";
    type Output = Scan;

    fn run(self) -> Result<Scan, Unnamed> {
        capture::scan(self.0, runtimes::LAUNCHERS).ok_or(Unnamed::Unmapped)
    }
}

#[derive(Serialize, Deserialize)]
pub struct Locate(pub Box<Search>);

impl Job for Locate {
    const DOING: &str = "finding a file";
    const OPENS_FILES: bool = true;
    type Output = Located;

    fn run(self) -> Result<Located, Unnamed> {
        capture::locate(*self.0, runtimes::recognise)
    }
}

#[derive(Serialize, Deserialize)]
pub struct ReadTables(pub Arc<HeldFile>);

impl Job for ReadTables {
    const DOING: &str = "reading unwind tables";
    type Output = UnwindTables;

    fn run(self) -> Result<UnwindTables, Unnamed> {
        let files = OpenFiles::open(&self.0)?;
        let [file, debug, _] = files.parse()?;
        unwind::unwind_tables(&file.ok_or(Unnamed::NotFound)?, debug.as_ref())
    }
}

#[derive(Serialize, Deserialize)]
pub struct TraceFrames(pub Arc<HeldFile>, pub Vec<TraceQuery>);

impl Job for TraceFrames {
    const DOING: &str = "tracing machine code";
    type Output = Vec<Trace>;

    fn run(self) -> Result<Vec<Trace>, Unnamed> {
        let files = OpenFiles::open(&self.0)?;
        let [file, ..] = files.parse()?;
        Ok(unwind::trace_frames(&file.ok_or(Unnamed::NotFound)?, self.1))
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct NameFile {
    pub file: Option<Arc<HeldFile>>,
    /// A debug file from a server, and the build ID that it must have.
    pub download: Option<(PathBuf, String)>,
    /// What [`Unpack`] made of the file.
    pub unpacked: Option<Handle>,
    pub addresses: Vec<ElfAddress>,
    /// Symbol tables alone take far less memory.
    pub without_dwarf: bool,
}

impl Job for NameFile {
    const DOING: &str = "naming a file's code";
    type Output = SharedNames;

    fn run(self) -> Result<SharedNames, Unnamed> {
        let mut files = self.file.as_deref().map(OpenFiles::open).transpose()?.unwrap_or_default();
        if let Some((path, build_id)) = &self.download {
            files.add_download(path, build_id);
        }
        let unpacked =
            self.unpacked.and_then(|unpacked| binary::MappedFile::open(&unpacked.path()).ok());
        let [mut file, mut debug, supplement] = files.parse()?;
        if let Some((elf, unpacked)) = debug.as_mut().or(file.as_mut()).zip(unpacked.as_ref()) {
            elf.use_unpacked(unpacked);
        }
        if self.without_dwarf {
            [&mut file, &mut debug].into_iter().flatten().for_each(binary::Elf::ignore_dwarf);
        }
        let names = symbols::name_addresses(
            file.as_ref(),
            debug.as_ref(),
            supplement.as_ref().filter(|_| !self.without_dwarf),
            &files.split_dwarf,
            &self.addresses,
        );
        let lacks_memory =
            [file, debug, supplement].iter().flatten().any(|it| it.lacks_memory.get());
        if lacks_memory { Err(Unnamed::OverBudget) } else { Ok(names.into()) }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Unpack(pub Arc<HeldFile>);

impl Job for Unpack {
    const DOING: &str = "decompressing debug information";
    type Output = Option<(Handle, usize)>;

    fn run(self) -> Result<Self::Output, Unnamed> {
        let files = OpenFiles::open(&self.0)?;
        let [file, debug, _] = files.parse()?;
        let Some(unpacked) = debug.or(file).as_ref().and_then(symbols::unpack) else {
            return Ok(None);
        };
        Ok(Some((crate::kernel::sys::private_copy(unpacked.as_slice())?, unpacked.len())))
    }
}

#[derive(Serialize, Deserialize)]
pub struct NameKernel {
    pub addresses: Vec<Address>,
    /// For each, what the kernel printed of it, if it can be asked.
    pub printed: Option<Vec<String>>,
    pub program_sizes: Arc<symbols::ProgramSizes>,
    pub kallsyms: symbols::Kallsyms,
}

impl Job for NameKernel {
    const DOING: &str = "naming kernel code";
    type Output = (Vec<KernelName>, symbols::Kallsyms);

    fn run(self) -> Result<Self::Output, Unnamed> {
        let Self { addresses, printed, program_sizes, mut kallsyms } = self;
        let names =
            symbols::name_kernel_addresses(&addresses, printed, &program_sizes, &mut kallsyms);
        Ok((names?, kallsyms))
    }
}

#[derive(Serialize, Deserialize)]
pub struct ReadRuntime(pub Box<runtimes::Query>);

impl Job for ReadRuntime {
    const DOING: &str = "reading what a runtime says of its code";
    type Output = Box<runtimes::Answer>;

    fn run(self) -> Result<Self::Output, Unnamed> {
        self.0.run().map(Box::new)
    }
}

/// Threads of one process, and its attachments as the walkers get them.
#[derive(Serialize, Deserialize)]
pub struct ReadParked(pub Vec<ParkedThread>, pub Vec<u8>);

impl Job for ReadParked {
    const DOING: &str = "reading the stacks of waiting threads";
    type Output = Vec<ParkedThread>;

    fn run(self) -> Result<Self::Output, Unnamed> {
        Ok(capture::read_parked(self.0, &self.1))
    }
}

#[derive(Serialize, Deserialize)]
pub struct ReadLocks {
    /// A process, and one of its threads that is alive.
    pub process: (Pid, Pid),
    pub at_mutexes: Vec<(ParkedThread, Address)>,
    pub runtimes: Vec<Attachment>,
}

impl Job for ReadLocks {
    const DOING: &str = "reading who holds a process's locks";
    type Output = Vec<Blocked>;

    fn run(self) -> Result<Self::Output, Unnamed> {
        let of_runtimes = |memory: &_| {
            self.runtimes.iter().flat_map(|it| runtimes::blocked_threads(it, memory)).collect()
        };
        Ok(capture::read_locks(self.process, &self.at_mutexes, of_runtimes).unwrap_or_default())
    }
}

#[derive(Serialize, Deserialize)]
pub struct CompareText(pub Box<TextQuery>);

impl Job for CompareText {
    const DOING: &str = "comparing code in memory with its file";
    type Output = Comparison;

    fn run(self) -> Result<Comparison, Unnamed> {
        capture::compare_text(&self.0)
    }
}

#[derive(Serialize, Deserialize)]
pub struct ListSources(pub Arc<HeldFile>);

impl Job for ListSources {
    const DOING: &str = "listing a file's sources of names";
    type Output = symbols::Sources;

    fn run(self) -> Result<symbols::Sources, Unnamed> {
        let files = OpenFiles::open(&self.0)?;
        let [file, debug, _] = files.parse()?;
        symbols::sources(&file.ok_or(Unnamed::NotFound)?, debug.as_ref())
    }
}

#[derive(Serialize, Deserialize)]
pub struct ListPods;

impl Job for ListPods {
    const DOING: &str = "listing pods";
    type Output = std::collections::HashMap<String, crate::model::PodName>;

    fn run(self) -> Result<Self::Output, Unnamed> {
        Ok(capture::pod_names())
    }
}

#[derive(Serialize, Deserialize)]
pub struct NameScript(pub Pid, pub String);

impl Job for NameScript {
    const DOING: &str = "finding a script's folder";
    type Output = Option<String>;

    fn run(self) -> Result<Option<String>, Unnamed> {
        Ok(capture::script_name(self.0, &self.1))
    }
}
