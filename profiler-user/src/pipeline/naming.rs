//! Puts names to a closed window's frames, and makes a profile of it.

use std::cmp::Reverse;
use std::rc::Rc;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::labelling::Labeller;
use super::moments::Taken;
use super::stays::Stays;
use super::waits::{Kinds, Link, Links, Party, Peers};
use super::window::{Frame, LOST, STOLEN, Source, TRUNCATED, UNSAMPLED, Window};
use super::{Finished, Settings};
use crate::model::{
    Address, ElfAddress, EventKind, FileOffset, Line, Name, Pid, Region, Tally, Time, Unnamed,
    WaitKind, text,
};
use crate::process::Module;
use crate::profile::{self, Builder, Counts, Labels, MappedCode, Moment, Parties, Resident, Times};
use crate::runtimes::perf_map::{Jit, JitFunction};
use crate::symbols::KernelNames;

/// How the names begin of the functions through which a hook is reached, and how deep they can be.
const HOOKS: [&str; 4] = ["bpf_trace_run", "__bpf_trace_", "__traceiter_", "finish_task_switch"];
const HOOK_DEPTH: usize = 8;
/// In one profile, the largest.
const RESIDENT_PROCESSES: usize = 256;

/// A frame, once it is in the profile.
#[derive(Clone)]
struct Named {
    location: u64,
    /// The reason and the module, if it has no name.
    unnamed: Option<(Unnamed, String)>,
    uses: u64,
}

struct Namer<'a> {
    window: &'a Window,
    kernel: &'a KernelNames,
    labeller: Labeller<'a>,
    builder: Builder,
    counts: Counts,
    frames: Vec<Option<Named>>,
    /// Frames in generated code, which can be in one function at one time and another later.
    generated: HashMap<(u32, Option<*const JitFunction>), Option<Named>>,
    is_hook: HashMap<u32, bool>,
    /// Their numbers in the profile.
    parties: HashMap<Party, u32>,
    stays: Stays,
}

/// A sleep of `idle_after` nanoseconds is idle.
pub fn to_profile(
    window: &Window,
    kernel: &KernelNames,
    settings: &Settings,
    idle_after: u64,
    peers: &mut Peers,
) -> Finished {
    let mut kinds = Kinds::new(window, kernel);
    let links = Links::find(&mut kinds);
    peers.learn(&mut kinds, &links, settings);
    let mut namer = Namer {
        window,
        kernel,
        labeller: Labeller { window, settings, kinds, peers, idle_after },
        builder: Builder::new(&settings.events, settings.period),
        counts: window.counts.clone(),
        frames: vec![None; window.frames.len()],
        generated: HashMap::default(),
        is_hook: HashMap::default(),
        parties: HashMap::default(),
        stays: Stays::default(),
    };
    let wanted =
        |labels: &Labels| settings.conditions.iter().all(|condition| condition.holds(labels));
    let (all_moments, mut label_sets) = (window.moments.as_slice(), HashMap::default());
    let mut linked = HashMap::<_, Vec<_>>::default();
    for (index, link) in links.0.iter().enumerate() {
        if link.waker.or(link.holder).is_some() {
            linked.entry(all_moments[index].stack as usize).or_default().push(index);
        }
    }

    // By stack, by time where that decides its names, and by parties.
    let (mut positions, mut parties_of) =
        (HashMap::default(), vec![Parties::default(); links.0.len()]);
    for (index, (stack, &tally)) in window.stacks.iter().enumerate().filter(|it| it.1.1.samples > 0)
    {
        let (task, frames) = window.stack(index);
        let key = (stack[0], namer.labeller.kinds.of(index));
        let labels = *label_sets.entry(key).or_insert_with(|| {
            let labels = Some(namer.labeller.of_stack(index)).filter(wanted)?;
            namer.stays.add(window, task, &labels);
            Some(namer.builder.labels(&labels))
        });
        let Some(labels) = labels else {
            namer.counts.filtered += tally.samples;
            continue;
        };
        let frames = if task.event == EventKind::Cpu { frames } else { namer.below_hook(frames) };
        let mut parts = Parts::new(tally, window.times.get(&index).map_or(&[], Vec::as_slice));
        for &moment in linked.get(&index).into_iter().flatten() {
            let Link { waker, holder } = links.of(moment);
            let [waker, holder] = [waker, holder].map(|it| it.map_or(0, |it| namer.party(it)));
            parties_of[moment] = Parties { waker, holder };
            parts.set_apart(&all_moments[moment], parties_of[moment]);
        }
        // A wait can have given all of its time back.
        let counts =
            |it: &Tally| it.samples > 0 && (it.weight > 0 || task.event != EventKind::Wait);
        for ((time, parties), part) in parts.0.into_iter().filter(|(_, it)| counts(it)) {
            let locations = namer.locations(frames, time, part.samples);
            let position = namer.builder.add(labels.with(parties), locations, task.event, part);
            if settings.keeps_moments {
                positions.insert((index as u32, time, parties), (position as u32, task.event));
            }
        }
        namer.counts.taken += if frames == [LOST] { 0 } else { tally.samples };
        namer.counts.without_go_labels += if task.lacks_go_labels() { tally.samples } else { 0 };
    }
    let resident = window.resident.values().filter(|(task, _)| wanted(&task.labels(settings)));
    let mut resident: Vec<_> = resident.map(|(_, resident)| resident).collect();
    resident.sort_by_key(|it| (Reverse(it.readings.iter().map(|it| it.1).max()), it.pid));
    resident.truncate(RESIDENT_PROCESSES);
    let moment = |(index, taken): (usize, &Taken)| {
        let &Taken { stack, thread: Pid(thread), time, end, weight, follows, .. } = taken;
        let at = |time| {
            positions.get(&(stack, time, parties_of.get(index).copied().unwrap_or_default()))
        };
        let &(sample, event) = at(time).or(at(Time(0))).filter(|_| weight > 0)?;
        let length = taken.stored_length(namer.labeller.kinds.is(stack as usize, WaitKind::Lock));
        Some(Moment { sample, thread, event, time: window.dated(end), weight, length, follows })
    };
    let (has_moments, mut times) =
        (settings.keeps_moments && !window.moments.has_given_up(), Times::default());
    let moments = has_moments.then(|| all_moments.iter().enumerate().filter_map(moment).collect());
    times.add(moments.map(without_evident_weights));
    let mut finished = namer.finish(settings, &resident);
    finished.profile.set_times(times);
    finished
}

