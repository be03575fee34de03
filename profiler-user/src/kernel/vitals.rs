//! Takes the census of the live targets, and decodes its readings and those of exits.

use std::rc::Rc;

use anyhow::{Context, Result};
use aya::Ebpf;
use bytemuck::{Pod, pod_read_unaligned};
use foldhash::{HashMap, HashSet};

use super::btf::Build;
use super::hooks::{Link, watch_tracepoint};
use super::iterators;
use crate::abi::{self, reading};
use crate::model::{
    Census, Ending, Incarnation, NsPid, Pid, ProcessReading, QuotaReading, Reading, ThreadReading,
    Time,
};

const CENSUS: &str = "nsprof_census";
/// With this variable, none are read. The benchmark measures their cost by it.
const NO_VITALS: &str = "NSPROF_NO_VITALS";

pub struct VitalHooks {
    _links: [Link; 2],
}

impl VitalHooks {
    /// A kernel that refuses them is profiled all the same.
    pub fn load(ebpf: &mut Ebpf, build: &Build) -> Option<Self> {
        let mut load = || {
            iterators::load(ebpf, CENSUS, build)?;
            let exits = watch_tracepoint(ebpf, "nsprof_exit", "sched_process_exit")?;
            let quotas = watch_tracepoint(ebpf, "nsprof_quotas", "sched_process_exec")?;
            anyhow::Ok(Self { _links: [exits, quotas] })
        };
        let warn = |error: &anyhow::Error| {
            log::debug!("{error:#}");
            log::warn!("this kernel refuses the programs that read services' vitals; -v says why");
        };
        std::env::var_os(NO_VITALS).is_none().then(|| load().inspect_err(warn).ok())?
    }

    pub fn census(ebpf: &mut Ebpf) -> Result<Census> {
        decode_census(&iterators::run(ebpf, CENSUS)?).context("it is cut short")
    }
}

fn decode_census(mut bytes: &[u8]) -> Option<Census> {
    let (mut census, mut listed) = (Census::default(), HashSet::default());
    let mut sets = HashMap::<u64, Placement>::default();
    while !bytes.is_empty() {
        if kind(bytes)? == reading::THREAD {
            census.threads.push(thread(take(&mut bytes)?));
            continue;
        }
        let raw: abi::ProcessReading = take(&mut bytes)?;
        if raw.cgroup_bytes > 0 {
            sets.insert(raw.header.cgroup_set, placement(&raw, &mut bytes)?);
        }
        census.threads.push(thread(raw.thread));
        if listed.insert(raw.header.pid) {
            let placement = sets.get(&raw.header.cgroup_set).cloned().unwrap_or_default();
            census.processes.push(process(&raw, placement));
        }
    }
    Some(census)
}

/// `None` for any other record of the ring.
pub fn decode(mut bytes: &[u8]) -> Option<Reading> {
    Some(match kind(bytes)? {
        reading::THREAD => Reading::ThreadEnded(thread(take(&mut bytes)?)),
        reading::QUOTA => Reading::Quota(quota(&take(&mut bytes)?)),
        reading::PROCESS => {
            let raw: abi::ProcessReading = take(&mut bytes)?;
            let [signal, status, ..] = raw.exit_code.to_le_bytes();
            let ending =
                Ending { status, signal: signal & 0x7f, is_for_memory: raw.is_oom_victim != 0 };
            let process = process(&raw, placement(&raw, &mut bytes)?);
            let process = ProcessReading { ending: Some(ending), ..process };
            Reading::ProcessEnded(thread(raw.thread), process)
        }
        _ => return None,
    })
}

fn kind(mut bytes: &[u8]) -> Option<u64> {
    take(&mut bytes)
}

fn take<T: Pod>(bytes: &mut &[u8]) -> Option<T> {
    Some(pod_read_unaligned(bytes.split_off(..size_of::<T>())?))
}

fn thread(
    abi::ThreadReading { pid, task, start_time, run_delay, .. }: abi::ThreadReading,
) -> ThreadReading {
    ThreadReading { pid: Pid(pid as u32), task, started: Time(start_time), waited: run_delay }
}

fn quota(
    &abi::QuotaReading { serial, period, quota, throttled, .. }: &abi::QuotaReading,
) -> QuotaReading {
    let millicores = quota.saturating_mul(1000).checked_div(period).unwrap_or(0);
    QuotaReading { cgroup: serial, millicores, throttled }
}

/// A process's cgroups, and their quotas.
type Placement = (Rc<[u8]>, Rc<[QuotaReading]>);

fn placement(raw: &abi::ProcessReading, rest: &mut &[u8]) -> Option<Placement> {
    let quotas = raw.quotas.iter().take(raw.quota_count as usize).map(quota);
    Some((rest.split_off(..raw.cgroup_bytes as usize)?.into(), quotas.collect()))
}

fn process(raw: &abi::ProcessReading, (cgroups, quotas): Placement) -> ProcessReading {
    let header = &raw.header;
    ProcessReading {
        time: Time(header.time),
        pid: Pid(header.pid),
        ns_pid: NsPid(header.ns_pid),
        incarnation: Incarnation { started: Time(header.start_time), execs: header.exec_id },
        comm: header.comm,
        cgroup_set: header.cgroup_set,
        cgroups,
        quotas,
        resident: raw.resident_pages.saturating_mul(rustix::param::page_size() as u64),
        ending: None,
    }
}
