//! Serves the pipeline's requests: on the spot where that cannot wait, else through a worker.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::sync::mpsc::UnboundedSender;
use tokio::task::spawn_local;

use super::debuginfod::{Debuginfod, Servers};
use super::unpacked::{State, Unpacked};
use crate::capture::{self, Finder, Found};
use crate::kernel::{self, KernelNamer, ParkedThread};
use crate::model::{
    Address, Budget, FileIdentity, FileInfo, Handle, HeldFile, Name, Pid, Unnamed, limits,
};
use crate::process::{Reply, Request};
use crate::symbols::{Kallsyms, ProgramSizes, program_sizes};
use crate::workers::Pool;
use crate::workers::jobs::{
    CompareText, ListPods, Locate, NameFile, NameKernel, NameScript, ReadLocks, ReadParked,
    ReadRuntime, ReadTables, ScanProcess, TraceFrames, Unpack,
};

/// How long the survey waits for one process before it goes on to the next.
const SURVEY_STEP: Duration = Duration::from_millis(100);
/// The kernel names this many in about a millisecond, and then the rings get their turn.
const SYMBOLS_AT_ONCE: usize = 256;

/// Where debug files are looked for, besides the usual places.
#[derive(Clone, Debug, Default)]
pub struct SymbolSources {
    pub folders: Vec<PathBuf>,
    pub servers: Option<Servers>,
}

pub struct Services {
    debuginfod: Option<Debuginfod>,
    pub pool: Rc<Pool>,
    finder: RefCell<Finder>,
    program_sizes: Arc<ProgramSizes>,
    kallsyms: RefCell<Kallsyms>,
    kernel_namer: Option<KernelNamer>,
    unpacked: RefCell<Unpacked>,
    /// Files whose DWARF does not fit in the budget, and how many of them have yet to be counted.
    without_dwarf: RefCell<HashSet<FileIdentity>>,
    pub newly_without_dwarf: Cell<u64>,
    replies: UnboundedSender<Reply>,
}

/// The filesystems that reading a file could wait on. Each has two queues, so that one large file
/// does not hold up all the others.
fn filesystems(file: &FileInfo) -> impl std::hash::Hash + use<> {
    let identity = &file.identity;
    let size = identity.stamp.size + identity.debug.map_or(0, |stamp| stamp.size);
    let debug = (identity.debug.map(|stamp| stamp.device), identity.split_dwarf_root);
    (identity.stamp.device, debug, size > 16 << 20)
}

impl Services {
    pub fn new(
        symbols: SymbolSources,
        most_handles: usize,
        budget: Budget,
        kernel_namer: Option<KernelNamer>,
        replies: UnboundedSender<Reply>,
    ) -> Result<Rc<Self>> {
        let pool = Rc::new(Pool::within(budget));
        pool.warm_up().context("cannot start a worker process")?;
        // Files that are pinned leave room for those that workers find.
        let mut finder = Finder::new(symbols.folders, most_handles / 2);
        finder.most_copied = budget.copies;
        Ok(Rc::new(Self {
            debuginfod: symbols.servers.map(Debuginfod::start).transpose()?,
            pool,
            finder: RefCell::new(finder),
            program_sizes: Arc::new(program_sizes()),
            kernel_namer,
            kallsyms: RefCell::new(Kallsyms::at_start()),
            unpacked: RefCell::new(Unpacked::within(budget.unpacked, most_handles / 8)),
            without_dwarf: RefCell::default(),
            newly_without_dwarf: Cell::new(0),
            replies,
        }))
    }

    pub fn is_downloading(&self) -> bool {
        self.debuginfod.as_ref().is_some_and(Debuginfod::is_downloading)
    }

    /// Asks the servers for a sampled file's debug information. Nothing waits for the answer.
    fn download(self: &Rc<Self>, file: &FileInfo) {
        let (services, build_id) = (self.clone(), file.identity.build_id.clone());
        if !file.has_dwarf
            && self.debuginfod.as_ref().is_some_and(|servers| servers.claim(&build_id))
        {
            spawn_local(async move {
                if services.debuginfod.as_ref()?.download(&build_id).await {
                    services.replies.send(Reply::DebugFileArrived(build_id)).ok();
                }
                Some(())
            });
        }
    }

