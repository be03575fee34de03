//! Loads the BPF object and configures it for this kernel and this target.

use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use anyhow::{Context, Result};
use aya::maps::{HashMap, Map, MapData, RingBuf};
use aya::programs::ProgramFd;
use aya::{Ebpf, EbpfLoader};
use aya_log::EbpfLogger;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::btf::{self, Build};
use super::events::{cpu, memory, wait};
use super::footprint::Footprint;
use super::hooks::{Hook, Link, watch_tracepoint};
use super::losers::Losers;
use super::shared::{CpuCounters, Marks};
use super::vitals::VitalHooks;
use super::{Attachments, Failure, Features, KernelNamer, ParkedThread, Step};
use crate::abi::{self, CgroupKey, Settings, setting};
use crate::model::{Census, EventKind};

#[cfg(target_arch = "x86_64")]
pub static OBJECT: &[u8] = aya::include_bytes_aligned!("../../bpf/x86_64.bpf.o");
#[cfg(target_arch = "aarch64")]
pub static OBJECT: &[u8] = aya::include_bytes_aligned!("../../bpf/aarch64.bpf.o");

/// With this variable, no interpreter's frames are read. The benchmark measures their cost by it.
const NATIVE_ONLY: &str = "NSPROF_NATIVE_ONLY";

/// What to sample, and in which tasks: every visible one, unless some are marked or in cgroups.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    pub events: Vec<EventKind>,
    /// Whether to read the kernel's own counts of the targets, and how they end.
    pub has_vitals: bool,
    /// Processes will be named through [`Marks`].
    pub marked: bool,
    pub cgroups: Vec<Cgroup>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cgroup {
    /// As in `/proc/self/cgroup`: 0 is cgroup v2.
    pub hierarchy: u32,
    /// The inode number of its directory.
    pub id: u64,
}

/// Everything here is gone from the kernel when the process is: nothing is pinned.
pub struct Program {
    /// For the CPUs' clocks.
    pub sample: Option<ProgramFd>,
    pub ring: RingBuf<MapData>,
    pub counters: CpuCounters,
    pub losers: Losers,
    pub marks: Option<Marks>,
    pub attachments: Attachments,
    pub log: Option<EbpfLogger<&'static dyn log::Log>>,
    pub namer: Option<KernelNamer>,
    pub page_hook: Option<Link>,
    switch_hook: Option<Link>,
    _watchers: Vec<Link>,
    vitals: Option<VitalHooks>,
    loaded: Ebpf,
}

impl Program {
    pub fn load(scope: &Scope, period: Duration, footprint: Footprint) -> Result<Self, Failure> {
        let namespace =
            std::fs::metadata("/proc/self/ns/pid").map_err(Step::ReadNamespace.failed())?;
        let features = Features::detect();
        let build = btf::read(&scope.events, features).map_err(Step::ReadBtf.failed())?;
        let has_cpu = scope.events.contains(&EventKind::Cpu);
        let flags = [
            (setting::EVERYTHING, !scope.marked && scope.cgroups.is_empty()),
            (setting::TICKS_AND_WAITS, has_cpu && scope.events.contains(&EventKind::Wait)),
            (setting::STOLEN_TIME, build.offsets.steal.queue_stolen != 0),
            (setting::MARKED_PIDS, scope.marked),
            (setting::TASK_PT_REGS, build.uses_task_pt_regs),
            (setting::READ_USER_FROM_KERNEL, features.read_user_from_kernel()),
            (setting::RUNTIMES, std::env::var_os(NATIVE_ONLY).is_none()),
        ];
        let settings = Settings {
            period_ns: period.as_nanos() as u64,
            ring_bytes: footprint.sample_ring,
            cgroup_hierarchies: scope
                .cgroups
                .iter()
                .fold(0, |bits, cgroup| bits | 1 << (cgroup.hierarchy % 64)),
            pid_ns_inode: namespace.ino() as u32,
            flags: flags.iter().filter(|(_, on)| *on).map(|(bit, _)| bit).sum(),
            page_bytes: rustix::param::page_size() as u64,
            own_pages: memory::own_pages(|name| build.page_flags.get(name).copied()),
            offsets: build.offsets,
        };
        let _unlocked = features.maps_count_as_locked_memory().then(RaisedLockLimit::new);
        let mut ebpf =
            create_maps(&settings, scope, footprint).map_err(Step::CreateMaps.failed())?;
        let (sample, watchers) =
            load_programs(&mut ebpf, scope, &build).map_err(Step::LoadProgram.failed())?;
        for event in scope.events.iter().filter(|_| settings.flags & setting::RUNTIMES != 0) {
            let hooks = match event {
                EventKind::Cpu => vec![Hook("tick")],
                EventKind::Wait => wait::hooks(&build),
                EventKind::Memory => vec![memory::HOOK],
            };
            hooks.into_iter().for_each(|hook| hook.load_walkers(&mut ebpf));
        }
        let vitals = scope.has_vitals.then(|| VitalHooks::load(&mut ebpf, &build)).flatten();
        Self::take_maps(ebpf, sample, watchers, vitals, scope, footprint)
            .map_err(Step::CreateMaps.failed())
    }

