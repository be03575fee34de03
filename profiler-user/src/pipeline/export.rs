//! Puts names to a closed window's frames, and makes a profile of it.

use super::window::{Frame, Source, TRUNCATED, Window};
use super::{Finished, Settings};
use crate::model::{Address, FileOffset, Name, Region, Unnamed, text};
use crate::process::Binary;
use crate::profile::{self, Builder, Labels, Module};
use crate::symbols::KernelNames;

/// A frame, once it is in the profile.
#[derive(Clone)]
struct Placed {
    location: u64,
    /// The reason and the module, if it has no name.
    unnamed: Option<(Unnamed, String)>,
    uses: u64,
}

pub fn export(window: &Window, kernel: &KernelNames, settings: &Settings) -> Finished {
    let mut builder = Builder::new(settings.period);
    let mut counts = window.counts.clone();
    let wanted =
        |labels: &Labels| settings.conditions.iter().all(|condition| condition.holds(labels));
    let mut label_sets = vec![None; window.tasks.len()];
    let mut placed: Vec<Option<Placed>> = vec![None; window.frames.len()];

    for (stack, &samples) in in_display_order(window) {
        let Some((&task, frames)) = stack.split_first() else { continue };
        let labels = label_sets[task as usize].get_or_insert_with(|| {
            let (task, _) = window.tasks.get_index(task as usize)?;
            Some(task.labels(settings)).filter(wanted).map(|labels| builder.labels(&labels))
        });
        let Some(labels) = *labels else {
            counts.filtered += samples;
            continue;
        };
        // Root first, so that the first mapping is a program's: pprof takes it for the main one.
        let locations = frames.iter().rev().map(|&frame| {
            if frame == TRUNCATED {
                counts.truncated += samples;
                return builder.synthetic(profile::TRUNCATED);
            }
            let placed = placed[frame as usize].get_or_insert_with(|| {
                let (module, address, name) =
                    describe(window, window.frames[frame as usize], kernel);
                let location =
                    builder.location(&module, address, name.as_deref().unwrap_or_default());
                Placed {
                    location,
                    unnamed: name.err().map(|reason| (reason, module.path)),
                    uses: 0,
                }
            });
            placed.uses += samples;
            placed.location
        });
        let mut locations: Vec<_> = locations.collect();
        locations.reverse();
        builder.add(labels, locations, samples);
        counts.taken += samples;
    }
    for Placed { unnamed, uses, .. } in placed.into_iter().flatten() {
        counts.frames += uses;
        if let Some(key) = unnamed {
            *counts.unnamed.entry(key).or_default() += uses;
        }
    }
    // Whose time it was is not known, so it is kept whatever `--where` says.
    if counts.total_lost() > 0 {
        let (labels, lost) = (builder.labels(&settings.labels), builder.synthetic(profile::LOST));
        builder.add(labels, vec![lost], counts.total_lost());
    }
    let profile =
        builder.finish(window.wall_clock, window.end.since(window.start), &counts.comments());
    Finished { profile, counts }
}

/// The hottest stack first, then the rest as they came.
fn in_display_order(window: &Window) -> impl Iterator<Item = (&[u32], &u64)> {
    let stacks = || window.stacks.iter().map(|(stack, samples)| (&**stack, samples)).enumerate();
    let hottest = stacks().max_by_key(|(_, (_, samples))| **samples);
    let rest = stacks().filter(move |(index, _)| hottest.is_some_and(|(first, _)| first != *index));
    hottest.into_iter().chain(rest).map(|(_, stack)| stack)
}

fn describe(window: &Window, frame: Frame, kernel: &KernelNames) -> (Module, Address, Name) {
    let (address, offset) = (Address(frame.position), FileOffset(frame.position));
    match window.source(frame) {
        Source::File(region, binary) => {
            (module(region, Some(binary)), region.address(offset), binary.name(offset))
        }
        Source::Unfound(region, origin) => (
            module(region, origin.binary().ok().as_deref()),
            region.address(offset),
            origin.name(offset),
        ),
        Source::Anonymous(region) => (
            Module { path: "[anon]".into(), ..module(region, None) },
            address,
            Err(Unnamed::Anonymous),
        ),
        Source::Unmapped(reason) => {
            let page = Address(address.0 & !0xfff);
            let range = page..Address(page.0.saturating_add(0x1000));
            (
                Module { range, path: "[unmapped]".into(), ..Module::default() },
                address,
                Err(*reason),
            )
        }
        Source::Kernel => {
            let (module, name) = kernel.describe(address);
            (module, address, name)
        }
        Source::KernelGenerated(code) => {
            let (module, name) = code.describe();
            (module, address, name)
        }
    }
}

fn module(region: &Region, binary: Option<&Binary>) -> Module {
    Module {
        range: region.range.clone(),
        offset: region.offset,
        path: text::from_bytes(region.path_before_deletion()),
        build_id: binary.map(|binary| binary.info.identity.build_id.clone()).unwrap_or_default(),
    }
}
