//! Puts names to a closed window's frames, and makes a profile of it.

use std::rc::Rc;

use foldhash::HashMap;

use super::window::{Frame, Source, TRUNCATED, Window};
use super::{Finished, Settings};
use crate::model::{
    Address, EventKind, FileOffset, Line, Name, Region, Tally, Time, Unnamed, text,
};
use crate::process::{Binary, Jit, Placed};
use crate::profile::{self, Builder, Counts, Labels, Module};
use crate::symbols::KernelNames;

/// A frame, once it is in the profile.
#[derive(Clone)]
struct Exported {
    location: u64,
    /// The reason and the module, if it has no name.
    unnamed: Option<(Unnamed, String)>,
    uses: u64,
}

struct Exporter<'a> {
    window: &'a Window,
    kernel: &'a KernelNames,
    builder: Builder,
    counts: Counts,
    frames: Vec<Option<Exported>>,
    /// Frames in generated code, which can be in one function at one time and another later.
    generated: HashMap<(u32, Option<*const Placed>), Option<Exported>>,
}

pub fn export(window: &Window, kernel: &KernelNames, settings: &Settings) -> Finished {
    let (builder, counts) =
        (Builder::new(&[EventKind::Cpu], settings.period), window.counts.clone());
    let mut exporter = Exporter {
        window,
        kernel,
        builder,
        counts,
        frames: vec![None; window.frames.len()],
        generated: HashMap::default(),
    };
    let wanted =
        |labels: &Labels| settings.conditions.iter().all(|condition| condition.holds(labels));
    let mut label_sets = vec![None; window.tasks.len()];

    // pprof takes the first mapping for the main program's, so the hottest stack goes first.
    let hottest = (0..window.stacks.len()).max_by_key(|&index| window.stacks[index]);
    for index in
        hottest.into_iter().chain((0..window.stacks.len()).filter(|&index| Some(index) != hottest))
    {
        let Some(([task, frames @ ..], &samples)) =
            window.stacks.get_index(index).map(|(stack, samples)| (&**stack, samples))
        else {
            continue;
        };
        let labels = label_sets[*task as usize].get_or_insert_with(|| {
            let (task, _) = window.tasks.get_index(*task as usize)?;
            Some(task.labels(settings))
                .filter(wanted)
                .map(|labels| exporter.builder.labels(&labels))
        });
        let Some(labels) = *labels else {
            exporter.counts.filtered += samples;
            continue;
        };
        if exporter.counts.taken == 0 {
            exporter.begin_with_executable(*task, frames);
        }
        let times = window.times.get(&index).map_or(&[][..], Vec::as_slice);
        let untimed = (Time(0), samples - times.len() as u64);
        for (time, samples) in
            times.iter().map(|&time| (time, 1)).chain([untimed]).filter(|(_, samples)| *samples > 0)
        {
            let mut locations: Vec<_> =
                frames.iter().rev().map(|&frame| exporter.location(frame, time, samples)).collect();
            locations.reverse();
            exporter.builder.add(labels, locations, EventKind::Cpu, ticks(samples, settings));
        }
        exporter.counts.taken += samples;
    }
    exporter.finish(settings)
}

fn ticks(samples: u64, settings: &Settings) -> Tally {
    Tally { samples, weight: samples * settings.period.as_nanos() as u64 }
}

