//! A sample's way into the open window: unwind, weave, count.

use super::unwinding::{Cut, Unwound};
use super::{Pipeline, ProcessView, Task};
use crate::model::{Sample, Shed};
use crate::process::Evidence;
use crate::unwind::Site;

impl Pipeline {
    pub(super) fn sample(&mut self, sample: &Sample) {
        let process = self.processes.sampled(sample);
        if process.is_launcher {
            return;
        }
        let view = ProcessView {
            task: Task::new(sample, process.executable.clone(), process.process_labels.clone()),
            space: process.space.clone(),
            jit: process.jit.clone(),
            attached: process.attached.clone(),
            allowance: process.allowance.clone(),
        };
        if let Err(site) = self.record(sample, &view, false) {
            self.waiting.push((sample.to_owned(), view, site));
            let budget = self.settings.budget;
            while self.waiting.bytes() > budget.waiting_samples {
                self.retry_oldest(true);
                self.count_shed(Shed::WaitingSamples, budget.is_limited().into());
            }
        }
    }

    /// A sample is unwound again only once the frame that it waits for has an answer.
    pub(super) fn retry_oldest(&mut self, last_try: bool) {
        let Some((sample, mut view, site)) = self.waiting.pop() else { return };
        if view.attached.is_none() {
            view.attached = self.processes.attached(sample.pid, &view.jit);
        }
        let outcome = match !last_try && self.is_pending(&sample, &view, site) {
            true => Err(site),
            false => self.record(&sample, &view, last_try),
        };
        if let Err(site) = outcome {
            self.waiting.push((sample, view, site));
        }
    }

    /// Adds a sample to the open window, or says at which frame it is better to wait for a reply.
    fn record(&mut self, sample: &Sample, view: &ProcessView, last_try: bool) -> Result<(), Site> {
        let Some(task) = self.window.task(&view.task, &self.settings) else { return Ok(()) };
        let unwound = self.unwind(sample, view, last_try)?;
        let is_whole = self.weave(sample, unwound);
        self.count(task, sample, view, is_whole);
        Ok(())
    }

    /// Fills `self.frames`, counts what they lack, and says whether they reach their root.
    fn weave(&mut self, sample: &Sample, Unwound { is_whole, cut }: Unwound) -> bool {
        let counts = &mut self.window.counts;
        counts.crowded_out += u64::from(cut == Some(Cut::FullRing));
        counts.rationed += u64::from(cut == Some(Cut::Rationed));
        counts.given_up += u64::from(cut == Some(Cut::SlowFile));
        let native = (&*self.native, is_whole);
        let combined = self.interpreters.combine(native, sample.user.as_ref(), &mut self.frames);
        if let Some(address) = combined.unattached_at {
            self.processes.notice_runtime(sample.pid, address, Evidence::Sampled);
        }
        if let Some(problem) = combined.problem {
            *counts.uninterpreted.entry(problem).or_default() += 1;
        }
        combined.is_whole
    }

    /// When memory is short, only the leaf is kept.
    fn count(&mut self, task: u32, sample: &Sample, view: &ProcessView, is_whole: bool) {
        let depth = sample.kernel_stack.len() + self.frames.len();
        let kept = if depth <= 1 || self.has_room_for_callers() { depth } else { 1 };
        self.count_shed(Shed::Callers, (kept < depth).into());
        let kernel_frames = &sample.kernel_stack[..kept.min(sample.kernel_stack.len())];
        let frames = (kernel_frames, &self.frames[..kept - kernel_frames.len()]);
        self.window.add(task, sample, frames, view, is_whole && kept == depth, &mut self.kernel);
    }
}