/// One stack's samples, by their time where that decides their names, and by their parties.
struct Parts(IndexMap<(Time, Parties), Tally, RandomState>);

impl Parts {
    fn new(tally: Tally, times: &[(Time, u64)]) -> Self {
        let mut parts = Self(IndexMap::from_iter([((Time(0), Parties::default()), tally)]));
        times
            .iter()
            .for_each(|&(time, weight)| parts.shift(Time(0), (time, Parties::default()), weight));
        parts
    }

    fn set_apart(&mut self, &Taken { time, weight, .. }: &Taken, parties: Parties) {
        let time = if self.0.contains_key(&(time, Parties::default())) { time } else { Time(0) };
        self.shift(time, (time, parties), weight);
    }

    /// Moves one sample from those of a time that have no parties.
    fn shift(&mut self, from: Time, to: (Time, Parties), weight: u64) {
        let from = self.0.entry((from, Parties::default())).or_default();
        let weight = weight.min(from.weight);
        (from.samples, from.weight) = (from.samples.saturating_sub(1), from.weight - weight);
        *self.0.entry(to).or_default() += Tally { samples: 1, weight };
    }
}

/// A reader gives a sample's only moment all of its value, so that weight need take no room.
fn without_evident_weights(mut moments: Vec<Moment>) -> Vec<Moment> {
    let mut counts = HashMap::<_, usize>::default();
    moments.iter().for_each(|it| *counts.entry((it.sample, it.event)).or_default() += 1);
    let is_alone =
        |it: &&mut Moment| it.event != EventKind::Cpu && counts[&(it.sample, it.event)] == 1;
    moments.iter_mut().filter(is_alone).for_each(|moment| moment.weight = 0);
    moments
}