    fn later(
        self: &Rc<Self>,
        work: impl AsyncFnOnce(&Rc<Self>) -> Reply + 'static,
    ) -> tokio::task::JoinHandle<()> {
        let services = self.clone();
        spawn_local(async move {
            let reply = work(&services).await;
            // Nobody listens once the session is over.
            services.replies.send(reply).ok();
        })
    }

    pub fn serve(self: &Rc<Self>, request: Request) -> Option<Reply> {
        match request {
            Request::Probe(pid) => {
                // Through the queue, so that the process's last samples are drained first.
                let asked = kernel::now();
                if capture::has_ended(pid) {
                    self.replies.send(Reply::Gone(pid, asked)).ok();
                }
                return None;
            }
            // Only for a session that is sampling, which sees to it itself.
            Request::Attach(..) | Request::Detach(..) => return None,
            Request::Resident(pid) => {
                return Some(Reply::Resident(pid, capture::resident_bytes(pid)));
            }
            Request::Scan(pid) => self.scan(pid),
            Request::Locate(ticket, wanted) => match self.finder.borrow_mut().find(wanted) {
                Found::Held(file) => return Some(Reply::Located(ticket, Ok(file))),
                Found::Search(search) => self.later(async move |services| {
                    let (region, finder) = (search.wanted.region.clone(), &services.finder);
                    // A search that was ahead in the queue may have been for the same file.
                    let known = |job: &Locate| finder.borrow().recognise(&job.0);
                    let result =
                        services.pool.run_unless(search.filesystems(), Locate(search), known).await;
                    let result = result
                        .map_or_else(Ok, |located| finder.borrow_mut().adopt(&region, located));
                    if let Err(reason) = &result {
                        log::debug!("cannot use {:?}: {}", region.path, reason.code());
                    }
                    Reply::Located(ticket, result)
                }),
            },
            Request::ReadTables(ticket, file) => {
                self.download(&file.info);
                self.later(async move |services| {
                    Reply::Tables(
                        ticket,
                        services.pool.run(filesystems(&file.info), ReadTables(file)).await,
                    )
                })
            }
            Request::Trace(ticket, file, queries) => self.later(async move |services| {
                let queue = filesystems(&file.info);
                Reply::Traced(ticket, services.pool.run(queue, TraceFrames(file, queries)).await)
            }),
            Request::Name(ticket, info, file, addresses) => self.later(async move |services| {
                let build_id = &info.identity.build_id;
                let download = services
                    .debuginfod
                    .as_ref()
                    .filter(|_| !info.has_dwarf)
                    .and_then(|servers| servers.path(build_id));
                if download.is_none() {
                    services.download(&info);
                }
                let unpacked = services.unpacked(file.as_ref()).await;
                let job = NameFile {
                    unpacked,
                    file,
                    download: download.map(|path| (path, build_id.clone())),
                    addresses,
                    without_dwarf: services.without_dwarf.borrow().contains(&info.identity),
                };
                Reply::Named(ticket, services.name(&info, job).await)
            }),
            Request::ReadRuntime(ticket, pid, query) => self.later(async move |services| {
                Reply::RuntimeRead(ticket, services.pool.run(pid, ReadRuntime(query)).await)
            }),
            Request::CompareText(ticket, query) => self.later(async move |services| {
                let queue = filesystems(&query.file.info);
                Reply::TextCompared(ticket, services.pool.run(queue, CompareText(query)).await)
            }),
            Request::ListPods => self.later(async |services| {
                Reply::Pods(services.pool.run((), ListPods).await.unwrap_or_default())
            }),
            Request::NameScript(ticket, pid, script) => self.later(async move |services| {
                let name = services.pool.run(pid, NameScript(pid, script)).await;
                Reply::ScriptNamed(ticket, name.ok().flatten())
            }),
            Request::NameKernel(addresses) => self.later(async move |services| {
                let job = NameKernel {
                    printed: services.print_kernel_symbols(&addresses).await,
                    addresses: addresses.clone(),
                    program_sizes: services.program_sizes.clone(),
                    kallsyms: services.kallsyms.borrow().clone(),
                };
                // A queue of its own: there is no filesystem to keep away from after a stall.
                let names = services.pool.run(kernel::now(), job).await.map(|(names, kallsyms)| {
                    services.kallsyms.replace(kallsyms);
                    names
                });
                Reply::KernelNamed(addresses, names)
            }),
        };
        None
    }

