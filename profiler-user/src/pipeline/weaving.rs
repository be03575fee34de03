//! Adds an interpreter's frames to a sample's native ones, or says why they are missing.

use std::rc::Rc;

use foldhash::{HashMap, HashSet};

use crate::model::{
    Address, FrameShape, Sample, Uninterpreted, Unnamed, UserFrame, UserStack, WalkEnd,
};
use crate::process::{Attached, LoadedRuntime, Mapping};
use crate::runtimes::perf_map::Jit;
use crate::runtimes::{Call, Calls, Instance, Native, Woven, weave};
use crate::unwind::{Code, Memory, NativeFrame, Rule, Site};

/// Of the interpreters that one stack has frames in, this many are told apart.
const MOST_IN_A_STACK: usize = 8;

#[derive(Default)]
pub struct Interpreters {
    /// The one that the process of the sample at hand had attached.
    attached: Option<LoadedRuntime>,
    instance: Option<Rc<dyn Instance>>,
    /// Those whose files that sample has native frames in, innermost first.
    in_stack: Vec<LoadedRuntime>,
    /// Its native frames that only stand for interpreted ones.
    trampolines: HashSet<Address>,
    /// Those in code that the attached interpreter compiled, and whether a perf map names each.
    compiled: HashMap<Address, bool>,
    /// Its innermost frame, if that is in generated code whose name has not come yet.
    unnamed_leaf: Option<Address>,
    /// It has a frame in generated code that the attached runtime has not named.
    has_undescribed: bool,
    calls: Calls,
}

pub struct Combined {
    pub is_whole: bool,
    /// Why frames are missing, and the title of the interpreter whose they are.
    pub problem: Option<(Uninterpreted, String)>,
    /// An address in an interpreter that runs, and is not the one attached. Its process may have
    /// forked before the parent's file was found, for one.
    pub unattached_at: Option<Address>,
}

impl Interpreters {
    /// Before a sample is unwound.
    pub fn begin(&mut self, attached: Option<&Attached>) {
        self.attached = attached.map(|it| it.loaded.clone());
        self.instance = attached.and_then(|it| it.instance.clone());
        self.in_stack.clear();
        self.trampolines.clear();
        self.compiled.clear();
        (self.unnamed_leaf, self.has_undescribed) = (None, false);
    }

    /// The sample has a frame in this mapping.
    #[inline]
    pub fn notice(&mut self, mapping: &Mapping) {
        if let Some(loaded) = LoadedRuntime::in_mapping(mapping)
            && self.in_stack.len() < MOST_IN_A_STACK
            && !self.in_stack.contains(&loaded)
        {
            self.in_stack.push(loaded);
        }
    }

    /// The attached runtime as this mapping has it, if [`Self::builtin`] may have answers there.
    /// V8 has its builtins in two places.
    #[inline]
    pub fn builtins_in(&self, mapping: &Mapping) -> Option<LoadedRuntime> {
        let attached = self.attached.as_ref().filter(|it| it.is_unwound())?;
        LoadedRuntime::in_mapping(mapping).filter(|it| it == attached)
    }

    /// Asks the attached runtime about an address in a file, if that is in its evaluator.
    #[inline]
    pub fn builtin(&mut self, mapping: &Mapping, site: Site, sample: &Sample) -> Option<Code> {
        let loaded = self.builtins_in(mapping)?;
        loaded.has_evaluator_at(site.address).filter(|&is_inside| is_inside)?;
        let code = self.instance.as_ref()?.builtin(site, sample)?;
        self.has_undescribed |= matches!(&code, Code::Described(it, _) if it.name.is_err());
        Some(code)
    }