impl Namer<'_> {
    /// Leaves out our own hook's frames, and the scheduler's, which end every wait's stack alike.
    fn below_hook<'f>(&mut self, frames: &'f [u32]) -> &'f [u32] {
        let Self { window, kernel, is_hook, .. } = self;
        let is_hooks = |&index: &u32| {
            *is_hook.entry(index).or_insert_with(|| {
                let frame = window.frames.get_index(index as usize);
                let lines = frame.and_then(|&it| match window.source(it) {
                    Source::Kernel(era) => kernel.describe(Address(it.position), *era).1.ok(),
                    _ => None,
                });
                let name = lines.iter().flatten().next().map_or("", |line| &line.function.name);
                ["__schedule", "schedule"].contains(&name)
                    || HOOKS.iter().any(|it| name.starts_with(it))
            })
        };
        let innermost = &frames[..HOOK_DEPTH.min(frames.len().saturating_sub(1))];
        &frames[innermost.iter().rposition(is_hooks).map_or(0, |last| last + 1)..]
    }

    fn locations(&mut self, frames: &[u32], time: Time, samples: u64) -> Vec<u64> {
        let mut locations =
            Vec::from_iter(frames.iter().rev().map(|&it| self.location(it, time, samples)));
        locations.reverse();
        locations
    }

    /// Its frames count for no sample.
    fn party(&mut self, party: Party) -> u32 {
        let window = self.window;
        let party = party.alike(|stack| window.has_generated_code(stack));
        if let Some(&number) = self.parties.get(&party) {
            return number;
        }
        let locations = match (party, party.sampled()) {
            (Party::Device(name), _) => vec![self.builder.synthetic(name)],
            (_, sampled) => sampled.map_or(Vec::new(), |it| {
                let frames = self.below_hook(window.stack(it.stack).1);
                self.locations(frames, it.time, 0)
            }),
        };
        let number = self.builder.party(&self.labeller.of_party(party), locations);
        *self.parties.entry(party).or_insert(number)
    }

    fn location(&mut self, index: u32, time: Time, samples: u64) -> u64 {
        if index == TRUNCATED {
            self.counts.truncated += samples;
            return self.builder.synthetic(profile::TRUNCATED);
        }
        match index {
            UNSAMPLED => return self.builder.synthetic(profile::UNSAMPLED),
            LOST => return self.builder.synthetic(profile::LOST),
            STOLEN => return self.builder.synthetic(profile::STOLEN),
            _ => {}
        }
        let frame = self.window.frames[index as usize];
        let source = self.window.source(frame);
        let (named, runtime) = match source.jit() {
            Some(jit) => {
                let function = jit.at(Address(frame.position), time).ok();
                (
                    self.generated.entry((index, function.as_ref().map(Rc::as_ptr))).or_default(),
                    jit.generator(),
                )
            }
            _ => (&mut self.frames[index as usize], None),
        };
        let named = named.get_or_insert_with(|| {
            let (module, address, name) = describe(source, frame, time, self.kernel);
            let start = name.is_err().then(|| function_start(source, frame)).flatten();
            let lines = name.as_deref().unwrap_or_default();
            let location = self.builder.location_in(&module, (address, start), lines);
            let unnamed =
                name.err().map(|reason| match runtime.filter(|_| reason == Unnamed::Anonymous) {
                    Some(runtime) => {
                        let module = format!("code generated by {}", runtime.name);
                        self.counts.remedies.insert(module.clone(), runtime.remedy);
                        (reason, module)
                    }
                    None => (reason, module.path),
                });
            Named { location, unnamed, uses: 0 }
        });
        named.uses += samples;
        named.location
    }

    fn finish(self, settings: &Settings, resident: &[&Resident]) -> Finished {
        let Self { window, mut builder, mut counts, frames, generated, stays, .. } = self;
        for Named { unnamed, uses, .. } in
            frames.into_iter().chain(generated.into_values()).flatten()
        {
            counts.frames += uses;
            if let Some(key) = unnamed.filter(|_| uses > 0) {
                *counts.unnamed.entry(key).or_default() += uses;
            }
        }
        // Whose time it was is not known, so it has no place in a total that `--where` has chosen.
        let unowned = counts.lost_weights.iter().filter(|_| settings.conditions.is_empty());
        for (&event, &tally) in unowned.filter(|(_, it)| it.samples > 0) {
            let (labels, lost) =
                (builder.labels(&settings.labels), builder.synthetic(profile::LOST));
            builder.add(labels, vec![lost], event, tally);
        }
        let mut facts = counts.facts();
        facts.stays = stays.partial(window);
        facts.vitals = window.roll.vitals(window, settings);
        facts.residents.extend(resident.iter().map(|&it| it.clone()));
        let mut profile = builder.finish(window.wall_clock, window.end.since(window.start));
        profile.add_facts(&facts);
        Finished { profile, counts }
    }
}

