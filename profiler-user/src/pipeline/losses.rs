//! Samples that are lost. Their weight stays with their own thread, where that is known.

use super::{Pipeline, Task};
use crate::model::{EventKind, Sample, Tally};
use crate::process::Process;
use crate::profile::Loss;

impl Pipeline {
    /// For samples that the ring had no room for.
    pub(super) fn lost(&mut self, first: &Sample, samples: u64) {
        let unknown = Process::default();
        let process = self.processes.still_running(first).unwrap_or(&unknown);
        if process.is_launcher {
            return;
        }
        // The kernel may have added the weight of a sample that it has yet to count.
        let weight = match first.event {
            EventKind::Cpu => samples * self.settings.period.as_nanos() as u64,
            _ => first.weight,
        };
        let task = Task::new(first, process, &self.settings);
        self.lose(Loss::RingFull, &task, Tally { samples, weight });
    }

    /// Samples that `--where` rules out count as filtered, and not as lost.
    pub(super) fn lose(&mut self, why: Loss, task: &Task, tally: Tally) {
        let Self { window, settings, .. } = self;
        let index = match window.is_overflowing(settings) {
            true => window.tasks.get_index_of(task),
            false => Some(window.intern_task(task, settings) as usize),
        };
        if index.map_or_else(|| task.is_ruled_out(settings), |index| window.tasks[index]) {
            window.counts.filtered += tally.samples;
        } else if let Some(index) = index {
            window.add_lost(index as u32, why, tally);
        } else {
            window.counts.lose(why, task.event, tally);
        }
    }
}
