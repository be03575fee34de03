//! A sample's way into the open window: unwind, weave, count.

use super::moments::Taken;
use super::unwinding::{Cut, Unwound};
use super::waits::{Part, Sampled, Session};
use super::{Pipeline, ProcessView, Task};
use crate::model::{
    Cause, EventKind, Origin, Sample, Shed, Tally, Uninterpreted, Wait, WaitId, WaitStage,
    WaitState,
};
use crate::process::Process;
use crate::profile::Loss;
use crate::unwind::{Registers, Site};

impl Pipeline {
    /// `None` for our own code, on its way to starting a command.
    pub(super) fn view(&mut self, sample: &Sample) -> Option<ProcessView> {
        let process = Some(self.processes.sampled(sample)).filter(|it| !it.is_launcher)?;
        Some(ProcessView::of(Task::new(sample, process, &self.settings), process))
    }

    pub(super) fn sample(&mut self, sample: &Sample) {
        if self.waits.is_past_the_end(sample) {
            return;
        }
        if sample.is_outsider {
            let Self { window, processes, settings, .. } = self;
            let key = (
                sample.tid,
                sample.incarnation.started,
                sample.cgroup_set,
                sample.is_kernel_thread,
            );
            let task = || Task::new(sample, &processes.outsider(sample), settings);
            let task = window.others.outsiders.entry(key).or_insert_with(task).clone();
            self.record(sample, &ProcessView::of(task, &Process::default()), true).ok();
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
        if let Some(ended) = sample.waking {
            return self.record_waker(ended, sample, view, last_try);
        }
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
                let stack = self.count((task, Some(sample.weight)), sample, view, is_whole);
                self.keep_moment(Taken { follows: view.follows, ..Taken::of(sample, stack) });
                if sample.event == EventKind::Memory {
                    self.window.recent_growth.add(sample, stack);
                } else if self.settings.events.contains(&EventKind::Wait) {
                    self.window.threads.insert(sample.tid, task);
                }
            }
        }
        Ok(())
    }

    /// One that `--where` rules out keeps only its labels and the kernel's frames. What its stack lacks
    /// is not counted, since it is no sample.
    fn record_waker(
        &mut self,
        ended: WaitId,
        sample: &Sample,
        view: &ProcessView,
        last_try: bool,
    ) -> Result<(), Site> {
        if self.window.is_overflowing(&self.settings) || self.window.moments.has_given_up() {
            return Ok(());
        }
        let (task, mut is_whole) = (self.window.intern_task(&view.task, &self.settings), true);
        self.frames.clear();
        if sample.user.is_some() && !self.window.tasks[task as usize] {
            let unwound = self.unwind(sample, view, last_try)?;
            (is_whole, _) = self.add_runtimes(sample, view, unwound.is_whole);
        }
        let stack = self.count((task, None), sample, view, is_whole);
        self.window
            .others
            .wakers
            .insert(ended, Sampled { thread: sample.tid, stack, time: sample.time });
        Ok(())
    }

    /// For a sample that `--where` rules out, or that the window has no room for.
    fn leave_out(&mut self, sample: &Sample, who: &Task) {
        let parts = sample.wait.map(|wait| self.waits.count(sample, wait));
        let weight = parts.map_or(sample.weight, |[one, other]| one.weight + other.weight);
        self.lose(Loss::WindowFull, who, Tally { samples: 1, weight });
    }

    /// Completes `self.frames`, counts what they lack, and says whether they reach their root. `None`
    /// is for a parked thread that is to be read again.
    fn weave(&mut self, sample: &Sample, view: &ProcessView, unwound: Unwound) -> Option<bool> {
        let (cut, (is_whole, problem)) =
            (unwound.cut, self.add_runtimes(sample, view, unwound.is_whole));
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

    /// Says whether the frames then reach their root, and why some runtime's are missing.
    fn add_runtimes(
        &mut self,
        sample: &Sample,
        view: &ProcessView,
        is_whole: bool,
    ) -> (bool, Option<(Uninterpreted, String)>) {
        let Some(user) = sample.user.as_ref().filter(|user| !user.was_crowded_out) else {
            return (is_whole, None);
        };
        let Self { weaver, in_stack, frames, .. } = self;
        let outcome = view.runtimes.weave(weaver, user, in_stack, frames, is_whole);
        outcome.unattached_at.inspect(|&at| self.processes.notice_runtime(sample.pid, at));
        (outcome.is_whole, outcome.problem)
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
        let mut parts = self.waits.count(sample, wait);
        parts.sort_by_key(|part| part.weight);
        for part in parts.iter().filter(|part| part.weight > 0) {
            let cause = match part.state {
                WaitState::Runnable => wait.is_throttled.then_some(Cause::Quota),
                _ => sample.call.as_ref().map(|call| call.cause.clone()),
            };
            let who = who.in_wait(part, cause.unwrap_or_default());
            let task = self.window.intern_task(&who, &self.settings);
            let &Part { weight, end, length, goes_on: follows, .. } = part;
            let stack = self.count((task, Some(weight)), sample, view, is_whole);
            self.window.threads.insert(sample.tid, task);
            let taken = Taken {
                weight,
                end,
                since: wait.since,
                length,
                follows,
                ..Taken::of(sample, stack)
            };
            let moment = self.keep_moment(taken);
            if let WaitStage::Short { is_coarse: true, .. } = wait.stage {
                self.window
                    .short_waits
                    .entry(sample.tid)
                    .or_default()
                    .push((stack, moment, weight));
            }
            if let Some((moment, user)) =
                moment.zip(sample.user.as_ref()).filter(|_| follows && who.is_session())
            {
                let (server, is_in_transaction) =
                    (user.layout.start_stack, self.waits.is_in_transaction(sample));
                self.window.others.sessions.push(Session { moment, server, is_in_transaction });
            }
        }
    }

    /// Returns its index, if moments are kept.
    fn keep_moment(&mut self, taken: Taken) -> Option<usize> {
        self.settings.keeps_moments.then(|| self.window.moments.push(taken))
    }

    /// Returns the stack's index. When memory is short, only the leaf is kept.
    fn count(
        &mut self,
        who: (u32, Option<u64>),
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
