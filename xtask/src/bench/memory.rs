//! The peak memory of a group of processes, with what the kernel holds for them.
//!
//! It is the highest sum, at one moment, of:
//!
//! - each process's PSS, so that pages which they share count once;
//! - each memfd that they hold, mapped or not;
//! - the whole of each perf ring, touched or not;
//! - each BPF map that they or their programs hold, at the size that the kernel reports. A map that
//!   only another map holds is missed; nsprof has none.
//!
//! Readings are some milliseconds apart, so the very top of a sharp peak can be missed.

use std::collections::BTreeSet;
use std::fs;
use std::ops::RangeBounds;
use std::os::unix::fs::MetadataExt;
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::time::{ClockId, clock_gettime};
use serde_json::Value;

use crate::shell::Run;

const KIB_PER_MIB: f64 = 1024.0;
const SHORTEST_PAUSE: Duration = Duration::from_millis(2);
/// Reading takes at most a fifth of a core.
const PAUSE_PER_READING: u32 = 4;
const BETWEEN_BPF_READINGS: Duration = Duration::from_millis(500);

/// Readings over time.
#[derive(Default)]
pub struct History {
    readings: Vec<Reading>,
    bpf_kib: u64,
}

struct Reading {
    at: Instant,
    mapped_kib: u64,
    has_bpf: bool,
}

impl History {
    /// Reads the memory of the processes that `members` lists, until it gives `None`.
    pub fn record(members: impl Fn() -> Option<Vec<u32>>) -> Result<Self> {
        let mut history = Self::default();
        let mut bpf_read_at: Option<Instant> = None;
        while let Some(pids) = members() {
            let cpu_before = own_cpu()?;
            let read = |pid| fs::read_to_string(format!("/proc/{pid}/smaps")).ok();
            let smaps: String = pids.iter().filter_map(read).collect();
            let (at, has_bpf) = (Instant::now(), smaps.contains("anon_inode:bpf-map"));
            history.readings.push(Reading {
                at,
                mapped_kib: mapped_kib(&smaps) + memfd_kib(&pids),
                has_bpf,
            });
            let pause = SHORTEST_PAUSE.max((own_cpu()? - cpu_before) * PAUSE_PER_READING);
            if has_bpf && bpf_read_at.is_none_or(|last| last.elapsed() > BETWEEN_BPF_READINGS) {
                history.bpf_kib = history.bpf_kib.max(bpf_maps_kib(&pids)?);
                bpf_read_at = Some(Instant::now());
            } else {
                sleep(pause);
            }
        }
        Ok(history)
    }

    pub fn peak_mib(&self, during: impl RangeBounds<Instant>) -> f64 {
        let kib = |it: &Reading| it.mapped_kib + if it.has_bpf { self.bpf_kib } else { 0 };
        let peak = self.readings.iter().filter(|it| during.contains(&it.at)).map(kib).max();
        peak.map_or(f64::NAN, |kib| kib as f64 / KIB_PER_MIB)
    }
}

fn own_cpu() -> Result<Duration> {
    Ok(clock_gettime(ClockId::ThreadCPUTime).try_into()?)
}

/// Without BPF maps, which count whether they are mapped or not.
fn mapped_kib(smaps: &str) -> u64 {
    let (mut counted_field, mut total) = (None, 0);
    for line in smaps.lines() {
        let mut words = line.split_whitespace();
        let first = words.next().unwrap_or_default();
        if !first.ends_with(':') {
            counted_field = match words.last() {
                Some("anon_inode:bpf-map") => None,
                Some("anon_inode:[perf_event]") => Some("Size:"),
                _ => Some("Pss:"),
            };
        } else if counted_field == Some(first) {
            total += words.next().and_then(|kib| kib.parse().ok()).unwrap_or(0);
        }
    }
    total
}

fn memfd_kib(pids: &[u32]) -> u64 {
    let descriptors = pids
        .iter()
        .filter_map(|pid| fs::read_dir(format!("/proc/{pid}/fd")).ok())
        .flatten()
        .flatten();
    let is_memfd = |entry: &fs::DirEntry| {
        fs::read_link(entry.path()).is_ok_and(|to| to.to_string_lossy().starts_with("/memfd:"))
    };
    let files = descriptors.filter(is_memfd).filter_map(|entry| fs::metadata(entry.path()).ok());
    files
        .map(|file| (file.ino(), file.blocks() / 2))
        .collect::<BTreeSet<_>>()
        .iter()
        .map(|(_, kib)| kib)
        .sum()
}

fn bpf_maps_kib(pids: &[u32]) -> Result<u64> {
    let folders = pids.iter().filter_map(|pid| fs::read_dir(format!("/proc/{pid}/fdinfo")).ok());
    let descriptors: String =
        folders.flatten().flatten().filter_map(|fd| fs::read_to_string(fd.path()).ok()).collect();
    let held = |field: &str| -> BTreeSet<u64> {
        let id = |line: &str| line.strip_prefix(field)?.trim().parse().ok();
        descriptors.lines().filter_map(id).collect()
    };
    let mut map_ids = held("map_id:");
    for program in bpf_objects("prog", &held("prog_id:"))? {
        let used = program["map_ids"].as_array().into_iter().flatten();
        map_ids.extend(used.filter_map(Value::as_u64));
    }
    let bytes = |map: &Value| map["bytes_memlock"].as_u64().context("a BPF map has no size");
    Ok(bpf_objects("map", &map_ids)?.iter().map(bytes).sum::<Result<u64>>()? / 1024)
}

fn bpf_objects(kind: &str, ids: &BTreeSet<u64>) -> Result<Vec<Value>> {
    let listing = Command::new("bpftool").args(["--json", kind, "show"]).read()?;
    let mut objects: Vec<Value> = serde_json::from_str(&listing)?;
    objects.retain(|object| object["id"].as_u64().is_some_and(|id| ids.contains(&id)));
    Ok(objects)
}
