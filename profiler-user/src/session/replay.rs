//! For `cargo xtask bench`: records a command's events, and times the pipeline on multiples of them.

use std::process::Command;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::process::{Resource, getrlimit};
use serde::Serialize;
use tokio::sync::mpsc::{self, UnboundedReceiver};

use super::{Services, SymbolSources};
use crate::kernel::{self, Sampler, Scope, sys};
use crate::model::{Budget, EventKind, Input, Pid, Record, Sample, Time};
use crate::pipeline::{Pipeline, Settings};
use crate::process::{Reply, Request};

const PERIOD: Duration = Duration::from_micros(1003);
/// A tenth of a second of 256 CPUs at 99 Hz.
const BATCH: usize = 2534;
/// `PID_MAX_LIMIT`: copies of a process get PIDs that no real one has.
const PIDS: u32 = 1 << 22;

enum Recorded {
    Sample(Box<Sample<'static>>),
    Record(Time, Record),
}

pub struct Recording(Vec<Recorded>);

/// How many times over each sample, each process and each distinct stack is replayed.
#[derive(Clone, Copy)]
pub struct Scale {
    pub samples: u32,
    pub processes: u32,
    pub stacks: u32,
}

#[derive(Serialize)]
pub struct Outcome {
    samples: u64,
    stacks: usize,
    frames: u64,
    truncated: u64,
    /// CPU time of the pipeline's process, through to the encoded profile.
    seconds: f64,
}

impl Recording {
    pub fn of(mut command: Command) -> Result<Self> {
        let mut sampler = Sampler::open(
            &Scope { events: vec![EventKind::Cpu], marked: true, ..Scope::default() },
            PERIOD,
            u64::MAX,
        )?;
        sys::prepare_command(
            &mut command,
            sampler.marks().context("no marks")?.clone(),
            None,
            getrlimit(Resource::Nofile),
        );
        sampler.start()?;
        let (mut child, mut events) = (command.spawn()?, Vec::new());
        while child.try_wait()?.is_none() {
            std::thread::sleep(Duration::from_millis(5));
            sampler.drain(|event| {
                events.push(match event {
                    Input::Sample(sample) => Recorded::Sample(Box::new(sample.to_owned())),
                    Input::Record(time, record) => Recorded::Record(time, record),
                    Input::Lost(..) | Input::Reading(_) => return,
                });
            });
        }
        ensure!(child.wait()?.success(), "the command failed");
        Ok(Self(events))
    }

    #[cfg(test)]
    pub fn for_each(&self, mut visit: impl FnMut(Input)) {
        for event in &self.0 {
            visit(match event {
                Recorded::Sample(sample) => Input::Sample(sample),
                Recorded::Record(time, record) => Input::Record(*time, record.clone()),
            });
        }
    }

    pub async fn replay(&mut self, scale: Scale) -> Result<Outcome> {
        let (sender, replies) = mpsc::unbounded_channel();
        let services =
            Services::new(SymbolSources::default(), 512, Budget::default(), None, sender)?;
        let settings = Settings {
            events: vec![EventKind::Cpu],
            period: PERIOD,
            most_held_files: 128,
            ..Settings::default()
        };
        let mut player = Player {
            pipeline: Pipeline::new(settings, Time(0), 0),
            services,
            replies,
            now: Time(0),
        };
        player.pipeline.reply(Reply::Surveyed);
        let cpu_time = || sys::cpu_time(Pid::own()).context("no CPU clock");
        let (began, mut in_batch) = (cpu_time()?, 0);
        for event in &mut self.0 {
            for copy in 1..=scale.processes {
                match event {
                    Recorded::Record(time, record) => {
                        player.pipeline.push(Input::Record(*time, renumbered(record, copy)))
                    }
                    Recorded::Sample(sample) => {
                        player.push(sample, copy, scale);
                        in_batch += (scale.samples * scale.stacks) as usize;
                    }
                }
            }
            if in_batch >= BATCH || player.pipeline.has_waiting_samples() {
                in_batch = 0;
                player
                    .serve_until(|pipeline| (!pipeline.has_waiting_samples()).then_some(()))
                    .await;
            }
        }
        player.pipeline.close_window(player.now, kernel::wall_clock(player.now));
        let finished = player.serve_until(|pipeline| pipeline.take_finished(Duration::MAX)).await;
        finished.profile.write_gzipped(std::io::sink())?;
        let (counts, seconds) = (finished.counts, (cpu_time()? - began).as_secs_f64());
        player.services.pool.shut_down().await;
        Ok(Outcome {
            samples: counts.taken,
            stacks: finished.profile.sample.len(),
            frames: counts.frames,
            truncated: counts.truncated,
            seconds,
        })
    }
}

fn copy_of(pid: Pid, copy: u32) -> Pid {
    Pid(pid.0 % PIDS + copy * PIDS)
}

fn renumbered(record: &Record, copy: u32) -> Record {
    let mut record = record.clone();
    let pids = match &mut record {
        Record::Fork { parent, child } => vec![parent, child],
        Record::Mmap { pid, tid, .. } | Record::Exit { pid, tid } => vec![pid, tid],
        Record::Exec { pid } | Record::Launch { pid, .. } => vec![pid],
        _ => vec![],
    };
    pids.into_iter().for_each(|pid| *pid = copy_of(*pid, copy));
    record
}

struct Player {
    pipeline: Pipeline,
    services: Rc<Services>,
    replies: UnboundedReceiver<Reply>,
    now: Time,
}

impl Player {
    fn push(&mut self, sample: &mut Sample, copy: u32, scale: Scale) {
        (sample.pid, sample.tid, self.now) =
            (copy_of(sample.pid, copy), copy_of(sample.tid, copy), sample.time);
        let kernel_stack = sample.kernel_stack.clone();
        for variant in 0..scale.stacks {
            if variant > 0 {
                sample.kernel_stack =
                    [&[u64::MAX - u64::from(variant)], &*kernel_stack].concat().into();
            }
            (0..scale.samples).for_each(|_| self.pipeline.push(Input::Sample(sample)));
        }
        sample.kernel_stack = kernel_stack;
    }

    async fn serve_until<T>(&mut self, mut done: impl FnMut(&mut Pipeline) -> Option<T>) -> T {
        loop {
            self.pipeline.advance(self.now);
            // The processes ended long ago, but their samples are still to come.
            let requests = self
                .pipeline
                .take_requests()
                .into_iter()
                .filter(|request| !matches!(request, Request::Probe(_)));
            let mut replies: Vec<_> =
                requests.filter_map(|request| self.services.serve(request)).collect();
            if replies.is_empty() {
                if let Some(result) = done(&mut self.pipeline) {
                    return result;
                }
                tokio::time::timeout(
                    Duration::from_millis(50),
                    self.replies.recv_many(&mut replies, usize::MAX),
                )
                .await
                .unwrap_or_else(|_| {
                    self.now = self.now + Duration::from_millis(50);
                    0
                });
            }
            replies.into_iter().for_each(|reply| self.pipeline.reply(reply));
        }
    }
}