pub fn describe(
    source: &Source,
    frame: Frame,
    time: Time,
    kernel: &KernelNames,
) -> (MappedCode, Address, Name) {
    let (address, offset) = (Address(frame.position), FileOffset(frame.position));
    let at_address = |(module, name)| (module, address, name);
    match source {
        Source::Copied(region, _, copy) if copy.is_patched_at(region.address(offset)) => {
            let (range, path) = (region.range.clone(), "[anon]".into());
            let module = MappedCode { range, path, ..MappedCode::default() };
            (module, region.address(offset), Err(Unnamed::Anonymous))
        }
        Source::File(region, module) | Source::Copied(region, module, _) => {
            (mapped_code(region, Some(module)), region.address(offset), module.name(offset))
        }
        Source::Unfound(region, backing) => (
            mapped_code(region, backing.module().ok().as_deref()),
            region.address(offset),
            backing.name(offset),
        ),
        Source::Generated(region, jit) => {
            at_address(describe_generated(region, jit.as_deref(), address, time))
        }
        Source::Unmapped(reason) => {
            let page = Address(address.0 & !0xfff);
            let range = page..Address(page.0.saturating_add(0x1000));
            at_address((
                MappedCode { range, path: "[unmapped]".into(), ..MappedCode::default() },
                Err(*reason),
            ))
        }
        Source::Kernel(era) => match kernel.describe(address, *era) {
            // Whoever hid the kernel's addresses does not want them in a file.
            (module, name @ Err(Unnamed::KernelHidden)) => {
                (module.clone(), module.range.start, name)
            }
            described => at_address(described),
        },
        Source::KernelGenerated(code) => at_address(code.describe()),
        Source::Interpreted(module, function) => {
            let line = Line { function: function.clone(), line: frame.position as u32 };
            (runtime_module(module), Address(0), Ok(vec![line]))
        }
        Source::Described(it) => (runtime_module(it.module), Address(0), it.name.clone()),
    }
}

fn function_start(source: &Source, frame: Frame) -> Option<ElfAddress> {
    let offset = FileOffset(frame.position);
    match source {
        Source::Copied(region, _, copy) if copy.is_patched_at(region.address(offset)) => None,
        Source::File(_, module) | Source::Copied(_, module, _) => module.function_start(offset),
        Source::Unfound(_, backing) => backing.module().ok()?.function_start(offset),
        _ => None,
    }
}

/// Its frames have no addresses, which would differ from one process to the next.
fn runtime_module(path: &str) -> MappedCode {
    MappedCode { range: Address(0)..Address(1), path: path.into(), ..MappedCode::default() }
}

fn describe_generated(
    region: &Region,
    jit: Option<&Jit>,
    address: Address,
    time: Time,
) -> (MappedCode, Name) {
    let called = |path: &str| MappedCode { path: path.into(), ..mapped_code(region, None) };
    match jit.ok_or(Unnamed::Anonymous).and_then(|jit| jit.at(address, time)) {
        Ok(function) => (called(profile::JIT), Ok(vec![function.line_at(address)])),
        Err(_) if region.is_kernels() => (mapped_code(region, None), Err(Unnamed::NoSymbol)),
        Err(reason) if region.is_anonymous() => (called("[anon]"), Err(reason)),
        Err(Unnamed::Anonymous) if !region.is_memfd() => {
            (mapped_code(region, None), Err(Unnamed::NotElf))
        }
        Err(reason) => (mapped_code(region, None), Err(reason)),
    }
}

fn mapped_code(region: &Region, module: Option<&Module>) -> MappedCode {
    let (info, reported) = (module.map(|module| &module.info), region.path_before_deletion());
    let mut path = text::from_bytes(info.map_or(reported, |info| info.path(reported)));
    let mut offset = region.offset;
    // Whoever has the build ID has the library, and not the archive around it.
    if let Some(member) = info.and_then(|info| info.identity.member.as_ref()) {
        path = format!("{path}!/{}", member.name);
        offset.0 = offset.0.saturating_sub(member.bytes.start);
    }
    let build_id = info.map(|info| info.identity.build_id.clone()).unwrap_or_default();
    MappedCode { range: region.range.clone(), offset, path, build_id }
}
