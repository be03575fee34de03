//! Reads whose samples the ring had no room for.

use std::io;
use std::os::fd::AsFd;
use std::sync::atomic::{Ordering, fence};

use memmap2::MmapRaw;

use super::events::BY_NUMBER;
use super::shared::map;
use crate::abi::{Loser, flag};
use crate::model::{Incarnation, NsPid, Pid, Sample, Time};

pub struct Losers {
    slots: MmapRaw,
    /// Samples that have been taken out of the slots.
    taken: u64,
}

impl Losers {
    pub fn new(array: impl AsFd, slots: u32) -> io::Result<Self> {
        Ok(Self { slots: map(array, slots as usize * size_of::<Loser>())?, taken: 0 })
    }

    /// Gives each thread whose losses began by `until`, as a sample with no stack and their weight, and
    /// with their number. `counted` is how many samples the slots have ever been given.
    pub fn take(&mut self, counted: u64, until: Time, mut deliver: impl FnMut(&Sample, u64)) {
        if counted == self.taken {
            return;
        }
        for index in 0..self.slots.len() / size_of::<Loser>() {
            let slot = self.slots.as_mut_ptr().cast::<Loser>().wrapping_add(index);
            // SAFETY: in bounds and aligned, and any value of each word is valid.
            let samples = unsafe { (&raw const (*slot).samples).read_volatile() };
            fence(Ordering::Acquire);
            // SAFETY: as above. The thread stays the same until all of its samples are taken.
            let loser = unsafe { slot.read_volatile() };
            let [samples_before, weight_before] = loser.taken;
            if samples == samples_before || Time(loser.time) > until {
                continue;
            }
            fence(Ordering::Release);
            // SAFETY: as above, and the kernel's side only reads these words.
            unsafe { (&raw mut (*slot).taken).write_volatile([samples, loser.weight]) };
            let count = samples.wrapping_sub(samples_before);
            self.taken += count;
            let sample = Sample {
                event: BY_NUMBER.get(loser.event as usize).copied().unwrap_or_default(),
                weight: loser.weight.wrapping_sub(weight_before),
                time: Time(loser.time),
                pid: Pid(loser.pid),
                ns_pid: NsPid(loser.ns_pid),
                tid: Pid(loser.tid),
                incarnation: Incarnation { started: Time(loser.start_time), execs: loser.exec_id },
                in_exec: loser.flags & flag::IN_EXEC != 0,
                comm: bytemuck::cast(loser.comm),
                thread: bytemuck::cast(loser.thread),
                is_kernel_thread: loser.flags & flag::KERNEL_THREAD != 0,
                ..Sample::default()
            };
            deliver(&sample, count);
        }
    }
}
