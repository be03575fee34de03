//! Self and total values by function. No stack is kept, so a day takes little more than an hour.

use foldhash::HashMap;

use super::frames::LocationFrames;
use super::questions::{Answers, Files, Question};
use super::{AggregateOptions, Frames, Shown, Side};
use crate::profile::proto::Label;
use crate::profile::{APP, Parsed, ROLE, SERVICE_NAME};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cost {
    /// In the function itself, and with all that it calls.
    pub own: i64,
    pub total: i64,
}

/// The samples that have the same values for the keys of `--by`. Pairs are by [`Side`].
#[derive(Default)]
pub struct Group {
    pub total: [i64; 2],
    pub functions: HashMap<u32, [Cost; 2]>,
    /// For waiting and memory, which go by these and not by functions.
    pub places: HashMap<u32, [i64; 2]>,
    pub answers: Answers,
    /// Whose it is, where the label's value does not say: see [`owner`].
    pub owners: HashMap<[String; 2], [i64; 2]>,
}

#[derive(Default)]
pub struct Totals {
    pub by: Vec<String>,
    pub groups: HashMap<Vec<String>, Group>,
    pub question: Option<Question>,
    pub files: Files,
    /// Whether waiting and memory are added up by function too.
    by_function: bool,
    costs: CostCounter,
}

/// Adds up each frame's cost over some samples.
#[derive(Default)]
pub struct CostCounter {
    /// By frame: its cost, and the last sample that had it, or 0.
    frames: Vec<(Cost, u64)>,
    seen: Vec<u32>,
    samples: u64,
}

impl CostCounter {
    /// Makes room for frames up to this many.
    pub fn reserve(&mut self, frames: usize) {
        self.frames.resize(frames, Default::default());
    }

    /// The first frame gets the self value. A recursive function counts once.
    #[inline]
    pub fn add(&mut self, stack: impl Iterator<Item = u32>, value: i64) {
        self.samples += 1;
        let mut own = value;
        stack.for_each(|frame| {
            let (cost, last_sample) = &mut self.frames[frame as usize];
            if *last_sample == 0 {
                self.seen.push(frame);
            }
            if std::mem::replace(last_sample, self.samples) != self.samples {
                cost.add(Cost { own: std::mem::take(&mut own), total: value });
            }
        });
    }

    /// Gives the frames that were seen, and starts again.
    pub fn drain(&mut self) -> impl Iterator<Item = (u32, Cost)> {
        self.seen.drain(..).map(|it| (it, std::mem::take(&mut self.frames[it as usize]).0))
    }
}

impl Totals {
    pub(super) fn new(options: &AggregateOptions) -> Self {
        let AggregateOptions { by, question, by_function, .. } = options.clone();
        Self { by, question, by_function, ..Self::default() }
    }

    pub(super) fn add(
        &mut self,
        (profile, located): (&Parsed, &LocationFrames),
        samples: &[Shown],
        frames: &Frames,
        has_places: bool,
        side: Side,
    ) {
        self.costs.reserve(frames.len());
        if let Some(Question::Callers(pattern) | Question::Lines(pattern)) = &mut self.question {
            pattern.update(frames);
        }
        let mut members = HashMap::<Vec<String>, Vec<_>>::default();
        let mut by_set = vec![Vec::new(); profile.label_sets.len()];
        samples.iter().for_each(|shown| by_set[shown.sample.label_set as usize].push(shown));
        for (set, samples) in profile.label_sets.iter().zip(by_set).filter(|it| !it.1.is_empty()) {
            let values: Vec<_> = self.by.iter().map(|key| profile.label(set, key)).collect();
            let group = self.groups.entry(values.clone()).or_default();
            if let Some(owner) = owner(profile, set, self.by.last().map(String::as_str)) {
                let sum = &mut group.owners.entry(owner).or_default()[side as usize];
                *sum = samples.iter().fold(*sum, |sum, it| sum.saturating_add(it.value));
            }
            members.entry(values).or_default().extend(samples);
        }

        for (values, samples) in members {
            let group = self.groups.entry(values).or_default();
            for shown @ &Shown { sample, value, place } in samples {
                group.total[side as usize] = group.total[side as usize].saturating_add(value);
                if has_places {
                    let sum = &mut group.places.entry(place).or_default()[side as usize];
                    *sum = sum.saturating_add(value);
                }
                if !has_places || self.by_function {
                    self.costs.add(located.shown(profile.stack(sample)), value);
                }
                if let Some(question) = &self.question {
                    group.answers.add((question, &mut self.files), (profile, located), shown, side);
                }
            }
            for (frame, cost) in self.costs.drain() {
                group.functions.entry(frame).or_default()[side as usize].add(cost);
            }
        }
    }

    /// Over all groups.
    pub fn functions(&self) -> HashMap<u32, [Cost; 2]> {
        let mut sums = HashMap::<_, [Cost; 2]>::default();
        for (&frame, costs) in self.groups.values().flat_map(|group| &group.functions) {
            sums.entry(frame).or_default().iter_mut().zip(costs).for_each(|(sum, &it)| sum.add(it));
        }
        sums
    }
}

/// A name and what sets it apart from its like: a number needs both, and an interpreter its app.
fn owner(profile: &Parsed, set: &[Label], by: Option<&str>) -> Option<[String; 2]> {
    let label = |key| profile.label(set, key);
    Some(match by {
        Some("pid" | "ns_pid") => {
            ["comm", if label(APP).is_empty() { ROLE } else { APP }].map(label)
        }
        Some("tid") => [label("thread"), String::new()],
        Some(key @ (SERVICE_NAME | "exe" | "comm")) => [key, APP].map(label),
        Some(_) => return None,
        None => [SERVICE_NAME, APP].map(label),
    })
}

impl Cost {
    #[inline]
    pub(super) fn add(&mut self, other: Self) {
        self.own = self.own.saturating_add(other.own);
        self.total = self.total.saturating_add(other.total);
    }
}
