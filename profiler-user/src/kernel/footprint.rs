//! How large the kernel's maps and rings are made. Their memory counts as ours.

use std::time::Duration;

use crate::abi::{
    LOSER_SLOTS, Loser, SAMPLE_BODY_BYTES, SLOT_FRAMES, STACK_SLOTS, STACKS_IN_A_PERIOD,
};
use crate::model::EventKind;

const MIB: u64 = 1 << 20;
/// CPUs that may come online beyond those at the start, at least.
const SPARE_CPUS: u32 = 8;
const MOST_THREADS: u64 = 65_536;

#[derive(Clone, Copy)]
pub struct Footprint {
    pub possible_cpus: u32,
    /// How many CPUs can be sampled at once. Some virtual machines declare hundreds that they never
    /// have, so a CPU is given its working memory when it comes online.
    pub workspaces: u32,
    /// Each event has a record on each CPU, and wakers have one after those. That of parked threads
    /// comes before them all.
    events: u32,
    first_record: u32,
    /// How many can have their waits followed.
    pub threads: u32,
    pub sample_ring: u64,
    /// For each CPU.
    pub record_ring: usize,
}

impl Footprint {
    pub fn new(
        (possible_cpus, online): (u32, u32),
        events: &[EventKind],
        period: Duration,
        most_memory: u64,
    ) -> Self {
        let has_waits = events.contains(&EventKind::Wait);
        let stacks = |&event| if event == EventKind::Cpu { 1 } else { STACKS_IN_A_PERIOD as u32 };
        let period = period / events.iter().map(stacks).sum::<u32>().max(1);
        // Room for a tenth of a second of 64 KiB snapshots from every CPU: on a busy machine the
        // reader can be held up for tens of milliseconds.
        let wanted = f64::from(online) * 64.0 * 1024.0 / period.as_secs_f64() / 10.0;
        let largest = 1 << (most_memory / 8).clamp(2 * MIB, 64 * MIB).ilog2();
        Self {
            possible_cpus,
            workspaces: possible_cpus.min(online + SPARE_CPUS.max(online / 4)),
            events: events.len() as u32 + u32::from(has_waits),
            first_record: has_waits.into(),
            threads: if has_waits { (most_memory / 4096).min(MOST_THREADS) as u32 } else { 1 },
            sample_ring: (wanted as u64).clamp(2 * MIB, largest).next_power_of_two(),
            // Bursts come from one process at a time, so a large machine can do with less per CPU.
            // 512 KiB is what `perf_event_mlock_kb` allows without CAP_IPC_LOCK.
            record_ring: if online <= 16 { 512 << 10 } else { 128 << 10 },
        }
    }

    /// The record that a CPU works in, for the event at this position.
    pub fn record(&self, workspace: u32, event: u32) -> u32 {
        self.first_record + workspace * self.events + event
    }

    pub fn records(&self) -> u32 {
        self.record(self.workspaces, 0)
    }

    pub fn loser_slots(&self) -> u32 {
        self.records() * LOSER_SLOTS
    }

    pub fn bytes(&self) -> u64 {
        /// The programs, and the maps whose size is fixed.
        const FIXED: u64 = 3 * MIB;
        const THREAD_BYTES: usize = 272;
        let record = SAMPLE_BODY_BYTES + STACK_SLOTS * SLOT_FRAMES * 8;
        let varying = self.workspaces as usize * (self.record_ring + 8192)
            + self.records() as usize * record
            + self.loser_slots() as usize * size_of::<Loser>()
            + self.threads as usize * THREAD_BYTES;
        FIXED + self.sample_ring + varying as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// CPUs that are only possible cost nothing, and a small budget gets a small ring.
    #[test]
    fn size_follows_the_cpus_that_there_are() {
        let fast = Duration::from_millis(1);
        assert!(Footprint::new((512, 2), &[EventKind::Cpu], fast, u64::MAX).bytes() < 32 * MIB);
        assert_eq!(
            Footprint::new((64, 64), &[EventKind::Cpu], fast, u64::MAX).sample_ring,
            64 * MIB
        );
        assert_eq!(
            Footprint::new((64, 64), &[EventKind::Cpu], fast, 200 * MIB).sample_ring,
            16 * MIB
        );
    }
}
