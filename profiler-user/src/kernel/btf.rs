//! Finds the members of the kernel's structs. Rust has no CO-RE, so the programs get their
//! offsets as read-only globals.

use std::collections::HashMap;
use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use btf_rs::{Backend, Btf, Enum, EnumMember, Member, Struct, Type};
use bytemuck::Zeroable;

use super::iterators::TASK_ITERATOR;
use super::{Features, sys};
use crate::abi::{Offsets, StealOffsets, VitalOffsets, WaitOffsets};
use crate::model::EventKind;

const PATH: &str = "/sys/kernel/btf/vmlinux";
/// `THREAD_SIZE`, on kernels without KASAN. It is never less than a page.
const KERNEL_STACK_BYTES: usize = 16 << 10;

/// What the programs need to know of the running kernel's build.
pub struct Build {
    pub offsets: Offsets,
    pub uses_task_pt_regs: bool,
    /// The id of [`TASK_ITERATOR`].
    pub task_iterator: Option<u32>,
    /// Looked up only for the event that needs it, as are the flags.
    pub has_sched_exit: bool,
    pub has_collapse: bool,
    /// The numbers of the page allocator's flags, by name.
    pub page_flags: HashMap<String, u32>,
}

/// Each name that is looked up takes a pass over every type.
pub fn read(events: &[EventKind], features: Features) -> Result<Build> {
    // The mapped backend is many times quicker, but sysfs cannot be mapped before Linux 6.16.
    let mapped = |path: &Path| Btf::from_file_with_backend(path, Backend::Mmap);
    let from_copy =
        || anyhow::Ok(mapped(&sys::private_copy(File::open(PATH).context(PATH)?)?.path())?);
    let btf = Types(mapped(Path::new(PATH)).or_else(|_| from_copy())?);
    let has = |name| btf.0.resolve_ids_by_name(name).is_ok_and(|ids| !ids.is_empty());
    let with_page_flags = events.contains(&EventKind::Memory);
    let uses_task_pt_regs = features.task_pt_regs(|| has("bpf_task_pt_regs"));
    Ok(Build {
        offsets: offsets(&btf, uses_task_pt_regs, events.contains(&EventKind::Wait))?,
        uses_task_pt_regs,
        task_iterator: btf.function(TASK_ITERATOR),
        has_sched_exit: events.contains(&EventKind::Wait) && has("btf_trace_sched_exit_tp"),
        has_collapse: with_page_flags && has("btf_trace_mm_collapse_huge_page"),
        page_flags: with_page_flags.then(|| btf.page_flags()).flatten().unwrap_or_default(),
    })
}

fn offsets(btf: &Types, uses_task_pt_regs: bool, has_waits: bool) -> Result<Offsets> {
    let task = btf.named("task_struct")?;
    let pid = btf.follow(&task, "thread_pid")?;
    let upid = btf.follow(&pid, "numbers")?;
    let mm = btf.follow(&task, "mm")?;
    let (in_execve_bit, _) = btf.member(&task, "in_execve")?;
    let css_set = btf.follow(&task, "cgroups")?;
    let link = btf.named("cgrp_cset_link")?;
    let cgroup = btf.follow(&link, "cgrp")?;
    let directory = btf.follow(&cgroup, "kn")?;
    let signal = btf.follow(&task, "signal")?;
    let tick = btf.named("bpf_perf_event_data_kern").ok();
    let registers = if uses_task_pt_regs { 0 } else { btf.named("pt_regs")?.size() };
    Ok(Offsets {
        task_state: btf.offset(&task, "__state").or_else(|_| btf.offset(&task, "state"))?,
        task_on_cpu: btf.offset(&task, "on_cpu").unwrap_or(0),
        task_sleeps: btf.offset(&task, "nvcsw")?,
        task_time_on_cpu: btf.offset(&task, "se.sum_exec_runtime")?,
        task_arrivals: btf.offset(&task, "sched_info.pcount").unwrap_or(0),
        task_run_delay: btf.offset(&task, "sched_info.run_delay").unwrap_or(0),
        task_signal: btf.offset(&task, "signal")?,
        signal_live: btf.offset(&signal, "live")?,
        signal_exit_code: btf.offset(&signal, "group_exit_code")?,
        signal_oom_mm: btf.offset(&signal, "oom_mm")?,
        task_flags: btf.offset(&task, "flags")?,
        task_stack: btf.offset(&task, "stack")?,
        task_mm: btf.offset(&task, "mm")?,
        task_group_leader: btf.offset(&task, "group_leader")?,
        task_thread_pid: btf.offset(&task, "thread_pid")?,
        task_start_time: btf.offset(&task, "start_time")?,
        task_exec_id: btf.offset(&task, "self_exec_id")?,
        task_comm: btf.offset(&task, "comm")?,
        task_cgroups: btf.offset(&task, "cgroups")?,
        task_thread_pointer: btf.offset(&task, crate::arch::THREAD_POINTER)?,
        task_preempt_count: crate::arch::PREEMPT_COUNT.map_or(Ok(0), |it| btf.offset(&task, it))?,
        stack_user_registers: (KERNEL_STACK_BYTES.max(rustix::param::page_size()) - registers)
            .try_into()?,
        task_signal_stack: btf.offset(&task, "sas_ss_sp")?,
        task_in_execve: in_execve_bit / 8,
        task_in_execve_mask: 1 << (in_execve_bit % 8),
        pid_level: btf.offset(&pid, "level")?,
        pid_numbers: btf.offset(&pid, "numbers")? + btf.offset(&upid, "nr")?,
        upid_size: upid.size().try_into()?,
        upid_ns: btf.offset(&upid, "ns")?,
        pid_ns_inode: btf.offset(&btf.follow(&upid, "ns")?, "ns.inum")?,
        mm_end_code: btf.offset(&mm, "end_code")?,
        mm_start_stack: btf.offset(&mm, "start_stack")?,
        mm_arg_start: btf.offset(&mm, "arg_start")?,
        mm_env_start: btf.offset(&mm, "env_start")?,
        module_name: tick.iter().find_map(|it| module_name(btf, it).ok()).unwrap_or(0),
        steal: (tick.iter().find_map(|it| steal_offsets(btf, &task, it).ok()))
            .unwrap_or_else(StealOffsets::zeroed),
        vitals: vital_offsets(btf, &task, &mm, &signal),
        waits: if has_waits { wait_offsets(btf, &task)? } else { WaitOffsets::zeroed() },
        css_set_links: btf.offset(&css_set, "cgrp_links")?,
        link_node: btf.offset(&link, "cgrp_link")?,
        link_cgroup: btf.offset(&link, "cgrp")?,
        cgroup_root: btf.offset(&cgroup, "root")?,
        // A cgroup begins with its own `self`, so the parent's `self` is the parent.
        cgroup_parent: btf.offset(&cgroup, "self.parent")?,
        cgroup_node: btf.offset(&cgroup, "kn")?,
        root_hierarchy: btf.offset(&btf.follow(&cgroup, "root")?, "hierarchy_id")?,
        node_id: btf.offset(&directory, "id")?,
        node_name: btf.offset(&directory, "name")?,
    })
}

