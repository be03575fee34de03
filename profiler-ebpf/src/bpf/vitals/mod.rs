//! Reads what the kernel counts anyway: waits for a CPU, resident pages, throttling, and how a process ends.

mod census;
mod exits;
mod quotas;

use aya_ebpf::helpers::bpf_ktime_get_ns;
use profiler_common::{CGROUP_TEXT_BYTES, ProcessReading, reading};
pub use quotas::Quotas;

use super::memory::{kernel, opaque};
use super::settings::offset;
use super::{description, sample};

/// `PF_KTHREAD`.
const KERNEL_THREAD: u32 = 0x0020_0000;

/// A reading, as it is put together.
#[repr(C)]
struct Report {
    process: ProcessReading,
    cgroups: [u8; CGROUP_TEXT_BYTES],
}

impl Report {
    /// Fills in the thread's part, or gives `None` for a task that we are not to look at.
    #[inline(always)]
    fn begin(&mut self, task: u64) -> Option<()> {
        let ProcessReading { thread, header, .. } = &mut self.process;
        if kernel::<u32>(task + offset!(task_flags)) & KERNEL_THREAD != 0 {
            return None;
        }
        sample::identify(header, task, || false)?;
        (thread.kind, thread.pid, thread.task) = (reading::THREAD, header.pid.into(), task);
        thread.start_time = kernel(task + offset!(task_start_time));
        thread.run_delay = match offset!(task_run_delay) {
            0 => 0,
            member => kernel(task + member),
        };
        Some(())
    }

    /// Makes it a reading of the whole process.
    #[inline(always)]
    fn widen(&mut self, task: u64, with_cgroups: bool) {
        let process = &mut self.process;
        // SAFETY: the helper takes no arguments.
        (process.thread.kind, process.header.time) =
            (reading::PROCESS, unsafe { bpf_ktime_get_ns() });
        (process.cgroup_bytes, process.quota_count) = (0, 0);
        if with_cgroups {
            quotas::add_all(process, task);
            let set = process.header.cgroup_set;
            description::write_cgroups(set, &mut process.cgroup_bytes, &mut self.cgroups);
        }
    }

    #[inline(always)]
    fn process_bytes(&self) -> &[u8] {
        let text = (opaque(&self.process.cgroup_bytes) as usize).min(CGROUP_TEXT_BYTES);
        let start = (&raw const *self).cast();
        // SAFETY: the text follows the reading, and all of both is plain data.
        unsafe { core::slice::from_raw_parts(start, size_of::<ProcessReading>() + text) }
    }
}
