//! A sample's way into the open window: unwind, weave, count.

use super::moments::Taken;
use super::unwinding::{Cut, Unwound};
use super::waits::Parts;
use super::{Pipeline, ProcessView, Task};
use crate::model::{EventKind, Origin, Sample, Shed, Tally, Time, Wait, WaitStage, WaitState};
use crate::profile::Loss;
use crate::unwind::{Registers, Site};

impl Pipeline {
    /// `None` for our own code, on its way to starting a command.
    pub(super) fn view(&mut self, sample: &Sample) -> Option<ProcessView> {
        let process = Some(self.processes.sampled(sample)).filter(|it| !it.is_launcher)?;
        Some(ProcessView {
            task: Task::new(sample, process, &self.settings),
            space: process.space.clone(),
            jit: process.jit.clone(),
            runtimes: process.runtimes.clone(),
            allowance: process.allowance.clone(),
            follows: false,
        })
    }

    pub(super) fn sample(&mut self, sample: &Sample) {
        if self.waits.is_past_the_end(sample) {
            return;
        }
        let Some(view) = self.view(sample) else { return };
        let view = ProcessView { follows: self.rests.follows(sample), ..view };
        if sample.event == EventKind::Memory {
            self.growth.sampled(sample, &view.task);
        }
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
        if let Some(runtimes) = self.processes.runtimes(sample.pid, &view.jit) {
            view.runtimes = runtimes.clone();
        }
        let outcome = match !last_try && self.is_pending(&sample, &view, site) {
            true => Err(site),
            false => self.record(&sample, &view, last_try),
        };
        if let Err(site) = outcome {
            self.waiting.push((sample, view, site));
        }
    }

    /// Has the sampled pages of moved code compared with their files again.
    pub(super) fn check_copies(&mut self) {
        for window in self.closed.iter().chain([&self.window]) {
            for copy in &window.copies {
                self.files.check_copy(copy, self.now, !copy.is_checked_to(window.end));
            }
        }
    }

    /// Adds a sample to the open window, or says at which frame it is better to wait for a reply.
    fn record(&mut self, sample: &Sample, view: &ProcessView, last_try: bool) -> Result<(), Site> {
        let go_labels = self.waits.go_labels(sample);
        let labelled =
            go_labels.map(|it| view.task.in_goroutine(self.window.go_labels.admit(sample.pid, it)));
        let who = labelled.as_ref().unwrap_or(&view.task);
        let Some(task) = self.window.task(who, &self.settings) else {
            self.leave_out(sample, who);
            return Ok(());
        };
        let is_whole = if let Some((frames, is_whole)) = self.waits.known_stack(sample) {
            self.frames.clone_from(frames);
            *is_whole
        } else {
            let unwound = self.unwind(sample, view, last_try)?;
            let is_whole = match is_on_new_stack(sample) {
                true => self.keep_only_leaf(sample),
                false => self.weave(sample, view, unwound),
            };
            let Some(is_whole) = is_whole else { return Ok(()) };
            is_whole
        };
        match sample.wait {
            Some(wait) => self.count_wait(who, wait, sample, view, is_whole),
            None => {
                let stack = self.count((task, sample.weight), sample, view, is_whole);
                self.keep_moment((stack, sample.weight), sample, sample.time, view);
                if sample.event == EventKind::Memory {
                    self.window.recent_growth.add(sample, stack);
                } else if self.settings.events.contains(&EventKind::Wait) {
                    self.window.threads.insert(sample.tid, task);
                }
            }
        }
        Ok(())
    }

    /// For a sample that `--where` rules out, or that the window has no room for.
    fn leave_out(&mut self, sample: &Sample, who: &Task) {
        let parts = sample.wait.map(|wait| self.waits.count(sample, wait).weights);
        let weight = parts.map_or(sample.weight, |[one, other]| one.1 + other.1);
        self.lose(Loss::WindowFull, who, Tally { samples: 1, weight });
    }

