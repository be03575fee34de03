//! What a workload says about the CPU time that it used.

use std::time::Duration;

#[derive(Clone, Debug)]
pub struct Burn {
    /// By the thread's own CPU clock.
    pub time: Duration,
    /// Of this burn and the others that its thread reported.
    pub thread_time: Duration,
    /// In the PID namespace where the workload was started.
    pub pid: i64,
    pub ns_pid: i64,
    pub thread: String,
}

impl Burn {
    /// The reports among the lines of `output`, in order.
    pub fn all_in(output: &str) -> Vec<Self> {
        let burns: Vec<_> = output.lines().filter_map(Self::parse).collect();
        let with_thread_time = |burn: &Self| {
            let theirs = burns.iter().filter(|it| (it.pid, &it.thread) == (burn.pid, &burn.thread));
            Self { thread_time: theirs.map(|it| it.time).sum(), ..burn.clone() }
        };
        burns.iter().map(with_thread_time).collect()
    }

    fn parse(line: &str) -> Option<Self> {
        let (_, rest) = line.split_once("burned ")?;
        let (nanoseconds, rest) = rest.split_once(" ns as pid ")?;
        let (pid, rest) = rest.split_once(", ns_pid ")?;
        let (ns_pid, thread) = rest.split_once(", thread ")?;
        Some(Self {
            time: Duration::from_nanos(nanoseconds.parse().ok()?),
            thread_time: Duration::ZERO,
            pid: pid.parse().ok()?,
            ns_pid: ns_pid.parse().ok()?,
            thread: thread.to_owned(),
        })
    }
}