fn wait_offsets(btf: &Types, task: &Struct) -> Result<WaitOffsets> {
    let files = btf.follow(task, "files")?;
    let table = btf.follow(&files, "fdt")?;
    let file = btf.follow(&table, "fd")?;
    let socket = btf.named("socket")?;
    let sock = btf.follow(&socket, "sk")?;
    let common = |member| btf.offset(&sock, &format!("__sk_common.{member}"));
    let unix = btf.named("unix_sock").ok();
    let of_unix = |member| unix.iter().find_map(|it| btf.offset(it, member).ok()).unwrap_or(0);
    let unix_address = unix.iter().find_map(|it| btf.follow(it, "addr").ok());
    let poll = btf.named("poll_wqueues")?;
    Ok(WaitOffsets {
        task_last_arrival: btf.offset(task, "sched_info.last_arrival").unwrap_or(0),
        task_time_before_arrival: btf.offset(task, "se.prev_sum_exec_runtime")?,
        task_files: btf.offset(task, "files")?,
        files_table: btf.offset(&files, "fdt")?,
        table_length: btf.offset(&table, "max_fds")?,
        table_entries: btf.offset(&table, "fd")?,
        file_inode: btf.offset(&file, "f_inode")?,
        file_socket: btf.offset(&file, "private_data")?,
        inode_mode: btf.offset(&btf.follow(&file, "f_inode")?, "i_mode")?,
        socket_sock: btf.offset(&socket, "sk")?,
        sock_family: common("skc_family")?,
        sock_state: common("skc_state")?,
        sock_backlog: btf.offset(&sock, "sk_max_ack_backlog")?,
        sock_port: common("skc_dport")?,
        sock_address: common("skc_daddr")?,
        sock_network: common("skc_net.net").unwrap_or(0),
        sock_address6: common("skc_v6_daddr").unwrap_or(0),
        unix_address: of_unix("addr"),
        unix_peer: of_unix("peer"),
        unix_path: unix_address.and_then(|it| btf.offset(&it, "name.sun_path").ok()).unwrap_or(0),
        poll_count: btf.offset(&poll, "inline_index")?,
        poll_file: btf.offset(&poll, "inline_entries.filp")?,
        poll_owner: btf.offset(&poll, "inline_entries.wait.private")?,
        poll_stride: btf.follow(&poll, "inline_entries")?.size().try_into()?,
    })
}

/// Following pointers to the struct spares a search for its name.
fn module_name(btf: &Types, tick: &Struct) -> Result<u32> {
    let unit = btf.follow(&btf.follow(tick, "event")?, "pmu")?;
    btf.offset(&btf.follow(&unit, "module")?, "name")
}

