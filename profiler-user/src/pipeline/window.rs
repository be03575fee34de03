//! The samples of one stretch of time, counted by stack. Frames are (source, position) pairs:
//! names come when the window closes.

use std::rc::Rc;
use std::sync::Arc;

use bytes::Bytes;
use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};

use super::go_labels::SeenGoLabels;
use super::growth::RecentGrowth;
use super::live::Shown;
use super::moments::Moments;
use super::vitals::Roll;
use super::waits::Others;
use super::{ProcessView, Settings, Task};
use crate::model::{
    Address, Described, FileOffset, Function, Line, Origin, Pid, Region, Sample, Tally, Time,
    Unnamed, UserFrame, limits,
};
use crate::process::{Backing, CopiedCode, Lookup, Mapping, Module};
use crate::profile::{Counts, Loss, Resident};
use crate::runtimes::perf_map::Jit;
use crate::symbols::{Era, GeneratedCode, KernelNames};

/// Where frames are.
pub enum Source {
    /// Positions are file offsets. The region is the first that was seen of all that are alike.
    File(Region, Rc<Module>),
    /// As `File`, for a copy of its code, whose pages may turn out to have been patched.
    Copied(Region, Rc<Module>, Rc<CopiedCode>),
    /// As `File`, for one that had not been found when it was first sampled.
    Unfound(Region, Rc<Backing>),
    /// For the rest, positions are addresses.
    Generated(Region, Option<Rc<Jit>>),
    /// Named by its runtime or not at all, since a map does not say when code was freed.
    Described(Rc<Described>),
    Unmapped(Unnamed),
    Kernel(Era),
    KernelGenerated(Rc<GeneratedCode>),
    /// The name of its mapping, and a function. Positions are lines.
    Interpreted(&'static str, Arc<Function>),
}

impl Source {
    /// The perf map or jitdump that may name its frames.
    pub fn jit(&self) -> Option<&Jit> {
        match self {
            Self::Generated(_, jit) => jit.as_deref(),
            _ => None,
        }
    }
}

#[derive(PartialEq, Eq, Hash)]
enum SourceKey {
    /// A module or a backing, and the path, offset and length of the mapping.
    Mapped(*const (), Bytes, FileOffset, u64),
    Copied(*const CopiedCode),
    Generated(Option<*const Jit>, Address, Address),
    Described(*const Described),
    Unmapped(Unnamed),
    Kernel(*const GeneratedCode, Era),
    Interpreted(*const Function),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Frame {
    pub source: u32,
    pub position: u64,
}

/// What a distinct stack costs beside its frames, mostly for its labels, counted as frames.
const STACK_WORDS: usize = 32;

/// Ends a stack that did not reach its root.
pub const TRUNCATED: u32 = u32::MAX;
/// The whole stack of CPU time that no tick sampled.
pub const UNSAMPLED: u32 = u32::MAX - 1;
/// The whole stack of samples that were lost, and of time that a hypervisor stole.
pub const LOST: u32 = u32::MAX - 2;
pub const STOLEN: u32 = u32::MAX - 3;

#[derive(Default)]
pub struct Window {
    pub number: u64,
    pub start: Time,
    pub end: Time,
    /// `start` in nanoseconds since 1970.
    pub wall_clock: i64,
    pub samples: u64,
    pub counts: Counts,
    /// Each task, and whether `--where` rules it out.
    pub tasks: IndexMap<Task, bool, RandomState>,
    pub go_labels: SeenGoLabels,
    sources: IndexMap<SourceKey, Source, RandomState>,
    pub frames: IndexSet<Frame, RandomState>,
    /// An index into `tasks`, then indices into `frames`, leaf first.
    pub stacks: IndexMap<Box<[u32]>, Tally, RandomState>,
    /// By index into `stacks`, the time and weight of each sample whose names depend on its time.
    pub times: HashMap<usize, Vec<(Time, u64)>>,
    pub moments: Moments,
    /// By thread, the indices into `stacks` and `moments` of its coarse waits, and their weights.
    pub short_waits: HashMap<Pid, Vec<(usize, Option<usize>, u64)>>,
    /// By thread, the index into `tasks` of its last wait or tick, if waits are recorded.
    pub threads: HashMap<Pid, u32>,
    pub others: Others,
    pub recent_growth: RecentGrowth,
    /// By process and its start, with the task whose labels `--where` goes by.
    pub resident: HashMap<(Pid, Time), (Task, Resident)>,
    /// The copies of moved code among its sources.
    pub copies: Vec<Rc<CopiedCode>>,
    pub shown: Shown,
    pub roll: Roll,
    stack_words: usize,
    stack: Vec<u32>,
}

impl Window {
    pub fn new(number: u64, start: Time, wall_clock: i64) -> Self {
        Self { number, start, wall_clock, ..Self::default() }
    }