    /// Asks the attached runtime, and then the perf map. An interpreter's trampolines are known even
    /// without their names: a jitdump is written late, and a forked child is inside some that only
    /// its parent has named.
    pub fn generated_code(
        &mut self,
        (jit, mapping): (&Jit, &Mapping),
        site @ Site { address, callee, .. }: Site,
        sample: &Sample,
    ) -> Code {
        let own = self.instance.as_ref().and_then(|instance| instance.code(site, sample));
        if let Some(Code::Described(described, next)) = own {
            self.has_undescribed |= described.name.is_err();
            return Code::Described(described, next);
        }
        if let Some((shape, is_evaluators)) = self.compiled_frame(mapping, site, sample) {
            if matches!(jit.code(site, sample), Some(Code::Pending)) {
                return Code::Pending;
            }
            let is_named = jit.at(address, sample.time).is_ok();
            self.compiled.insert(address, is_named);
            if !is_evaluators && !is_named {
                self.trampolines.insert(address);
            }
            return Code::Mapped(Rule::Shape(shape));
        }
        self.has_undescribed |=
            own.is_none() && self.instance.as_ref().is_none_or(|it| it.status().is_err());
        let code = own.or_else(|| jit.code(site, sample)).unwrap_or(Code::Mapped(Rule::UNKNOWN));
        let called = callee.and_then(|at| self.in_stack.iter().find(|it| it.has_code_at(at)));
        let owner = called.or(self.attached.as_ref());
        let Some(trampolines) = owner.and_then(LoadedRuntime::trampolines) else { return code };
        let is_trampoline = match jit.at(address, sample.time) {
            Ok(function) => function.code.name.starts_with(&trampolines.prefix),
            // A process that describes none of its code has not turned them on.
            Err(reason) if reason != Unnamed::NotInJitMap && !jit.has_dump() => false,
            Err(_) => {
                self.unnamed_leaf = self.unnamed_leaf.or(callee.is_none().then_some(address));
                called.is_some()
            }
        };
        if !is_trampoline {
            return code;
        }
        self.trampolines.insert(address);
        // Trampolines have mappings of their own.
        self.trampolines.extend(self.unnamed_leaf.filter(|at| mapping.region.range.contains(at)));
        match (code, called.and(trampolines.shape)) {
            (Code::Mapped(_), Some(shape)) => Code::Mapped(Rule::Shape(shape)),
            (code, _) => code,
        }
    }

    /// The frame's shape and whether it is the evaluator's, if the attached interpreter compiled the code.
    fn compiled_frame(
        &self,
        mapping: &Mapping,
        site: Site,
        sample: &Sample,
    ) -> Option<(FrameShape, bool)> {
        let (attached, sp) = self.attached.as_ref().zip(site.sp)?;
        let compiled =
            attached.compiled().filter(|it| it.is_evaluators != mapping.region.is_anonymous())?;
        let memory = Memory::of(sample.user.as_ref()?);
        let fitted = |shape: &FrameShape| {
            let &FrameShape::Sized { depth, saved_fp } = shape else { return None };
            let slot = sp.checked_add(depth.into())?;
            attached.has_code_at(Address(memory.word(slot)?)).then_some(())?;
            let is_linked = depth > 0 && site.fp == Some(slot - 8);
            Some(FrameShape::Sized { depth, saved_fp: if is_linked { 1 } else { saved_fp } })
        };
        Some((compiled.shapes.iter().find_map(fitted)?, compiled.is_evaluators))
    }

