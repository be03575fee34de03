//! The runtimes of one process, and what each adds to its stacks.

use std::rc::Rc;

use super::interpreter::GeneratedFrame;
use super::perf_map::Jit;
use super::reader::Reader;
use super::{Frames, Loaded, Weaver};
use crate::model::{
    Address, Origin, Owner, Pid, Region, Sample, Uninterpreted, UserFrame, UserStack, limits,
};
use crate::unwind::{Code, Rule, Site};

#[derive(Clone)]
pub struct Attached {
    pub loaded: Loaded,
    /// Only a runtime whose frames are on the native stack has one, if it can be read.
    pub reader: Option<Rc<dyn Reader>>,
}

/// A sample that waits keeps the list of its own moment, so it is copied on each change.
#[derive(Clone, Default)]
pub struct Runtimes(Rc<[Attached]>);

/// What the runtimes have made of a stack.
pub struct Outcome {
    pub is_whole: bool,
    /// Why frames are missing, and the title of the runtime whose they are.
    pub problem: Option<(Uninterpreted, String)>,
    /// An address in a runtime that runs and is not attached. Its process may have forked before the
    /// parent's file was found, for one.
    pub unattached_at: Option<Address>,
}

impl Attached {
    pub fn new(pid: Pid, loaded: Loaded) -> Self {
        let reader = loaded.runtime().and_then(|runtime| match &runtime.frames {
            Frames::Unwound(unwinding) => Some((unwinding.start)(pid, loaded.attachment()?)),
            Frames::Woven(_) => None,
        });
        Self { loaded, reader }
    }

    fn claims_all_code(&self) -> bool {
        let frames = self.loaded.runtime().map(|it| &it.frames);
        matches!(frames, Some(Frames::Unwound(unwinding)) if unwinding.claims_all_code)
    }

    fn generated_code(
        &self,
        site: Site,
        region: &Region,
        sample: &Sample,
        jit: &Jit,
    ) -> Option<Code> {
        let Frames::Woven(interpreter) = &self.loaded.runtime()?.frames else {
            return self.reader.as_ref()?.code(site, false, sample);
        };
        let (readable, base) = (self.loaded.readable().ok()?, self.loaded.base()?);
        let frame =
            GeneratedFrame { interpreter: &self.loaded, readable, site, region, sample, jit };
        let claim = (interpreter.claim)(&frame)?;
        let owner = Owner { base, role: claim.role, hides_line: claim.hides_line };
        Some(jit.rule(site.address, sample).map_or(Code::Pending, |rule| {
            Code::Generated(claim.shape.map_or(rule, Rule::Shape), Some(owner))
        }))
    }

    /// Why the stack lacks names of a runtime whose frames are on it.
    fn undescribed(&self, frames: &[UserFrame]) -> Option<Uninterpreted> {
        let mapping = self.loaded.runtime()?.mapping;
        let refusal = || match &self.reader {
            Some(reader) => reader.status().err().map(|(reason, _)| reason),
            None => Some(why_unread(&self.loaded)),
        };
        frames.iter().find_map(|frame| match &frame.origin {
            Origin::Described(it) if it.name.is_err() && it.module == mapping => {
                refusal().or(Some(Uninterpreted::Unreadable))
            }
            Origin::Generated(None) => refusal(),
            _ => None,
        })
    }
}

fn why_unread(loaded: &Loaded) -> Uninterpreted {
    loaded.readable().err().unwrap_or(Uninterpreted::NotAttached)
}

impl Runtimes {
    pub fn iter(&self) -> impl Iterator<Item = &Attached> {
        self.0.iter()
    }

    pub fn has(&self, loaded: &Loaded) -> bool {
        self.iter().any(|it| it.loaded == *loaded)
    }

    /// A process can map more than it runs, as when an extension links `libpython`.
    pub fn has_room_for(&self, loaded: &Loaded) -> bool {
        let alike =
            self.iter().filter(|it| it.loaded.readable().is_ok() == loaded.readable().is_ok());
        alike.count() < limits::RUNTIMES_IN_A_PROCESS
    }

    pub fn add(&mut self, attached: Attached) {
        let mut all: Vec<_> = self.iter().cloned().chain([attached]).collect();
        all.sort_by_key(Attached::claims_all_code);
        self.0 = all.into();
    }

    /// Returns those that it has taken out.
    pub fn remove(&mut self, is_gone: impl Fn(&Attached) -> bool) -> Vec<Attached> {
        let (gone, kept): (Vec<_>, Vec<_>) = self.iter().cloned().partition(is_gone);
        self.0 = kept.into();
        gone
    }

    /// The step out of generated code, if one of the runtimes knows that code for its own.
    pub fn generated_code(
        &self,
        site: Site,
        region: &Region,
        sample: &Sample,
        jit: &Jit,
    ) -> Option<Code> {
        self.iter().find_map(|it| it.generated_code(site, region, sample, jit))
    }

    /// The reader of the runtime in a file, if that file has frames which only it can step out of.
    pub fn reader_in(&self, file: &Loaded) -> Option<&dyn Reader> {
        file.readable().ok()?.evaluator.as_ref()?.first()?;
        self.iter().find(|it| it.reader.is_some() && it.loaded == *file)?.reader.as_deref()
    }

    /// The step out of a runtime's own builtins. `file` is as the site's mapping has it.
    pub fn builtin(&self, file: &Loaded, site: Site, sample: &Sample) -> Option<Code> {
        file.has_evaluator_at(site.address).filter(|&is_inside| is_inside)?;
        self.reader_in(file)?.code(site, true, sample)
    }

    /// Weaves each interpreter's frames into the native ones. `in_stack` has the runtimes whose files
    /// those are in: a thread that has no native frame of an interpreter's misses nothing.
    pub fn weave(
        &self,
        weaver: &mut Weaver,
        user: &UserStack,
        in_stack: &[Loaded],
        frames: &mut Vec<UserFrame>,
        mut is_whole: bool,
    ) -> Outcome {
        // Code outside an evaluator proves little: a library's constructors run though it is never used.
        let runs = |it: &Loaded| {
            let is_running = |at| it.has_evaluator_at(at).unwrap_or_else(|| it.has_code_at(at));
            self.0.is_empty() || it.is_unwound() || frames.iter().any(|it| is_running(it.address))
        };
        let stranger = in_stack.iter().find(|it| !self.has(it) && runs(it));
        let has_unclaimed = || frames.iter().any(|it| matches!(it.origin, Origin::Generated(None)));
        let mut problem = stranger
            .filter(|it| !it.is_unwound() || has_unclaimed())
            .map(|it| (why_unread(it), it));
        for attached @ Attached { loaded, .. } in self.iter() {
            let walked = || user.walked_by(loaded.number()?, loaded.base()?);
            let missing = match loaded.runtime().map(|it| (&it.frames, walked())) {
                Some((Frames::Unwound(_), ..)) => attached.undescribed(frames),
                Some((Frames::Woven(interpreter), Some(walked))) => weaver
                    .weave(loaded, interpreter, walked, frames, &mut is_whole)
                    .filter(|_| in_stack.contains(loaded)),
                _ => in_stack.contains(loaded).then(|| why_unread(loaded)),
            };
            problem = problem.or(missing.map(|reason| (reason, loaded)));
        }
        let problem = problem.map(|(reason, loaded)| (reason, loaded.title().to_owned()));
        Outcome { is_whole, problem, unattached_at: stranger.map(|it| it.address) }
    }
}