/// Fails without `CONFIG_PARAVIRT_TIME_ACCOUNTING`. Threads' clocks then run on through stolen time,
/// as the ticks do.
fn steal_offsets(btf: &Types, task: &Struct, tick: &Struct) -> Result<StealOffsets> {
    let fair_queue = btf.follow(&btf.follow(task, "se")?, "cfs_rq")?;
    let queue = btf.follow(&fair_queue, "rq")?;
    Ok(StealOffsets {
        task_fair_queue: btf.offset(task, "se.cfs_rq")?,
        task_preemptions: btf.offset(task, "nivcsw")?,
        fair_queue_run_queue: btf.offset(&fair_queue, "rq")?,
        queue_stolen: btf.offset(&queue, "prev_steal_time_rq")?,
        queue_clock: btf.offset(&queue, "clock")?,
        queue_idle_task: btf.offset(&queue, "idle")?,
        context_event: btf.offset(tick, "event")?,
        event_due: btf.offset(&btf.follow(tick, "event")?, "hw.hrtimer._softexpires")?,
    })
}

fn vital_offsets(btf: &Types, task: &Struct, mm: &Struct, signal: &Struct) -> VitalOffsets {
    // Before Linux 6.2 the counts are one array of words, and since then each is a struct.
    let counter = btf.follow(mm, "rss_stat").ok().filter(|it| btf.member(it, "counters").is_ok());
    VitalOffsets {
        mm_pages: btf.offset(mm, "rss_stat.count").unwrap_or(0),
        mm_pages_stride: counter.map_or(size_of::<u64>(), |it| it.size()) as u32,
        signal_peak_pages: btf.offset(signal, "maxrss").unwrap_or(0),
        ..quota_offsets(btf, task).unwrap_or_else(|_| VitalOffsets::zeroed())
    }
}

/// Fails without `CONFIG_CFS_BANDWIDTH`.
fn quota_offsets(btf: &Types, task: &Struct) -> Result<VitalOffsets> {
    let group = btf.follow(task, "sched_task_group")?;
    Ok(VitalOffsets {
        task_group: btf.offset(task, "sched_task_group")?,
        group_serial: btf.offset(&group, "css.serial_nr")?,
        group_parent: btf.offset(&group, "parent")?,
        group_period: btf.offset(&group, "cfs_bandwidth.period")?,
        group_quota: btf.offset(&group, "cfs_bandwidth.quota")?,
        group_throttled: btf.offset(&group, "cfs_bandwidth.throttled_time")?,
        ..VitalOffsets::zeroed()
    })
}

struct Types(Btf);

impl Types {
    /// They are in an enum that has no name.
    fn page_flags(&self) -> Option<HashMap<String, u32>> {
        (1..).map_while(|id| self.0.resolve_type_by_id(id).ok()).find_map(|found| {
            let Type::Enum(Enum { members, .. }) = found else { return None };
            let flag = |member: &EnumMember| {
                let name = self.0.resolve_name(member).ok()?;
                Some((name.strip_prefix("___GFP_")?.strip_suffix("_BIT")?.to_owned(), member.val()))
            };
            Some(HashMap::from_iter(members.iter().map_while(flag))).filter(|it| !it.is_empty())
        })
    }

    fn function(&self, name: &str) -> Option<u32> {
        let is_function = |&id: &u32| matches!(self.0.resolve_type_by_id(id), Ok(Type::Func(_)));
        self.0.resolve_ids_by_name(name).ok()?.into_iter().find(is_function)
    }

    fn named(&self, name: &str) -> Result<Struct> {
        let mut types = self.0.resolve_types_by_name(name)?.into_iter();
        let found = types
            .find_map(|found| if let Type::Struct(found) = found { Some(found) } else { None });
        found.ok_or_else(|| anyhow!("no struct {name}"))
    }

    /// The offset in bytes of a member such as `thread.fsbase`.
    fn offset(&self, within: &Struct, path: &str) -> Result<u32> {
        match path.split_once('.') {
            None => Ok(self.member(within, path)?.0 / 8),
            Some((outer, inner)) => {
                Ok(self.offset(within, outer)?
                    + self.offset(&self.follow(within, outer)?, inner)?)
            }
        }
    }

    /// The struct that a member is, points to, or is an array of.
    fn follow(&self, within: &Struct, name: &str) -> Result<Struct> {
        self.struct_of(&self.member(within, name)?.1).ok_or_else(|| anyhow!("{name} is no struct"))
    }

    fn struct_of(&self, member: &Member) -> Option<Struct> {
        self.0.chained_type_iter(member).find_map(|found| match found {
            Type::Struct(found) | Type::Union(found) => Some(found),
            _ => None,
        })
    }

    /// A member and its offset in bits, also from inside anonymous structs and unions.
    fn member(&self, within: &Struct, name: &str) -> Result<(u32, Member)> {
        let found = within.members.iter().find_map(|member| {
            match self.0.resolve_name(member).unwrap_or_default().as_str() {
                "" => {
                    let (offset, inner) = self.member(&self.struct_of(member)?, name).ok()?;
                    Some((member.bit_offset() + offset, inner))
                }
                own => (own == name).then(|| (member.bit_offset(), member.clone())),
            }
        });
        found.ok_or_else(|| anyhow!("no member {name}"))
    }
}
