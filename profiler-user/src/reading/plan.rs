//! Which files a query reads: the profiles themselves, or summaries that stand for many of them.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use engine::query::{Claim, Need, Options, Side, Sides};
use foldhash::HashSet;

use super::inputs::Input;
use crate::profile::{CodeKept, Parsed, Section, SumFile, hull, is_fleeting};
use crate::store::Block;

/// Less than this is read in about half a second, and so with all of its detail.
const WORTH_SUMMARIES: u64 = 16 << 20;
/// Opening a file takes about as long as reading this many bytes.
const BYTES_OF_A_FILE: u64 = 8 << 10;
/// A byte of history takes about as long to read as this many of pprof.
const DENSITY_OF_HISTORY: u64 = 2;
/// A summary has 64 slices, and a timeline wants about 200.
const LEAST_SUMMARIES_IN_A_TIMELINE: i64 = 3;

/// What one side reads.
pub struct Plan<'a> {
    pub side: Side,
    pub steps: Vec<Step<'a>>,
    /// Windows that the other side keeps.
    pub yielded: usize,
}

#[derive(Clone)]
pub struct Step<'a> {
    /// With a summary, the first of the files that it stands for.
    pub input: &'a Input,
    pub summary: Option<StandIn>,
    /// Whether the other side has this file too, and has its way.
    pub yields: bool,
}

#[derive(Clone)]
pub struct StandIn {
    pub path: PathBuf,
    section: Section,
}

pub enum Contents {
    Profile(Box<Parsed>),
    Sums(SumFile),
}

/// The section of a summary that has all that a query needs.
pub fn section_for(options: &Options) -> Option<Section> {
    let is_too_detailed = |need: &Need| match need {
        Need::Steps(stepping) => stepping.step.is_some() || options.has_functions(),
        Need::Tracks | Need::Labels | Need::Stalls(_) => true,
        need => need.code() == CodeKept::Lines,
    };
    let needs_more = options.has(is_too_detailed) || options.keys().any(is_fleeting);
    (!needs_more).then_some(if options.has_functions() {
        Section::Stacks
    } else {
        Section::Timeline
    })
}

impl<'a> Plan<'a> {
    /// `listed` has each side's profiles, as far as their files' names tell.
    pub fn for_each_side(listed: &'a [Vec<Input>], sides: &Sides) -> Vec<Self> {
        let files = |inputs: &'a Vec<Input>| {
            HashSet::<&Path>::from_iter(inputs.iter().map(|it| &*it.identity))
        };
        let files: Vec<_> = listed.iter().filter(|_| listed.len() > 1).map(files).collect();
        // Two sides that are the very same are left so: a comparison with itself was asked for.
        let yielding = sides.yielding().or_else(|| match &files[..] {
            [ours, theirs] if ours.len() > theirs.len() => Some(Side::Current),
            [ours, theirs] if ours != theirs => Some(Side::Base),
            _ => None,
        });
        let plan = |(side, inputs): (Side, &'a Vec<Input>)| {
            let is_shared = |input: &Input| files[1 - side as usize].contains(&*input.identity);
            let step = |input| Step {
                input,
                summary: None,
                yields: yielding == Some(side) && is_shared(input),
            };
            let mut steps: Vec<_> = inputs.iter().map(step).collect();
            steps.retain(|it| {
                let is_yielded = |span| sides.claim(side, span, it.yields) == Claim::Yielded;
                it.input.span().is_none_or(|span| sides.cut(span) || !is_yielded(span))
            });
            Self { side, yielded: inputs.len() - steps.len(), steps }
        };
        [Side::Current, Side::Base].into_iter().zip(listed).map(plan).collect()
    }

    /// Whether the profiles that are read as they are come to more than `bytes`.
    pub fn exceeds(&self, bytes: u64, for_each_file: u64) -> bool {
        let profiles = self.steps.iter().filter(|step| step.summary.is_none());
        let mut sums = profiles.scan(0, |sum, step| {
            let density = if step.input.grade().is_some() { DENSITY_OF_HISTORY } else { 1 };
            *sum += step.input.bytes() * density + for_each_file;
            Some(*sum)
        });
        sums.any(|sum| sum > bytes)
    }

    pub fn is_worth_summaries(&self) -> bool {
        self.exceeds(WORTH_SUMMARIES, BYTES_OF_A_FILE)
    }

    /// Puts summaries in the place of the files that they stand for, but for the `unreadable` ones.
    pub fn summarise(&mut self, section: Section, sides: &Sides, unreadable: &HashSet<PathBuf>) {
        let longest = match section {
            Section::Timeline => length(&self.steps) / LEAST_SUMMARIES_IN_A_TIMELINE,
            _ => i64::MAX,
        };
        let store = |step: &Step| step.input.stored.as_ref().map(|it| Arc::as_ptr(&it.summarised));
        let number = |step: &Step| step.input.stored.as_ref().map_or(0, |it| it.number);
        let mut all = std::mem::take(&mut self.steps);
        for steps in all.chunk_by_mut(|one, next| store(one) == store(next)) {
            let opening = steps[0].input;
            let Some(stored) = &opening.stored else {
                self.steps.extend_from_slice(steps);
                continue;
            };
            let path = |block: &Block| opening.beside(&block.summary);
            let suits = |block: &Block, steps: &[Step]| {
                steps.iter().all(|step| step.yields == steps[0].yields)
                    && (block.is_smallest() || length(steps) <= longest)
                    && !span(steps).is_some_and(|span| sides.cut(&span))
                    && !unreadable.contains(&path(block))
                    && (section == Section::Timeline || !SumFile::lacks_stacks(&path(block)))
            };
            steps.sort_by_key(number);
            let pieces = stored.summarised.cover(steps, number, suits).into_iter();
            let first = self.steps.len();
            self.steps.extend(pieces.map(|(block, steps)| Step {
                summary: block.map(|it| StandIn { path: path(it), section }),
                ..steps[0].clone()
            }));
            self.steps[first..].sort_by_key(|step| step.input.span().map(|span| span.start));
        }
    }

    /// Of the summaries and the history that it reads.
    pub fn bytes_of_sums(&self) -> u64 {
        let bytes = |step: &Step| match &step.summary {
            Some(summary) => summary.path.metadata().map_or(0, |status| status.len()),
            None => step.input.grade().map_or(0, |_| step.input.bytes()),
        };
        self.steps.iter().map(bytes).sum()
    }

    pub fn has_summaries(&self) -> bool {
        self.steps.iter().any(|step| step.summary.is_some())
    }
}

/// From the first start to the last end.
fn span(steps: &[Step]) -> Option<Range<i64>> {
    steps
        .iter()
        .filter_map(|step| step.input.span().cloned())
        .reduce(|one, other| hull(&one, &other))
}

fn length(steps: &[Step]) -> i64 {
    span(steps).map_or(0, |span| span.end - span.start)
}

impl Step<'_> {
    pub fn read(&self, memory: usize) -> Result<Contents> {
        Ok(match &self.summary {
            Some(StandIn { path, section }) => Contents::Sums(SumFile::open(path, *section)?),
            None if self.input.grade().is_some() => Contents::Sums(self.input.read_history()?),
            None => Contents::Profile(self.input.read(memory)?.into()),
        })
    }
}
