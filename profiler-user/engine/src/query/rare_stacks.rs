//! The last detail that old data gives up: some callers of rare stacks.
//!
//! A stack keeps its own function, its [`Place`], and every function that would otherwise lose much of
//! its total. Nothing is made up: the frames that stay are in their true order, and a marker stands for
//! each gap.

use foldhash::{HashMap, HashSet};

use super::located::Located;
use super::{Frames, Libraries, Options, Place, State};
use crate::model::EventKind;
use crate::profile::{Measure, Parsed, RARE_CALLERS, SERVICE_NAME, STATE, Sample};

/// A stack is rare with at most this share of its kind's time.
const RARE: f64 = 1e-4;
/// The most of that time that a function's total may lose. The manual promises a thousandth.
const MOST_LOST: f64 = 9e-4;

/// A service, what its threads were doing, and how that was judged. Each is measured against itself, so
/// that idle threads do not make all other waits rare.
type Kind = (usize, State, u8);

/// Stacks of memory are few, and stay whole.
pub fn cut_rare_stacks(profile: &mut Parsed, libraries: &Libraries) {
    let mut frames = Frames::new(&Options { libraries: libraries.clone(), ..Options::default() });
    let (located, times) = (Located::of(profile, &mut frames), times(profile));
    let mut totals = HashMap::<_, f64>::default();
    times.iter().flatten().for_each(|&(kind, time)| *totals.entry(kind).or_default() += time);
    let rare = times.iter().enumerate().filter_map(|(position, time)| {
        time.filter(|(kind, time)| *time <= RARE * totals[kind]).map(|it| (position, it))
    });

    let (mut at_stake, mut seen) = (HashMap::<_, f64>::default(), HashSet::default());
    for (position, (kind, time)) in rare.clone() {
        seen.clear();
        let stack = located.stack(profile.stack(&profile.samples[position]));
        for frame in stack.filter(|&frame| seen.insert(frame)) {
            *at_stake.entry((kind, frame)).or_default() += time;
        }
    }
    at_stake.retain(|(kind, _), time| *time > MOST_LOST * totals[kind]);

    let has_places = profile.column(&EventKind::Wait.into()).is_some();
    let (marker, mut kept) = (profile.add_marker(RARE_CALLERS), Vec::new());
    for (position, (kind, _)) in rare {
        let sample = &profile.samples[position];
        let stack = profile.stack(sample);
        let all = Vec::from_iter(located.stack(stack).filter(|_| has_places));
        let mut of_place = Place::deciding_frames(&all, &frames, kind.1).into_iter();
        // These decide whose own time it is, whether an interpreter's frames are shown, and whether
        // the stack is whole.
        let own =
            located.unfolded(stack).next().and_then(|own| stack.iter().position(|&it| it == own));
        let script = stack.iter().position(|&it| located.is_script(it));
        let root = profile.marker(sample).map(|_| stack.len() - 1);
        kept.clear();
        seen.clear();
        for (depth, &location) in stack.iter().enumerate() {
            let here = located.at(location);
            let is_of_place = of_place.by_ref().take(here.len()).filter(|&it| it).count() > 0;
            let is_needed = |&it: &u32| at_stake.contains_key(&(kind, it)) && !seen.contains(&it);
            let is_fixed = Some(depth) <= own || [script, root].contains(&Some(depth));
            if is_fixed || is_of_place || here.iter().any(is_needed) {
                seen.extend(here);
                kept.push(location);
            } else if kept.last() != Some(&marker) {
                kept.push(marker);
            }
        }
        profile.set_stack(position, &kept);
    }
}

/// Of each sample that has only CPU time, or only a wait.
fn times(profile: &Parsed) -> Vec<Option<(Kind, f64)>> {
    let [cpu, wait] = [EventKind::Cpu, EventKind::Wait].map(|it| profile.column(&it.into()));
    let (counts, mut services) = (profile.column(&Measure::samples()), HashMap::default());
    let of_labels = profile.label_sets.iter().map(|set| {
        let next = services.len();
        let service = *services.entry(profile.label(set, SERVICE_NAME)).or_insert(next);
        (service, State::called(&profile.label(set, STATE)))
    });
    let of_labels: Vec<_> = of_labels.collect();
    let time = |sample: &Sample| {
        let values = profile.values(sample).iter().enumerate();
        let mut values = values.filter(|&(column, &value)| value != 0 && Some(column) != counts);
        let (column, &time) = values.next().filter(|_| values.next().is_none())?;
        let (service, state) = of_labels[sample.label_set as usize];
        let state = if Some(column) == cpu { State::Running } else { state };
        [cpu, wait].contains(&Some(column)).then_some(((service, state, sample.judged), time as f64))
    };
    profile.samples.iter().map(time).collect()
}
