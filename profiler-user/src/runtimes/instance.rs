//! What a runtime does for the pipeline. It does no I/O: what it needs it asks for, as a [`Query`].

use super::{Answer, Calls, Query};
use crate::model::{Attachment, Pid, Sample, Time, Uninterpreted, Unnamed};
use crate::unwind::{Code, Site};

/// What a runtime has found out about its process: its release, or why it cannot be read.
pub type Status = Result<String, (Uninterpreted, String)>;

/// One runtime in one process. Each method does nothing unless the runtime has a use for it.
#[allow(unused_variables, reason = "they name the parameters")]
pub trait Instance {
    /// The step to the caller from generated code, if that code is this runtime's. A sample that
    /// gets [`Code::Pending`] waits for the next answer.
    fn code(&self, site: Site, sample: &Sample) -> Option<Code> {
        None
    }

    /// The same from the evaluator in its file, for a runtime whose frames are on the native stack.
    fn builtin(&self, site: Site, sample: &Sample) -> Option<Code> {
        None
    }

    /// Turns what its BPF program sent into frames and anchors, innermost first. A profiled process
    /// controls every byte. `None` if the rest is malformed.
    fn frames(&self, bytes: &[u8], calls: &mut Calls) -> Option<()> {
        None
    }

    /// The mapping that its frames have in a profile.
    fn module(&self) -> &'static str;

    fn status(&self) -> Status {
        Ok(String::new())
    }

    /// Settings for its BPF program that it has read from the process, once for each change.
    fn take_attachment(&self) -> Option<Attachment> {
        None
    }

    /// Asked at each turn of the pipeline, until the instance is done.
    fn due_query(&self, now: Time) -> Option<Query> {
        None
    }

    /// Whether it has run since before `time` without throwing code away, and shows no sign of ending.
    fn is_settled(&self, time: Time) -> bool {
        false
    }

    fn answered(&self, answer: Result<Answer, Unnamed>) {}

    /// An answer can be too large to take in at once, while the rings wait.
    fn has_work(&self) -> bool {
        false
    }

    /// Does a slice of that work, and says whether samples that wait for it can go on.
    fn work(&self) -> bool {
        true
    }

    /// A window closes, and needs the names that exist by now.
    fn catch_up(&self, now: Time) {}

    /// No sample from before `time` will be asked about again.
    fn forget_before(&self, time: Time) {}

    fn thread_ended(&self, tid: Pid, time: Time) {}

    /// A thread has exited, and the process's leader has too.
    fn may_have_ended(&self, time: Time) {}

    fn ended(&self, time: Time) {}

    /// Lets go of the process's files once there is nothing more to ask, and says so.
    fn let_go_if_done(&self, now: Time) -> bool {
        true
    }

    /// The memory that it holds.
    fn bytes(&self) -> usize {
        0
    }

    /// Gives up names until it holds no more than `bytes`.
    fn shrink(&self, bytes: usize) {}
}
