//! The sample of whatever ends a sleep that is kept.
//!
//! An interrupt wakes from whichever task it found running. Only the kernel's frames tell that from
//! loopback TCP, whose softirq runs for the true sender, so user space decides once they have names.

use profiler_common::{SampleHeader, Waking, event, flag, tag};

use super::threads::Thread;
use crate::bpf::hooks::WakeUp;
use crate::bpf::identity::Task;
use crate::bpf::memory::{kernel_into, opaque};
use crate::bpf::{arch, description, record, sample, target};

#[inline(always)]
pub fn sample(hook: &WakeUp, sleeper: &Thread, now: u64) -> Option<()> {
    let (record, task) = (record::of(hook)?, Task::current());
    let sample = &mut record.sample;
    if sample::identify_any(&mut sample.header, task.address, |pid| pid != 0).is_none() {
        make_anonymous(&mut sample.header);
    }
    (sample.header.weight, sample.header.time) = (0, now);
    sample::begin(sample, task, event::WAKING, false);
    let waking = sample.add::<Waking>(tag::WAKING)?;
    (waking.since, waking.tid) = (opaque(&sleeper.since), sleeper.tid.into());

    let pid = opaque(&sample.header.pid);
    if pid == 0 || !target::is_target(task.address, pid) {
        sample.header.flags = opaque(&sample.header.flags) & flag::KERNEL_THREAD | flag::OUTSIDER;
        if opaque(&sample.header.pid) != 0 {
            description::add_cgroups(sample);
        }
    } else if arch::system_call(arch::user_registers(task)) >= 0 {
        return sample::finish(record, hook, task);
    }
    // Outside a system call it is nearly always an interrupt, and the task's stack is of no use.
    sample.header.flags = opaque(&sample.header.flags) & !flag::USER_REGISTERS;
    sample::add_kernel_stack(sample, hook);
    record::send(sample)
}

/// Nothing of the record's last sample stays. A read of no address leaves zeros.
#[inline(always)]
fn make_anonymous(header: &mut SampleHeader) {
    kernel_into(header, 0);
}