    /// Fills `frames`. A thread that has no native frame of an interpreter's misses nothing.
    pub fn combine(
        &mut self,
        (native, is_whole): (&[NativeFrame], bool),
        user: Option<&UserStack>,
        frames: &mut Vec<UserFrame>,
    ) -> Combined {
        // The innermost interpreter that runs is the one to read. Code outside an evaluator proves
        // less: a library's constructors run though it is never used.
        let rank = |it: &LoadedRuntime| {
            native.iter().enumerate().find_map(|(depth, frame)| {
                let is_known = it.has_evaluator_at(frame.address);
                let runs = is_known.unwrap_or_else(|| it.has_code_at(frame.address));
                runs.then_some((is_known.is_none(), depth))
            })
        };
        let (in_stack, attached) = (std::mem::take(&mut self.in_stack), self.attached.take());
        let others = in_stack.iter().filter(|it| Some(*it) != attached.as_ref());
        let other = others.filter(|it| rank(it).is_some()).min_by_key(|it| rank(it));
        let successor = other
            .filter(|it| attached.as_ref().and_then(rank).is_none_or(|own| rank(it) < Some(own)));
        let loaded = attached.as_ref().or(successor).or(in_stack.first());

        frames.clear();
        let user = user.filter(|user| !user.was_crowded_out);
        let woven = loaded
            .filter(|it| !it.is_unwound())
            .zip(user)
            .and_then(|(loaded, user)| self.weave(loaded, (native, is_whole), user, frames));
        // Trampolines stay where they are the only names that there are.
        if !frames.iter().any(|frame| matches!(frame, UserFrame::Interpreted(..))) {
            frames.clear();
            frames.extend(native.iter().map(NativeFrame::user_frame));
        }

        let unread = |it: &LoadedRuntime| it.identity().err().unwrap_or(Uninterpreted::NotAttached);
        let own_problem = loaded.and_then(|loaded| {
            let problem = match (&woven, &self.instance) {
                _ if loaded.is_unwound() && !self.has_undescribed => None,
                (_, Some(instance)) if loaded.is_unwound() => {
                    Some(instance.status().map_or_else(|it| it.0, |_| Uninterpreted::Unreadable))
                }
                _ if !loaded.is_unwound() && !in_stack.contains(loaded) => None,
                (Some(woven), _) => woven.problem,
                (None, _) => Some(unread(loaded)),
            };
            Some((problem?, loaded))
        });
        let problem = own_problem
            .or(other.filter(|_| other != loaded).map(|it| (unread(it), it)))
            .filter(|_| user.is_some());
        let combined = Combined {
            is_whole: woven.map_or(is_whole, |woven| woven.is_whole),
            problem: problem.map(|(reason, loaded)| (reason, loaded.title().to_owned())),
            unattached_at: successor
                .or(loaded.filter(|_| attached.is_none()))
                .map(LoadedRuntime::address),
        };
        self.in_stack = in_stack;
        combined
    }

    /// `None` if the sample's frames were not read from this interpreter.
    fn weave(
        &mut self,
        loaded: &LoadedRuntime,
        (mut native, is_whole): (&[NativeFrame], bool),
        user: &UserStack,
        frames: &mut Vec<UserFrame>,
    ) -> Option<Woven> {
        // For a moment after an exec, the kernel still has the last program's attachment.
        let part = user
            .interpreted
            .as_ref()
            .filter(|it| loaded.identity() == Ok((it.runtime, it.base)))?;
        let instance = self.instance.take()?;
        self.calls.clear();
        let end =
            instance.frames(&part.bytes, &mut self.calls).map_or(WalkEnd::Broken, |()| part.end);
        let compiles_in_place = loaded.compiled().is_some_and(|it| it.is_evaluators);
        let kind = |address| match loaded.has_evaluator_at(address) {
            Some(true) => Native::Evaluator,
            _ if loaded.has_code_at(address) => Native::Own,
            _ => match self.compiled.get(&address).filter(|_| compiles_in_place) {
                Some(true) => Native::NamedEvaluator,
                Some(false) => Native::Evaluator,
                None => Native::Foreign,
            },
        };
        // Compiled code does not say where it is until it calls another function of the script's.
        let is_compiled = |frame: &NativeFrame| self.compiled.contains_key(&frame.address);
        let runner =
            native.iter().find(|it| is_compiled(it) || kind(it.address) == Native::Evaluator);
        if let Some(Call::Frame(innermost)) = self.calls.first_mut()
            && runner.is_some_and(is_compiled)
        {
            innermost.line = 0;
        }
        let stands_in = |it: &NativeFrame| {
            self.trampolines.contains(&it.address) || loaded.has_handler_at(it.address)
        };
        let kept: Vec<_>;
        if native.iter().any(stands_in) {
            kept = native.iter().filter(|frame| !stands_in(frame)).cloned().collect();
            native = &kept;
        }
        Some(weave((native, is_whole), (&self.calls, end), (instance.module(), kind), frames))
    }
}
