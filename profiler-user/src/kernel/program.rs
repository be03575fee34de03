//! Loads the BPF object and configures it for this kernel and this target.

use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use anyhow::{Context, Result};
use aya::maps::{HashMap, Map, MapData, ProgramArray, RingBuf};
use aya::programs::{PerfEvent, ProgramFd, RawTracePoint};
use aya::{Ebpf, EbpfLoader};
use aya_log::EbpfLogger;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::abi::{self, CgroupKey, Settings, setting};
use super::footprint::Footprint;
use super::shared::{CpuCounters, Marks};
use super::{Attachments, Failure, Features, Step, btf};

#[cfg(target_arch = "x86_64")]
static OBJECT: &[u8] = aya::include_bytes_aligned!("../../bpf/x86_64.bpf.o");
#[cfg(target_arch = "aarch64")]
static OBJECT: &[u8] = aya::include_bytes_aligned!("../../bpf/aarch64.bpf.o");

/// With this variable, no interpreter's frames are read. The benchmark measures their cost by it.
const NATIVE_ONLY: &str = "NSPROF_NATIVE_ONLY";

/// Which tasks to sample: every visible one when there is nothing here.
#[derive(Clone, Debug, Default)]
pub struct Scope {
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
    pub sample: ProgramFd,
    pub ring: RingBuf<MapData>,
    pub counters: CpuCounters,
    pub marks: Option<Marks>,
    pub attachments: Attachments,
    pub log: Option<EbpfLogger<&'static dyn log::Log>>,
    _loaded: Ebpf,
}

impl Program {
    pub fn load(scope: &Scope, period: Duration, footprint: Footprint) -> Result<Self, Failure> {
        let namespace =
            std::fs::metadata("/proc/self/ns/pid").map_err(Step::ReadNamespace.failed())?;
        let features = Features::detect();
        let build = btf::read().map_err(Step::ReadBtf.failed())?;
        let flags = [
            (setting::EVERYTHING, !scope.marked && scope.cgroups.is_empty()),
            (setting::MARKED_PIDS, scope.marked),
            (setting::TASK_PT_REGS, features.task_pt_regs(build.has_task_pt_regs)),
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
            offsets: build.offsets,
        };
        let _unlocked = features.maps_count_as_locked_memory().then(RaisedLockLimit::new);
        let mut ebpf =
            create_maps(&settings, scope, footprint).map_err(Step::CreateMaps.failed())?;
        let sample = load_programs(&mut ebpf, scope).map_err(Step::LoadProgram.failed())?;
        if settings.flags & setting::RUNTIMES != 0
            && let Err(error) = load_runtimes(&mut ebpf)
        {
            log::debug!("{error:#}");
            log::warn!(
                "this kernel refuses the programs that read interpreters' frames; -v says why"
            );
        }
        Self::take_maps(ebpf, sample, scope, footprint.possible_cpus)
            .map_err(Step::CreateMaps.failed())
    }

    fn take_maps(mut ebpf: Ebpf, sample: ProgramFd, scope: &Scope, cpus: u32) -> Result<Self> {
        let array = |name| match ebpf.map(name) {
            Some(Map::Array(array)) => Ok(array.fd()),
            _ => Err(anyhow::anyhow!("no array {name}")),
        };
        Ok(Self {
            sample,
            counters: CpuCounters::new(array("COUNTERS")?, cpus as usize)?,
            marks: if scope.marked { Some(Marks::new(array("MARKS")?)?) } else { None },
            attachments: Attachments::new(array("ATTACHED")?, array("ATTACHMENTS")?)?,
            ring: ebpf.take_map("SAMPLES").context("no ring")?.try_into()?,
            log: debugging().then(|| EbpfLogger::init(&mut ebpf)).transpose()?,
            _loaded: ebpf,
        })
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
        .map_max_entries("RECORDS", footprint.workspaces)
        .map_max_entries("COUNTERS", footprint.possible_cpus)
        .map_max_entries("STACKS", footprint.workspaces * abi::STACK_SLOTS as u32)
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

fn load_programs(ebpf: &mut Ebpf, scope: &Scope) -> Result<ProgramFd> {
    if scope.marked {
        // A raw tracepoint needs neither tracefs nor kprobes.
        let fork: &mut RawTracePoint =
            ebpf.program_mut("nsprof_fork").context("no program")?.try_into()?;
        fork.load()?;
        fork.attach("task_newtask")?;
    }
    let sample: &mut PerfEvent =
        ebpf.program_mut("nsprof_sample").context("no program")?.try_into()?;
    sample.load()?;
    Ok(sample.fd()?.try_clone()?)
}

/// Now, because the capability to load a program is given up after start-up.
fn load_runtimes(ebpf: &mut Ebpf) -> Result<()> {
    for (number, name) in (0..).zip(abi::RUNTIME_PROGRAMS) {
        let program: &mut PerfEvent = ebpf.program_mut(name).context("no program")?.try_into()?;
        program.load()?;
        let program = program.fd()?.try_clone()?;
        let mut table: ProgramArray<_> =
            ebpf.map_mut("RUNTIMES").context("no RUNTIMES")?.try_into()?;
        table.set(number, &program, 0)?;
    }
    Ok(())
}