    /// In nanoseconds since 1970.
    pub fn dated(&self, time: Time) -> i64 {
        self.wall_clock + (time.0 as i64 - self.start.0 as i64)
    }

    /// A measure of its memory, in frames.
    pub fn words(&self) -> usize {
        self.stack_words + self.moments.words() + self.others.words()
    }

    pub fn source(&self, frame: Frame) -> &Source {
        &self.sources[frame.source as usize]
    }

    /// The task and the frames of the stack at this index.
    pub fn stack(&self, index: usize) -> (&Task, &[u32]) {
        let (stack, _) = self.stacks.get_index(index).expect("it is one of the window's");
        let (task, _) = self.tasks.get_index(stack[0] as usize).expect("it is one of the window's");
        (task, &stack[1..])
    }

    /// Whether the names in the stack at this index depend on its time.
    pub fn has_generated_code(&self, index: usize) -> bool {
        let mut frames =
            self.stack(index).1.iter().filter_map(|&it| self.frames.get_index(it as usize));
        frames.any(|&frame| self.source(frame).jit().is_some())
    }

    pub fn is_overflowing(&self, settings: &Settings) -> bool {
        self.stack_words > limits::WINDOW_FRAMES.min(2 * settings.budget.window_frames)
    }

    /// The task's index, or `None` if `--where` rules it out or the window overflows.
    pub fn task(&mut self, task: &Task, settings: &Settings) -> Option<u32> {
        let index = (!self.is_overflowing(settings)).then(|| self.intern_task(task, settings))?;
        (!self.tasks[index as usize]).then_some(index)
    }

    pub fn intern_task(&mut self, task: &Task, settings: &Settings) -> u32 {
        let index = self.tasks.get_index_of(task).unwrap_or_else(|| {
            self.stack_words += size_of::<Task>();
            self.tasks.insert_full(task.clone(), task.is_ruled_out(settings)).0
        });
        index as u32
    }

    /// Makes a thread's total exact, by the weight of its last short wait. On average it adds nothing.
    /// What that wait has too little to give comes from those before it.
    pub fn balance(&mut self, tid: Pid, mut nanoseconds: i64) {
        let waits = self.short_waits.remove(&tid).unwrap_or_default().into_iter().rev();
        for (index, moment, weight) in waits.filter(|it| !self.times.contains_key(&it.0)) {
            let change = nanoseconds.max(1 - weight as i64);
            moment.inspect(|&moment| self.moments.add_weight(moment, change));
            let total = &mut self.stacks[index].weight;
            *total = total.saturating_add_signed(change).max(1);
            nanoseconds -= change;
        }
    }

    /// For CPU time that the switches have shown, and no tick has. It has labels, and no stack.
    pub fn add_unsampled(&mut self, tid: Pid, ticks: u64, settings: &Settings) {
        let Some(task) = self.last_task(tid).map(Task::running) else { return };
        let stack = [self.intern_task(&task, settings), UNSAMPLED];
        let weight = ticks * settings.period.as_nanos() as u64;
        *self.stacks.entry(stack.into()).or_default() += Tally { samples: ticks, weight };
    }

    /// The thread could have run, so this is a wait for a CPU.
    pub fn add_stolen(&mut self, tid: Pid, weight: u64, settings: &Settings) {
        let Some(task) = self.last_task(tid) else { return };
        let stack = [self.intern_task(&task.runnable(), settings), STOLEN];
        *self.stacks.entry(stack.into()).or_default() += Tally { samples: 1, weight };
    }

    fn last_task(&self, tid: Pid) -> Option<&Task> {
        Some(self.tasks.get_index(*self.threads.get(&tid)? as usize)?.0)
    }

    pub fn add_lost(&mut self, task: u32, why: Loss, tally: Tally) {
        *self.counts.lost.entry(why).or_default() += tally.samples;
        if tally.weight > 0 {
            *self.stacks.entry([task, LOST].into()).or_default() += tally;
        }
    }

