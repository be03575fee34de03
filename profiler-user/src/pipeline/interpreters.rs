//! Adds an interpreter's frames to a sample's native ones, or says why they are missing.

use crate::model::{Uninterpreted, UserFrame, UserStack, WalkEnd};
use crate::process::Running;
use crate::runtimes::{self, Calls, Reader, weave};
use crate::unwind::NativeFrame;

pub struct Interpreters {
    readers: Vec<Box<dyn Reader>>,
    calls: Calls,
}

impl Interpreters {
    pub fn new() -> Self {
        Self { readers: runtimes::readers(), calls: Calls::new() }
    }

    /// Fills `frames`, and says whether they are whole. `is_in_stack` is whether a native frame is
    /// the interpreter's: a thread that has none misses nothing.
    pub fn combine(
        &mut self,
        (native, is_whole): (&[NativeFrame], bool),
        user: Option<&UserStack>,
        (running, is_in_stack): (Option<&Running>, bool),
        frames: &mut Vec<UserFrame>,
    ) -> (bool, Option<Uninterpreted>) {
        frames.clear();
        let mut problem = None;
        if let Some((running, user)) = running.zip(user).filter(|(_, user)| !user.was_crowded_out) {
            // For a moment after an exec, the kernel still has the last program's attachment.
            let part = user
                .interpreted
                .as_ref()
                .filter(|it| running.identity() == Ok((it.runtime, it.base)));
            if let Some((part, reader)) =
                part.and_then(|it| Some((it, self.readers.get_mut(usize::from(it.runtime))?)))
            {
                self.calls.clear();
                let end = reader
                    .read(&part.bytes, &mut self.calls)
                    .map_or(WalkEnd::Broken, |()| part.end);
                let interpreter = (reader.module(), |address| running.has_code_at(address));
                let woven = weave((native, is_whole), (&self.calls, end), interpreter, frames);
                return (woven.is_whole, woven.problem.filter(|_| is_in_stack));
            }
            problem =
                is_in_stack.then(|| running.identity().err().unwrap_or(Uninterpreted::NotAttached));
        }
        frames.extend(native.iter().map(|frame| UserFrame::Native(frame.address)));
        (is_whole, problem)
    }
}