impl Exporter<'_> {
    fn begin_with_executable(&mut self, task: u32, frames: &[u32]) -> Option<u64> {
        let executable =
            self.window.tasks.get_index(task as usize)?.0.executable.get()?.1.binary().ok()?;
        let is_in_it = |&&frame: &&u32| {
            let source = self
                .window
                .frames
                .get_index(frame as usize)
                .map(|&frame| self.window.source(frame));
            matches!(source, Some(Source::File(_, binary)) if Rc::ptr_eq(binary, &executable))
        };
        Some(self.location(*frames.iter().find(is_in_it)?, Time(0), 0))
    }

    fn location(&mut self, index: u32, time: Time, samples: u64) -> u64 {
        if index == TRUNCATED {
            self.counts.truncated += samples;
            return self.builder.synthetic(profile::TRUNCATED);
        }
        let frame = self.window.frames[index as usize];
        let source = self.window.source(frame);
        let (exported, runtime) = match source {
            Source::Generated(_, Some(jit)) => {
                let function = jit.at(Address(frame.position), time).ok();
                (
                    self.generated.entry((index, function.as_ref().map(Rc::as_ptr))).or_default(),
                    jit.runtime(),
                )
            }
            _ => (&mut self.frames[index as usize], None),
        };
        let exported = exported.get_or_insert_with(|| {
            let (module, address, name) = describe(source, frame, time, self.kernel);
            let location =
                self.builder.location(&module, address, name.as_deref().unwrap_or_default());
            let unnamed =
                name.err().map(|reason| match runtime.filter(|_| reason == Unnamed::Anonymous) {
                    Some(runtime) => {
                        let module = format!("code generated by {}", runtime.name);
                        self.counts.remedies.insert(module.clone(), runtime.remedy);
                        (reason, module)
                    }
                    None => (reason, module.path),
                });
            Exported { location, unnamed, uses: 0 }
        });
        exported.uses += samples;
        exported.location
    }

    fn finish(self, settings: &Settings) -> Finished {
        let Self { window, mut builder, mut counts, frames, generated, .. } = self;
        for Exported { unnamed, uses, .. } in
            frames.into_iter().chain(generated.into_values()).flatten()
        {
            counts.frames += uses;
            if let Some(key) = unnamed {
                *counts.unnamed.entry(key).or_default() += uses;
            }
        }
        // Whose time it was is not known, so it is kept whatever `--where` says.
        if counts.total_lost() > 0 {
            let (labels, lost) =
                (builder.labels(&settings.labels), builder.synthetic(profile::LOST));
            builder.add(labels, vec![lost], EventKind::Cpu, ticks(counts.total_lost(), settings));
        }
        let profile =
            builder.finish(window.wall_clock, window.end.since(window.start), &counts.comments());
        Finished { profile, counts }
    }
}

pub fn describe(
    source: &Source,
    frame: Frame,
    time: Time,
    kernel: &KernelNames,
) -> (Module, Address, Name) {
    let (address, offset) = (Address(frame.position), FileOffset(frame.position));
    let at_address = |(module, name)| (module, address, name);
    match source {
        Source::File(region, binary) => {
            (module(region, Some(binary)), region.address(offset), binary.name(offset))
        }
        Source::Unfound(region, origin) => (
            module(region, origin.binary().ok().as_deref()),
            region.address(offset),
            origin.name(offset),
        ),
        Source::Generated(region, jit) => {
            at_address(describe_generated(region, jit.as_deref(), address, time))
        }
        Source::Unmapped(reason) => {
            let page = Address(address.0 & !0xfff);
            let range = page..Address(page.0.saturating_add(0x1000));
            at_address((
                Module { range, path: "[unmapped]".into(), ..Module::default() },
                Err(*reason),
            ))
        }
        Source::Kernel => match kernel.describe(address) {
            // Whoever hid the kernel's addresses does not want them in a file.
            (module, name @ Err(Unnamed::KernelHidden)) => {
                (module.clone(), module.range.start, name)
            }
            described => at_address(described),
        },
        Source::KernelGenerated(code) => at_address(code.describe()),
        Source::Interpreted(module, function) => (
            Module { range: Address(0)..Address(1), path: (*module).into(), ..Module::default() },
            Address(0),
            Ok(vec![Line { function: function.clone(), line: frame.position as u32 }]),
        ),
    }
}

fn describe_generated(
    region: &Region,
    jit: Option<&Jit>,
    address: Address,
    time: Time,
) -> (Module, Name) {
    let called = |path: &str| Module { path: path.into(), ..module(region, None) };
    match jit.map_or(Err(Unnamed::Anonymous), |jit| jit.at(address, time)) {
        Ok(function) => (called(profile::JIT), Ok(vec![function.line_at(address)])),
        Err(reason) if region.is_anonymous() => (called("[anon]"), Err(reason)),
        Err(Unnamed::Anonymous) if !region.is_memfd() => {
            (module(region, None), Err(Unnamed::NotElf))
        }
        Err(reason) => (module(region, None), Err(reason)),
    }
}

fn module(region: &Region, binary: Option<&Binary>) -> Module {
    let (info, reported) = (binary.map(|binary| &binary.info), region.path_before_deletion());
    let mut path = text::from_bytes(info.map_or(reported, |info| info.path(reported)));
    let mut offset = region.offset;
    // Whoever has the build ID has the library, and not the archive around it.
    if let Some(member) = info.and_then(|info| info.identity.member.as_ref()) {
        path = format!("{path}!/{}", member.name);
        offset.0 = offset.0.saturating_sub(member.bytes.start);
    }
    let build_id = info.map(|info| info.identity.build_id.clone()).unwrap_or_default();
    Module { range: region.range.clone(), offset, path, build_id }
}
