//! The flags of every subcommand that samples.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};
use clap::{Args, value_parser};
use indexmap::IndexSet;

use super::{UsageError, symbols};
use crate::doctor;
use crate::model::{EVENTS, EventKind};
use crate::profile::{Labels, Matcher};
use crate::session::{Config, Target};

/// The CPU clock does not tick faster than this.
const HIGHEST_FREQUENCY: u32 = 100_000;

#[derive(Args)]
pub struct Sampling {
    /// Profile these processes and their descendants
    #[arg(short, long, value_name = "PID", value_delimiter = ',', value_parser = value_parser!(u32).range(1..))]
    pub pid: Vec<u32>,
    /// Profile this cgroup and those below it: a folder, or a path from /proc/PID/cgroup
    #[arg(long, value_name = "PATH")]
    pub cgroup: Vec<PathBuf>,
    /// Keep only samples whose labels match: KEY=GLOB or KEY!=GLOB
    #[arg(long = "where", value_name = "MATCH")]
    pub conditions: Vec<Matcher>,
    /// What to record: cpu, wait (time off the CPU) or memory (growth) [default: cpu]
    #[arg(short, long, value_name = "NAME", value_delimiter = ',', value_parser = event)]
    event: Vec<EventKind>,
    /// Samples per second on each CPU [default: 99]
    #[arg(short = 'F', long, value_name = "HZ", value_parser = value_parser!(u32).range(1..))]
    pub frequency: Option<u32>,
    /// Look for debug files in this folder, or on this debuginfod server
    #[arg(long, value_name = "DIR|URL")]
    pub symbols: Vec<String>,
}

impl Sampling {
    /// In the order in which they were named, each once.
    pub fn events(&self) -> Vec<EventKind> {
        let named: IndexSet<_> = self.event.iter().copied().collect();
        if named.is_empty() { vec![EventKind::default()] } else { named.into_iter().collect() }
    }

    /// Whether what is shown is the CPU time of something less than the machine, and waits are not recorded.
    pub fn is_cpu_of_a_target(&self, has_command: bool) -> bool {
        let events = self.events();
        let has_target = has_command || !self.pid.is_empty() || !self.cgroup.is_empty();
        has_target && events[0] == EventKind::Cpu && !events.contains(&EventKind::Wait)
    }

    pub fn config(&self, frequency: u32, has_command: bool) -> Result<Config> {
        check_frequency(frequency)?;
        // Targets are looked up in `/proc`, and a foreign one would get them the blame.
        if !doctor::Machine::inspect().has_own_proc {
            bail!(doctor::Cause::ForeignProc);
        }
        Ok(Config {
            target: Target::find(&self.pid, &self.cgroup, has_command)?,
            events: self.events(),
            period: Duration::from_secs(1) / frequency,
            conditions: self.conditions.clone(),
            symbols: symbols::sources(&self.symbols)?,
            labels: Labels::default(),
            rules: Vec::new(),
            most_memory: None,
            reserved_descriptors: 0,
            is_attended: false,
            keeps_moments: true,
        })
    }
}

fn event(text: &str) -> Result<EventKind, String> {
    let found = EVENTS.iter().find(|event| event.flag.eq_ignore_ascii_case(text.trim()));
    found.map(|event| event.kind).ok_or_else(|| {
        let known = EVENTS.each_ref().map(|event| event.flag).join(", ");
        format!("the events are {known}; for wall time, record cpu,wait")
    })
}

fn check_frequency(frequency: u32) -> Result<()> {
    let limit =
        doctor::sysctl("perf_event_max_sample_rate").and_then(|limit| limit.try_into().ok());
    let limit = limit.unwrap_or(HIGHEST_FREQUENCY).min(HIGHEST_FREQUENCY);
    if frequency > limit {
        bail!(UsageError(format!(
            "-F {frequency} is above the kernel's limit of {limit} Hz (kernel.perf_event_max_sample_rate)"
        )));
    }
    if frequency.is_multiple_of(10) {
        log::warn!(
            "{frequency} Hz is a round frequency: it can keep in step with periodic work and misjudge it; try -F {}",
            frequency - 1
        );
    }
    Ok(())
}
