//! What each wait was for. It follows from the sample alone: its state, its system call and its stack.

use super::signs::{Marks, Sign, Signs};
use crate::model::{Cause, WaitKind, WaitState};
use crate::pipeline::window::Window;
use crate::runtimes::waiting::Meaning;
use crate::symbols::KernelNames;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Verdict {
    pub kind: WaitKind,
    pub holds_event_loop: bool,
}

pub struct Kinds<'a> {
    pub(super) signs: Signs<'a>,
    /// By index into the window's stacks.
    known: Vec<Option<Verdict>>,
}

impl<'a> Kinds<'a> {
    pub fn new(window: &'a Window, kernel: &'a KernelNames) -> Self {
        Self { signs: Signs::new(window, kernel), known: vec![None; window.stacks.len()] }
    }

    /// Absent for a stack that is of no wait.
    pub fn of(&mut self, stack: usize) -> Option<Verdict> {
        let (state, cause) = self.signs.window.stack(stack).0.wait()?;
        Some(*self.known[stack].get_or_insert_with(|| match state {
            WaitState::Runnable => judge(state, cause, &[]),
            _ => judge(state, cause, &Vec::from_iter(self.signs.of(stack))),
        }))
    }

    pub fn is(&mut self, stack: usize, kind: WaitKind) -> bool {
        self.of(stack).is_some_and(|verdict| verdict.kind == kind)
    }
}

/// `stack` runs from the leaf.
fn judge(state: WaitState, cause: &Cause, stack: &[Sign]) -> Verdict {
    let marks: Marks = stack.iter().map(|sign| sign.marks).collect();
    let in_kernel = |mark| state == WaitState::Uninterruptible && marks.contains(mark);
    let kind = match cause {
        Cause::Quota => WaitKind::Quota,
        _ if state == WaitState::Runnable => WaitKind::Cpu,
        Cause::Sync => WaitKind::Disk,
        _ if marks.contains(Marks::FILE_SYSTEM) => WaitKind::Disk,
        _ if in_kernel(Marks::KERNEL_LOCK) => WaitKind::Lock,
        Cause::Child if state == WaitState::Uninterruptible => WaitKind::Child,
        _ if state == WaitState::Uninterruptible => WaitKind::Other,
        Cause::Client => WaitKind::Client,
        Cause::Lock => WaitKind::Lock,
        // A worker may wait for its next job on a connection to a queue.
        Cause::Peer(_) | Cause::SlowReader => match first_word(stack) {
            Some(Meaning::Is(WaitKind::Work)) if matches!(cause, Cause::Peer(_)) => WaitKind::Work,
            _ => WaitKind::Peer,
        },
        _ => match (first_word(stack), cause) {
            (Some(Meaning::Is(kind) | Meaning::Mostly(kind)), _) => kind,
            (_, Cause::Timer) => WaitKind::Timer,
            (_, Cause::Child) => WaitKind::Child,
            (_, Cause::Events | Cause::Signal) => WaitKind::Work,
            (_, Cause::Futex) if is_in_interpreter(stack) => WaitKind::Lock,
            _ => WaitKind::Other,
        },
    };
    let has_work = !matches!(kind, WaitKind::Client | WaitKind::Work);
    Verdict { kind, holds_event_loop: has_work && marks.contains(Marks::EVENT_LOOP) }
}

/// What the functions between the leaf and the program's own say.
fn first_word(stack: &[Sign]) -> Option<Meaning> {
    let mut likely = None;
    for sign in stack {
        match sign.meaning {
            Some(Meaning::Is(_)) => return sign.meaning,
            Some(Meaning::Task) => break,
            meaning => likely = meaning.or(likely),
        }
        if sign.marks.contains(Marks::PROGRAM) {
            break;
        }
    }
    likely
}

/// A script that sleeps in its interpreter's own futex, and in no known queue, is at one of its locks.
fn is_in_interpreter(stack: &[Sign]) -> bool {
    let first = stack.iter().find(|sign| sign.marks.intersects(Marks::SCRIPT | Marks::FOREIGN));
    first.is_some_and(|sign| sign.marks.contains(Marks::SCRIPT))
}

#[cfg(test)]
mod tests {
    use Meaning::{Is, Mostly};
    use WaitKind::{Lock, Other, Timer, Work};

    use super::*;

    const OWN: Sign = Sign { marks: Marks::SCRIPT.union(Marks::PROGRAM), meaning: None };

    fn library(meaning: Meaning) -> Sign {
        Sign { marks: Marks::SCRIPT, meaning: Some(meaning) }
    }

    fn kind(cause: Cause, stack: &[Sign]) -> WaitKind {
        judge(WaitState::Sleeping, &cause, stack).kind
    }

    /// The function in which a pool waits for work is also under each of its tasks.
    #[test]
    fn a_pools_task_does_not_wait_for_work() {
        let pool = library(Is(Work));
        assert_eq!(kind(Cause::Futex, &[library(Mostly(Other)), pool]), Work);
        assert_eq!(kind(Cause::Futex, &[OWN, pool]), Lock);
        assert_eq!(kind(Cause::Futex, &[library(Mostly(Other)), OWN, pool]), Other);
        assert_eq!(kind(Cause::Timer, &[library(Meaning::Task), pool]), Timer);
    }

    #[test]
    fn only_a_wait_with_work_to_do_holds_an_event_loop() {
        let stack = [OWN, Sign { marks: Marks::EVENT_LOOP, meaning: None }];
        let holds = |state, cause| judge(state, &cause, &stack).holds_event_loop;
        assert!(
            holds(WaitState::Sleeping, Cause::Timer) && !holds(WaitState::Sleeping, Cause::Events)
        );
    }
}