    fn take_maps(
        mut ebpf: Ebpf,
        sample: Option<ProgramFd>,
        watchers: Vec<Link>,
        vitals: Option<VitalHooks>,
        scope: &Scope,
        footprint: Footprint,
    ) -> Result<Self> {
        let array = |name| match ebpf.map(name) {
            Some(Map::Array(array)) => Ok(array.fd()),
            _ => Err(anyhow::anyhow!("no array {name}")),
        };
        Ok(Self {
            sample,
            counters: CpuCounters::new(array("COUNTERS")?, footprint.possible_cpus as usize)?,
            losers: Losers::new(array("LOSERS")?, footprint.loser_slots())?,
            marks: if scope.marked { Some(Marks::new(array("MARKS")?)?) } else { None },
            attachments: Attachments::new(array("ATTACHED")?, array("ATTACHMENTS")?)?,
            ring: ebpf.take_map("SAMPLES").context("no ring")?.try_into()?,
            log: debugging().then(|| EbpfLogger::init(&mut ebpf)).transpose()?,
            namer: KernelNamer::load(&mut ebpf).ok(),
            page_hook: None,
            switch_hook: None,
            _watchers: watchers,
            vitals,
            loaded: ebpf,
        })
    }

    /// Attaches the events that are not a CPU's clock.
    pub fn attach(&mut self, events: &[EventKind]) -> Result<()> {
        let ebpf = &mut self.loaded;
        self.switch_hook =
            events.contains(&EventKind::Wait).then(|| wait::start(ebpf)).transpose()?;
        self.page_hook =
            events.contains(&EventKind::Memory).then(|| memory::start(ebpf)).transpose()?;
        Ok(())
    }

    /// Those of the loaded programs. They stay open for as long as this lives.
    pub fn descriptors(&self) -> Vec<RawFd> {
        let loaded = self.loaded.programs().filter_map(|(_, program)| program.fd().ok());
        loaded.map(|program| program.as_fd().as_raw_fd()).collect()
    }

    /// `None` unless waits are followed.
    pub fn parked(&mut self) -> Option<Result<Vec<ParkedThread>>> {
        self.switch_hook.as_ref().map(|_| wait::list_parked(&mut self.loaded))
    }

    pub fn has_vitals(&self) -> bool {
        self.vitals.is_some()
    }

    /// `None` unless vitals are read.
    pub fn census(&mut self) -> Option<Result<Census>> {
        self.vitals.as_ref().map(|_| VitalHooks::census(&mut self.loaded))
    }
}

/// Raises the limit on locked memory as far as we may, and puts it back for a command to inherit.
struct RaisedLockLimit(Rlimit);

impl RaisedLockLimit {
    fn new() -> Self {
        let before = getrlimit(Resource::Memlock);
        let raise = |limit| setrlimit(Resource::Memlock, Rlimit { current: limit, maximum: limit });
        // If it is not enough, creating the maps fails and says so.
        raise(None).or_else(|_| raise(before.maximum)).ok();
        Self(before)
    }
}

impl Drop for RaisedLockLimit {
    fn drop(&mut self) {
        setrlimit(Resource::Memlock, self.0).ok();
    }
}

fn debugging() -> bool {
    log::log_enabled!(log::Level::Debug)
}

/// aya's loader parses the kernel's BTF whether it is needed or not, which would be half of our
/// start-up time and the peak of our memory. `btf(None)` comes too late: `new` has parsed it by
/// then, and aya 0.14 has no other constructor. It does without only if it cannot open the file.
/// aya 0.15 parses it only when it is needed, but wants Rust 1.98.
fn loader_without_btf() -> Result<EbpfLoader<'static>> {
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: Some(0), ..limit })?;
    let loader = EbpfLoader::new();
    setrlimit(Resource::Nofile, limit)?;
    Ok(loader)
}

fn create_maps(settings: &Settings, scope: &Scope, footprint: Footprint) -> Result<Ebpf> {
    let log_level = if debugging() { aya_log::Level::Debug as u8 } else { 0 };
    let mut loader = loader_without_btf()?;
    loader
        .override_global("SETTINGS", bytemuck::bytes_of(settings), true)
        .override_global(aya_log::LEVEL, &log_level, false)
        .map_max_entries("SAMPLES", settings.ring_bytes.try_into()?)
        .map_max_entries("RECORDS", footprint.records())
        .map_max_entries("LOSERS", footprint.loser_slots())
        .map_max_entries("THREADS", footprint.threads)
        .map_max_entries("COUNTERS", footprint.possible_cpus)
        .map_max_entries("STACKS", footprint.records() * abi::STACK_SLOTS as u32)
        .map_max_entries("MARKS", if scope.marked { abi::MARK_WORDS as u32 } else { 1 })
        .map_max_entries("CGROUPS", scope.cgroups.len().max(1).try_into()?);
    let mut ebpf = loader.load(OBJECT)?;

    let mut cgroups: HashMap<_, [u64; 2], u8> =
        ebpf.map_mut("CGROUPS").context("no CGROUPS")?.try_into()?;
    for cgroup in &scope.cgroups {
        let key = CgroupKey { hierarchy: cgroup.hierarchy.into(), id: cgroup.id };
        cgroups.insert(bytemuck::cast::<_, [u64; 2]>(key), 1, 0)?;
    }
    Ok(ebpf)
}

/// Returns the program for the CPUs' clocks, and the hooks that take no sample yet.
fn load_programs(
    ebpf: &mut Ebpf,
    scope: &Scope,
    build: &Build,
) -> Result<(Option<ProgramFd>, Vec<Link>)> {
    let mut sample = None;
    let mut watchers = vec![watch_tracepoint(ebpf, "nsprof_exec", "sched_process_exec")?];
    if scope.marked {
        watchers.push(watch_tracepoint(ebpf, "nsprof_fork", "task_newtask")?);
    }
    if build.offsets.module_name != 0 && std::path::Path::new("/proc/modules").exists() {
        watchers.push(watch_tracepoint(ebpf, "nsprof_module", "module_load")?);
    }
    for event in &scope.events {
        match event {
            EventKind::Cpu => sample = Some(cpu::load(ebpf)?),
            EventKind::Wait => watchers.push(wait::load(ebpf, build)?),
            EventKind::Memory => watchers.extend(memory::load(ebpf, build)?),
        }
    }
    Ok((sample, watchers))
}