    async fn print_kernel_symbols(&self, addresses: &[Address]) -> Option<Vec<String>> {
        let (namer, mut printed) = (self.kernel_namer.as_ref()?, Vec::new());
        for some in addresses.chunks(SYMBOLS_AT_ONCE) {
            for &address in some {
                printed.push(namer.symbol_at(address)?);
            }
            tokio::task::yield_now().await;
        }
        Some(printed)
    }

    /// If the process cannot be read, its threads still count, with what the kernel said of them.
    pub fn read_parked(
        self: &Rc<Self>,
        pid: Pid,
        threads: Vec<ParkedThread>,
        attachments: Vec<u8>,
    ) {
        self.later(async move |services| {
            let read = services.pool.run(pid, ReadParked(threads.clone(), attachments)).await;
            Reply::Parked(pid, read.unwrap_or(threads))
        });
    }

    pub fn read_locks(self: &Rc<Self>, job: ReadLocks) {
        let (pid, _) = job.process;
        self.later(async move |services| {
            Reply::Locks(services.pool.run(pid, job).await.unwrap_or_default())
        });
    }

    async fn name(&self, file: &FileInfo, job: NameFile) -> Result<Vec<Name>, Unnamed> {
        let mut names = self.pool.run(filesystems(file), job.clone()).await;
        if matches!(names, Err(Unnamed::OverBudget)) && !job.without_dwarf {
            if self.without_dwarf.borrow().len() >= limits::CACHED_FILES {
                self.without_dwarf.take();
            }
            self.without_dwarf.borrow_mut().insert(file.identity.clone());
            self.newly_without_dwarf.update(|count| count + 1);
            names = self.pool.run(filesystems(file), NameFile { without_dwarf: true, ..job }).await;
        }
        names.map(Vec::from)
    }

    async fn unpacked(&self, file: Option<&Arc<HeldFile>>) -> Option<Handle> {
        let file = file.filter(|file| file.info.has_dwarf)?;
        let known = self.unpacked.borrow_mut().take(&file.info.identity);
        let state = match known {
            None => State::NamedOnce,
            Some(State::NamedOnce) => State::Unpacked(
                self.pool.run(filesystems(&file.info), Unpack(file.clone())).await.ok().flatten(),
            ),
            Some(unpacked) => unpacked,
        };
        let handle = if let State::Unpacked(Some((handle, _))) = &state {
            Some(handle.clone())
        } else {
            None
        };
        self.unpacked.borrow_mut().put(file.info.identity.clone(), state);
        handle
    }

    fn scan(self: &Rc<Self>, pid: Pid) -> tokio::task::JoinHandle<()> {
        self.later(async move |services| {
            Reply::Scanned(pid, services.pool.run(pid, ScanProcess(pid)).await.ok())
        })
    }

    /// Scans the processes that are older than the profiler, so that their files are held before
    /// they can exit. One at a time, to leave the workers free for what is urgent.
    pub fn survey(self: &Rc<Self>, pids: Vec<Pid>) {
        self.later(async move |services| {
            let mut slow = Vec::new();
            for pid in pids {
                let mut scan = services.scan(pid);
                if tokio::time::timeout(SURVEY_STEP, &mut scan).await.is_err() {
                    slow.push(scan);
                }
            }
            // Samples wait for a scan only for as long as the survey lasts.
            for scan in slow {
                scan.await.ok();
            }
            Reply::Surveyed
        });
    }
}