    /// Undoes [`Self::add`], and the moment, of one sample.
    pub fn take_back(&mut self, stack: usize, time: Time, weight: u64) {
        let tally = &mut self.stacks[stack];
        (tally.samples, tally.weight) = (tally.samples - 1, tally.weight - weight);
        self.samples -= 1;
        if let Some(times) = self.times.get_mut(&stack) {
            remove_last(times, &(time, weight));
        }
        self.moments.take_back(stack, time);
    }

    /// Returns the stack's index. Without a weight it is a waker's, and counts for nothing.
    pub fn add(
        &mut self,
        (task, weight): (u32, Option<u64>),
        sample @ &Sample { time, .. }: &Sample,
        (kernel_stack, user): (&[u64], &[UserFrame]),
        view: &ProcessView,
        whole: bool,
        kernel: &mut KernelNames,
    ) -> usize {
        self.stack.clear();
        self.stack.push(task);
        for (depth, &address) in kernel_stack.iter().enumerate() {
            self.push_kernel_frame(Address(address.wrapping_sub(u64::from(depth > 0))), kernel);
        }
        let mut last: Option<(&Mapping, u32)> = None;
        let mut is_timed = false;
        for frame in user {
            let address = match &frame.origin {
                Origin::File | Origin::Generated(_) => frame.address,
                Origin::Interpreted(module, line) => {
                    self.push_interpreted_frame(module, line);
                    continue;
                }
                Origin::Described(described) => {
                    self.push_described_frame(described);
                    continue;
                }
            };
            let (mapping, source) =
                match last.filter(|(mapping, _)| mapping.region.range.contains(&address)) {
                    Some(same) => same,
                    None => match view.space.find(address, time) {
                        Lookup::Found(mapping) => {
                            *last.insert((mapping, self.source_of(mapping, view.jit.get())))
                        }
                        lookup => {
                            let reason = if let Lookup::Missing(reason) = lookup {
                                reason
                            } else {
                                Unnamed::Late
                            };
                            let source = self
                                .intern(SourceKey::Unmapped(reason), || Source::Unmapped(reason));
                            self.push_frame(source, address.0);
                            continue;
                        }
                    },
                };
            let position = match &self.sources[source as usize] {
                Source::Generated(_, jit) => {
                    is_timed |= jit.as_ref().is_some_and(|jit| jit.may_have_names());
                    address.0
                }
                Source::Copied(.., copy) => {
                    copy.note_sampled(address, sample);
                    mapping.region.file_offset(address).0
                }
                _ => mapping.region.file_offset(address).0,
            };
            if self.push_frame(source, position) {
                self.want(Frame { source, position });
            }
        }
        if !whole || self.stack.len() == 1 {
            self.stack.push(TRUNCATED);
        }
        let index = self.stacks.get_index_of(self.stack.as_slice()).unwrap_or_else(|| {
            self.stack_words += STACK_WORDS + self.stack.len();
            self.stacks.insert_full(self.stack.as_slice().into(), Tally::default()).0
        });
        let Some(weight) = weight else { return index };
        self.stacks[index] += Tally { samples: 1, weight };
        self.samples += 1;
        if is_timed {
            self.stack_words += 4;
            self.times.entry(index).or_default().push((time, weight));
        }
        index
    }

    fn push_kernel_frame(&mut self, address: Address, kernel: &mut KernelNames) {
        let generated = kernel.generated_at(address).cloned();
        let in_image = generated.is_none();
        let era = kernel.era_of(address);
        let key = SourceKey::Kernel(generated.as_ref().map_or(std::ptr::null(), Rc::as_ptr), era);
        let source =
            self.intern(key, || generated.map_or(Source::Kernel(era), Source::KernelGenerated));
        if self.push_frame(source, address.0) && in_image {
            kernel.want(address);
        }
    }

    fn push_interpreted_frame(&mut self, module: &'static str, Line { function, line }: &Line) {
        let sources = self.sources.len();
        let key = SourceKey::Interpreted(Arc::as_ptr(function));
        let source = self.intern(key, || Source::Interpreted(module, function.clone()));
        if self.sources.len() > sources {
            self.stack_words += (2 * function.name.len() + function.file.len()) / size_of::<u32>();
        }
        self.push_frame(source, (*line).into());
    }

    #[inline]
    fn push_described_frame(&mut self, described: &Rc<Described>) {
        if let Some((_, index)) = described.in_window.get().filter(|it| it.0 == self.number) {
            return self.stack.push(index);
        }
        let key = SourceKey::Described(Rc::as_ptr(described));
        let source = self.intern(key, || Source::Described(described.clone()));
        if self.push_frame(source, 0) {
            self.stack_words += size_of::<Source>() / size_of::<u32>();
        }
        described.in_window.set(self.stack.last().map(|&index| (self.number, index)));
    }

