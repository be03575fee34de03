//! Finds the unwind rule for each frame of a sample: in its file, or from the runtime that made it.

use std::rc::Rc;

use super::meter::Meter;
use super::{Pipeline, ProcessView};
use crate::model::{Address, Sample};
use crate::process::{Lookup, Mapping, Module};
use crate::runtimes::Runtimes;
use crate::runtimes::perf_map::Jit;
use crate::unwind::{Code, End, Rule, SimpleRule, Site, Source, take_effort, unwind};

/// A stack's frames are counted for this many runtimes at most.
const RUNTIMES_IN_A_STACK: usize = 8;

pub struct Unwound {
    pub is_whole: bool,
    pub cut: Option<Cut>,
}

/// Why a stack that might have been followed to its root was not.
#[derive(Clone, Copy, PartialEq)]
pub enum Cut {
    FullRing,
    Rationed,
    SlowFile,
}

/// The rules for one sample's frames.
struct SampleRules<'a> {
    pipeline: &'a mut Pipeline,
    sample: &'a Sample<'a>,
    view: &'a ProcessView,
    meter: Meter<'a>,
    last_try: bool,
    /// The last frame's, and its file if that alone has the rules there.
    mapping: Option<&'a Rc<Mapping>>,
    module: Option<Rc<Module>>,
    pending: Option<Site>,
    is_rationed: bool,
}

impl Source for SampleRules<'_> {
    fn code(&mut self, site: Site) -> Code {
        let Self { sample, view, .. } = *self;
        let mapping = match self.mapping.filter(|it| it.region.range.contains(&site.address)) {
            Some(mapping) => mapping,
            None => match view.space.find(site.address, sample.time) {
                Lookup::Found(found) => self.enter(found),
                Lookup::Missing(_) => return Code::Unmapped,
                Lookup::Pending => {
                    self.pending = Some(site);
                    return Code::Pending;
                }
            },
        };
        self.is_rationed |= self.meter.is_over();
        if self.is_rationed {
            return Code::Mapped(Rule::STOP);
        }
        let code = self.pipeline.code(mapping, site, sample, view);
        self.meter.charge(take_effort());
        if !matches!(code, Code::Pending) {
            return code;
        }
        self.pending = Some(site);
        if self.last_try { Code::Mapped(Rule::STOP) } else { code }
    }

    #[inline]
    fn simple_rule(&self, inside: Address) -> Option<SimpleRule> {
        let region = &self.mapping?.region;
        let module = self.module.as_ref().filter(|_| region.range.contains(&inside))?;
        module.simple_rule(region.file_offset(inside))
    }
}

impl<'a> SampleRules<'a> {
    fn enter(&mut self, mapping: &'a Rc<Mapping>) -> &'a Rc<Mapping> {
        let (runtime, in_stack) = (mapping.runtime(), &mut self.pipeline.in_stack);
        let has_builtins =
            runtime.as_ref().is_some_and(|it| self.view.runtimes.reader_in(it).is_some());
        in_stack.extend(
            runtime.filter(|it| in_stack.len() < RUNTIMES_IN_A_STACK && !in_stack.contains(it)),
        );
        let backing = mapping.backing.as_ref().filter(|_| !has_builtins);
        self.module = backing.and_then(|backing| backing.module().ok());
        self.mapping.insert(mapping)
    }
}

impl Pipeline {
    /// Fills `self.frames`, or says at which frame to wait.
    pub(super) fn unwind(
        &mut self,
        sample: &Sample,
        view: &ProcessView,
        last_try: bool,
    ) -> Result<Unwound, Site> {
        self.in_stack.clear();
        self.frames.clear();
        let Some(user) = &sample.user else { return Ok(Unwound { is_whole: true, cut: None }) };
        let (mut frames, total) = (std::mem::take(&mut self.frames), self.allowance.clone());
        let mut rules = SampleRules {
            meter: Meter::start(&view.allowance, &total, self.now),
            pipeline: self,
            sample,
            view,
            last_try,
            mapping: None,
            module: None,
            pending: None,
            is_rationed: false,
        };
        let end = unwind(user, &mut frames, &mut rules);
        let SampleRules { pending, is_rationed, .. } = rules;
        self.frames = frames;
        let cut = match pending {
            Some(site) if end == End::Pending && !last_try => return Err(site),
            _ if end == End::Root => None,
            _ if user.was_crowded_out => Some(Cut::FullRing),
            _ if is_rationed => Some(Cut::Rationed),
            pending => pending.map(|_| Cut::SlowFile),
        };
        Ok(Unwound { is_whole: end == End::Root, cut })
    }

    pub(super) fn is_pending(&mut self, sample: &Sample, view: &ProcessView, site: Site) -> bool {
        let is_pending = match view.space.find(site.address, sample.time) {
            Lookup::Found(it) => matches!(self.code(it, site, sample, view), Code::Pending),
            lookup => matches!(lookup, Lookup::Pending),
        };
        Meter::start(&view.allowance, &self.allowance, self.now).charge(take_effort());
        is_pending
    }

    #[inline]
    fn code(&mut self, at: &Rc<Mapping>, site: Site, sample: &Sample, view: &ProcessView) -> Code {
        let task = (sample.pid, sample.tid);
        match view.jit.get().filter(|_| at.is_generated()) {
            _ if self.files.examine(at, task, self.now) => Code::Pending,
            Some(jit) => {
                jit.set_generator(|| Some(view.space.generator()?.0));
                let is_entered = site.callee.is_none_or(|it| !at.region.range.contains(&it));
                if is_entered && self.awaits_runtime(jit, sample, view) {
                    return Code::Pending;
                }
                let unclaimed = || Some(Code::Generated(jit.rule(site.address, sample)?, None));
                let claimed = view.runtimes.generated_code(site, &at.region, sample, jit);
                claimed.or_else(unclaimed).unwrap_or(Code::Pending)
            }
            None => (at.runtime().and_then(|file| view.runtimes.builtin(&file, site, sample)))
                .unwrap_or_else(|| self.files.code(at, site, task, sample.time)),
        }
    }

    /// Whether the file that generates the process's code may yet turn out to be a runtime that is
    /// read, or has done so since the sample.
    fn awaits_runtime(&mut self, jit: &Jit, sample: &Sample, view: &ProcessView) -> bool {
        let number = jit.generator().and_then(|it| it.read_as);
        let is_attached = |all: &Runtimes| all.iter().any(|it| it.loaded.number() == number);
        let is_awaited = number.is_some() && !is_attached(&view.runtimes);
        let Some((_, mapping)) = is_awaited.then(|| view.space.generator()).flatten() else {
            return false;
        };
        let address = mapping.region.range.start;
        if mapping.runtime().is_some() {
            self.processes.notice_runtime(sample.pid, address);
            return self.processes.runtimes(sample.pid, &view.jit).is_some_and(is_attached);
        }
        let site = Site { address, ..Site::default() };
        matches!(
            self.files.code(mapping, site, (sample.pid, sample.tid), sample.time),
            Code::Pending
        )
    }
}
