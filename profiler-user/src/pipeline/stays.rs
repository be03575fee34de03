//! Which of a window's sampled programs began or ended in it, and when.

use std::collections::BTreeMap;
use std::ops::Range;

use super::Task;
use super::window::Window;
use crate::profile::{Labels, hull, proto};

/// By PID and program, in nanoseconds since 1970. The window's tasks bound its size.
#[derive(Default)]
pub struct Stays(BTreeMap<(u32, u32), Range<i64>>);

impl Stays {
    /// A reader knows a program by its labels, which rules may have changed.
    pub fn add(&mut self, window: &Window, task: &Task, labels: &Labels) {
        let Ok(pid) = labels.get("pid").parse() else { return };
        let program = proto::Stay::program(&labels.get("exe"), &labels.get("build_id"));
        let span = task.lifetime.within(&(window.start..window.end));
        let span = window.dated(span.start)..window.dated(span.end);
        self.0.entry((pid, program)).and_modify(|it| *it = hull(it, &span)).or_insert(span);
    }

    /// A program that ran throughout needs no entry.
    pub fn partial(self, window: &Window) -> Vec<proto::Stay> {
        let whole = window.dated(window.start)..window.dated(window.end);
        let partial = self.0.into_iter().filter(|(_, span)| *span != whole);
        let stay =
            |((pid, program), Range { start, end })| proto::Stay { pid, program, start, end };
        partial.map(stay).collect()
    }
}
