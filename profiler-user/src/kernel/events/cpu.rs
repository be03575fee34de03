//! Time on a CPU.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use aya::Ebpf;
use aya::programs::{PerfEvent, ProgramFd};
use perf_event_open_sys::{bindings, ioctls};

use crate::kernel::perf::{RecordRing, Watched, attributes, checked, enable, open};
use crate::kernel::{Failure, Step, hooks};

pub fn load(ebpf: &mut Ebpf) -> anyhow::Result<ProgramFd> {
    let sample: &mut PerfEvent = hooks::program(ebpf, "nsprof_sample")?;
    sample.load()?;
    Ok(sample.fd()?.try_clone()?)
}

/// The CPU-clock event that runs the sampling program, until it is dropped. Without a program it only
/// counts, which shows whether its CPU has been offline.
pub struct Clock(OwnedFd);

impl Clock {
    pub fn start(
        cpu: u32,
        period: Duration,
        program: Option<BorrowedFd>,
        ring: &RecordRing,
    ) -> Result<Self, Failure> {
        // No `exclude_idle`: it would drop the softirq work of an idle CPU too.
        let mut attributes = attributes(bindings::PERF_COUNT_SW_CPU_CLOCK);
        attributes.__bindgen_anon_1.sample_period = program.map_or(0, |_| period.as_nanos() as u64);
        let event = open(attributes, Watched::Cpu(cpu))?;
        if let Some(program) = program {
            // SAFETY: each descriptor is open and of the kind that its ioctl takes.
            unsafe {
                checked(ioctls::SET_BPF(event.as_raw_fd(), program.as_raw_fd().cast_unsigned()))
                    // For the records that say when the kernel throttles this event.
                    .and_then(|_| {
                        checked(ioctls::SET_OUTPUT(event.as_raw_fd(), ring.as_fd().as_raw_fd()))
                    })
            }
            .map_err(Step::Attach.failed())?;
        }
        enable(&event)?;
        Ok(Self(event))
    }

    /// Nanoseconds for which the event has run. It stops for good when its CPU goes offline.
    pub fn elapsed(&self) -> io::Result<u64> {
        let mut count = [0; 8];
        rustix::io::read(&self.0, &mut count)?;
        Ok(u64::from_ne_bytes(count))
    }
}