    /// Says whether the frame is new to this window.
    #[inline]
    fn push_frame(&mut self, source: u32, position: u64) -> bool {
        let (index, new) = self.frames.insert_full(Frame { source, position });
        self.stack.push(index as u32);
        self.stack_words += if new { size_of::<Frame>() } else { 0 };
        new
    }

    fn intern(&mut self, key: SourceKey, source: impl FnOnce() -> Source) -> u32 {
        let entry = self.sources.entry(key);
        let index = entry.index() as u32;
        entry.or_insert_with(source);
        index
    }

    fn source_of(&mut self, mapping: &Mapping, jit: Option<&Rc<Jit>>) -> u32 {
        if let Some((_, source)) =
            mapping.in_window.get().filter(|(window, _)| *window == self.number)
        {
            return source;
        }
        let region = &mapping.region;
        // Processes that have forked share the mapping, but each describes its own code.
        let Some(backing) =
            mapping.backing.as_ref().filter(|_| jit.is_none() || !mapping.is_generated())
        else {
            let key =
                SourceKey::Generated(jit.map(Rc::as_ptr), region.range.start, region.range.end);
            return self.intern(key, || Source::Generated(region.clone(), jit.cloned()));
        };
        let key = |owner| {
            SourceKey::Mapped(
                owner,
                region.path.clone(),
                region.offset,
                region.range.end.0 - region.range.start.0,
            )
        };
        let Ok(module) = backing.module() else {
            return self.intern(key(Rc::as_ptr(backing).cast()), || {
                Source::Unfound(region.clone(), Rc::clone(backing))
            });
        };
        let source = if let Some(copy) = &mapping.copy {
            let key = SourceKey::Copied(Rc::as_ptr(copy));
            self.copies.extend((!self.sources.contains_key(&key)).then(|| copy.clone()));
            self.intern(key, || Source::Copied(copy.region.clone(), module, copy.clone()))
        } else {
            self.intern(key(Rc::as_ptr(&module).cast()), || Source::File(region.clone(), module))
        };
        mapping.in_window.set(Some((self.number, source)));
        source
    }

    fn want(&self, frame: Frame) {
        match self.source(frame) {
            Source::File(_, module) | Source::Copied(_, module, _) => {
                module.want(FileOffset(frame.position))
            }
            Source::Unfound(_, backing) => backing.want(FileOffset(frame.position)),
            _ => {}
        }
    }

    fn modules(&self) -> impl Iterator<Item = Rc<Module>> {
        self.sources.values().filter_map(|source| match source {
            Source::File(_, module) | Source::Copied(_, module, _) => Some(module.clone()),
            Source::Unfound(_, backing) => backing.module().ok(),
            _ => None,
        })
    }

    /// Whether a file may have been found only after this window's names were asked for.
    pub fn has_late_files(&self) -> bool {
        self.sources
            .values()
            .any(|source| matches!(source, Source::Unfound(_, backing) if backing.module().is_ok()))
    }

    /// Symbol files must have been read up to `until`.
    pub fn awaits_replies(&self, until: Time) -> bool {
        let executables =
            self.tasks.keys().filter_map(|task| task.executable.get()).map(|(_, backing)| backing);
        let unfound = self.sources.values().filter_map(|source| match source {
            Source::Unfound(_, backing) => Some(backing),
            _ => None,
        });
        let is_unread = |source: &Source| source.jit().is_some_and(|jit| !jit.is_read_to(until));
        self.sources.values().any(is_unread)
            || self.copies.iter().any(|copy| !copy.is_checked_to(self.end))
            || executables.chain(unfound).any(|backing| backing.is_being_located())
            || self.modules().any(|module| module.is_being_named())
    }

    /// Bounds the name caches of this finished window's files, and says whether any was emptied.
    pub fn trim_names(&self, most: usize) -> bool {
        self.modules().filter(|module| module.trim_names(most)).count() > 0
    }

    pub fn want_all(&self) {
        self.frames.iter().for_each(|&frame| self.want(frame));
    }

    pub fn sources(&self) -> impl Iterator<Item = &Source> {
        self.sources.values()
    }
}

fn remove_last<T: PartialEq>(all: &mut Vec<T>, unwanted: &T) {
    if let Some(position) = all.iter().rposition(|it| it == unwanted) {
        all.remove(position);
    }
}