    /// Completes `self.frames`, counts what they lack, and says whether they reach their root. `None`
    /// is for a parked thread that is to be read again.
    fn weave(&mut self, sample: &Sample, view: &ProcessView, unwound: Unwound) -> Option<bool> {
        let (Unwound { mut is_whole, cut }, mut problem) = (unwound, None);
        if let Some(user) = sample.user.as_ref().filter(|user| !user.was_crowded_out) {
            let Self { weaver, in_stack, frames, .. } = self;
            let outcome = view.runtimes.weave(weaver, user, in_stack, frames, is_whole);
            outcome.unattached_at.inspect(|&at| self.processes.notice_runtime(sample.pid, at));
            (is_whole, problem) = (outcome.is_whole, outcome.problem);
        }
        self.waits.accept(sample, (&self.frames, is_whole), problem.is_some()).then_some(())?;
        let counts = &mut self.window.counts;
        counts.crowded_out += u64::from(cut == Some(Cut::FullRing));
        counts.rationed += u64::from(cut == Some(Cut::Rationed));
        counts.given_up += u64::from(cut == Some(Cut::SlowFile));
        if let Some(problem) = problem {
            *counts.uninterpreted.entry(problem).or_default() += 1;
        }
        Some(is_whole)
    }

    /// As [`Self::weave`], for a thread that has made no call yet. The unwind tables describe its
    /// creator's frame, and would find a caller in whatever is at the top of the new stack.
    fn keep_only_leaf(&mut self, sample: &Sample) -> Option<bool> {
        self.frames.truncate(1);
        self.frames.iter_mut().for_each(|leaf| leaf.origin = Origin::File);
        self.waits.accept(sample, (&self.frames, true), false).then_some(true)
    }

    /// A wait is a sleep and then a wait for a CPU, and each counts under its own state.
    fn count_wait(
        &mut self,
        who: &Task,
        wait: Wait,
        sample: &Sample,
        view: &ProcessView,
        is_whole: bool,
    ) {
        let Parts { mut weights, length } = self.waits.count(sample, wait);
        let ended = self.waits.end.map_or(sample.time, |end| end.min(sample.time));
        let woken = Time(ended.0.saturating_sub(weights[1].1));
        weights.sort_by_key(|&(_, weight)| weight);
        for (state, weight) in weights.into_iter().filter(|&(_, weight)| weight > 0) {
            let task = self.window.intern_task(&who.in_wait(state, &length), &self.settings);
            let stack = self.count((task, weight), sample, view, is_whole);
            self.window.threads.insert(sample.tid, task);
            let end = if state == WaitState::Runnable { ended } else { woken };
            let moment = self.keep_moment((stack, weight), sample, end, view);
            if wait.stage == WaitStage::Short {
                self.window.short_waits.insert(sample.tid, (stack, moment));
            }
        }
    }

    /// Returns its index, if moments are kept.
    fn keep_moment(
        &mut self,
        (stack, weight): (usize, u64),
        &Sample { tid: thread, time, .. }: &Sample,
        end: Time,
        &ProcessView { follows, .. }: &ProcessView,
    ) -> Option<usize> {
        let taken = Taken { stack: stack as u32, thread, time, end, weight, follows };
        self.settings.keeps_moments.then(|| self.window.moments.push(taken))
    }

    /// Returns the stack's index. When memory is short, only the leaf is kept.
    fn count(
        &mut self,
        who: (u32, u64),
        sample: &Sample,
        view: &ProcessView,
        is_whole: bool,
    ) -> usize {
        let depth = sample.kernel_stack.len() + self.frames.len();
        let kept = if depth <= 1 || self.has_room_for_callers() { depth } else { 1 };
        self.count_shed(Shed::Callers, (kept < depth).into());
        let kernel_frames = &sample.kernel_stack[..kept.min(sample.kernel_stack.len())];
        let frames = (kernel_frames, &self.frames[..kept - kernel_frames.len()]);
        let is_whole = is_whole && kept == depth;
        self.window.add(who, sample, frames, view, is_whole, &mut self.kernel)
    }
}

/// Whether it is the first wait of a task that was given a stack of its own, as a fork's child is not.
fn is_on_new_stack(sample: &Sample) -> bool {
    let creators = sample.wait.and_then(|wait| wait.creators_stack);
    creators
        .zip(sample.user.as_ref())
        .is_some_and(|(creators, user)| Registers::at_sample(user).sp() != Some(creators.0))
}
