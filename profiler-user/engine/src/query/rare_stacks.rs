//! The last detail that old data gives up: some callers of rare stacks.
//!
//! A stack keeps its own function, and every function that would otherwise lose much of its total.
//! Nothing is made up: the frames that stay are in their true order, and a marker stands for each gap.

use foldhash::{HashMap, HashSet};

use super::located::Located;
use super::{Frames, Options};
use crate::model::EventKind;
use crate::profile::{Measure, Parsed, RARE_CALLERS, SERVICE_NAME, Sample};

/// A stack is rare with at most this share of its service's CPU time.
const RARE: f64 = 1e-4;
/// The most of that time that a function's total may lose. The manual promises a thousandth.
const MOST_LOST: f64 = 9e-4;

/// Only stacks of CPU time are cut: those of waits and of memory are few, and are known by their callers.
pub fn cut_rare_stacks(profile: &mut Parsed, options: &Options) {
    let Some(cpu) = profile.column(&EventKind::Cpu.into()) else { return };
    let counts = profile.column(&Measure::samples());
    let located = Located::of(profile, &mut Frames::new(options));
    let mut names = HashMap::default();
    let services = profile.label_sets.iter().map(|set| {
        let next = names.len();
        *names.entry(profile.label(set, SERVICE_NAME)).or_insert(next)
    });
    let services: Vec<_> = services.collect();
    let of = |it: &Sample| (services[it.label_set as usize], profile.values(it)[cpu] as f64);
    let mut totals = vec![0.0; names.len()];
    profile.samples.iter().map(of).for_each(|(service, time)| totals[service] += time);

    let is_rare = |&position: &usize| {
        let sample = &profile.samples[position];
        let mut values = profile.values(sample).iter().enumerate();
        let is_only_cpu = values.all(|(at, &value)| value == 0 || at == cpu || Some(at) == counts);
        is_only_cpu && of(sample).1 <= RARE * totals[of(sample).0]
    };
    let rare: Vec<_> = (0..profile.samples.len()).filter(is_rare).collect();
    let (mut at_stake, mut seen) = (HashMap::<_, f64>::default(), HashSet::default());
    for sample in rare.iter().map(|&position| &profile.samples[position]) {
        let (service, time) = of(sample);
        seen.clear();
        for frame in located.stack(profile.stack(sample)).filter(|&frame| seen.insert(frame)) {
            *at_stake.entry((service, frame)).or_default() += time;
        }
    }

    let marker = profile.add_marker(RARE_CALLERS);
    for position in rare {
        let sample = &profile.samples[position];
        let (stack, service) = (profile.stack(sample), services[sample.label_set as usize]);
        let is_needed = |frame| at_stake[&(service, frame)] > MOST_LOST * totals[service];
        // These decide whose own time it is, whether an interpreter's frames are shown, and whether
        // the stack is whole.
        let own =
            located.unfolded(stack).next().and_then(|own| stack.iter().position(|&it| it == own));
        let script = stack.iter().position(|&it| located.is_script(it));
        let root = profile.marker(sample).map(|_| stack.len() - 1);
        let mut kept = Vec::new();
        seen.clear();
        for (depth, &location) in stack.iter().enumerate() {
            let frames = located.at(location);
            let is_fixed = Some(depth) <= own || [script, root].contains(&Some(depth));
            if is_fixed || frames.iter().any(|frame| is_needed(*frame) && !seen.contains(frame)) {
                seen.extend(frames);
                kept.push(location);
            } else if kept.last() != Some(&marker) {
                kept.push(marker);
            }
        }
        profile.set_stack(position, &kept);
    }
}
