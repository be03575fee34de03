//! What profiles add up to. It keeps only what its views will show.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::choice::Choice;
use super::located::Located;
use super::moves::Moves;
use super::places::Places;
use super::{
    Columns, Coverage, Frames, HoldUps, LabelValues, Lack, Need, Options, Shown, Side, Sources,
    StackTable, Stalls, Steps, Totals, Tracks,
};
use crate::model::EventKind;
use crate::profile::{CodeKept, Facts, Measure, Merger, Parsed, Profile, Summer, hull};

/// What was learnt while the profiles were chosen, which their samples do not show.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Survey {
    /// By side: how many profiles were found and the time that they span, whether selected or not.
    pub listed: [usize; 2],
    pub available: [Option<Range<i64>>; 2],
    /// By side, the windows that both selected, and that went to the other one.
    pub yielded: [usize; 2],
    /// Of all samples. Only a query that goes by some key notes them.
    pub keys: BTreeSet<String>,
    /// The conditions whose glob has matched no value.
    pub unmatched: Option<BTreeSet<String>>,
    pub has_stack_filter: bool,
    pub differs_by_labels: bool,
    /// Whether the base has profiles of its own.
    pub is_base_apart: bool,
    /// What the base of a saved comparison was scaled by.
    pub saved_factor: Option<f64>,
    /// The default sample type, if it was all zero and another is shown for it.
    pub empty_default: Option<Measure>,
    /// Whether summaries stand for some profiles, so that the fleeting labels are left out of all.
    pub is_summarised: bool,
    /// From when to when the data lacks what was asked for.
    pub lacks: BTreeMap<Lack, Range<i64>>,
    /// What was passed over, and why.
    pub notes: Vec<String>,
}

#[derive(Default)]
pub struct Aggregate {
    pub options: Options,
    pub survey: Survey,
    pub choice: Choice,
    pub frames: Frames,
    pub places: Places,
    pub hold_ups: HoldUps,
    pub current: Coverage,
    pub base: Option<Coverage>,
    pub totals: Option<Totals>,
    pub stacks: Option<StackTable>,
    pub whole_stacks: Option<StackTable>,
    pub tracks: Option<Tracks>,
    pub steps: Option<Steps>,
    pub stalls: Option<Stalls>,
    pub labels: LabelValues,
    /// The text around the lines in [`Self::totals`], which is handed in.
    pub sources: Sources,
    /// By side.
    mergers: Option<[Merger; 2]>,
    /// One pair for each [`Need::Archive`].
    pub(crate) archives: Vec<[Summer; 2]>,
    pub(super) scaling: std::cell::OnceCell<(super::Scaling, f64)>,
}

/// What is worked out once for a profile that one aggregate after another takes.
#[derive(Default)]
pub struct Memo {
    located: Option<Located>,
    /// By [`crate::profile::Sample::row`].
    places: Vec<Option<u32>>,
    stacks: Vec<Option<u32>>,
}

impl Survey {
    pub fn note_available(&mut self, side: Side, span: &Range<i64>) {
        let known = &mut self.available[side as usize];
        *known = Some(hull(known.as_ref().unwrap_or(span), span));
    }

    pub fn note_lack(&mut self, lack: Lack, span: &Range<i64>) {
        let known = self.lacks.entry(lack).or_insert(span.clone());
        *known = hull(known, span);
    }
}

impl Aggregate {
    pub fn new(options: Options) -> Self {
        let (sides, by) = (&options.sides, &options.by);
        let has_table =
            options.has(|it| matches!(it, Need::Table | Need::Calls(_) | Need::Lines(_)));
        let archives = options.needs.iter().filter_map(|need| match need {
            Need::Archive(detail) => Some([(); 2].map(|()| Summer::new(detail.clone()))),
            _ => None,
        });
        let mut frames = Frames::new(&options);
        let divider = options.has_wakers.then(|| frames.divider());
        Self {
            survey: Survey {
                has_stack_filter: options.stack_filter.is_given(),
                differs_by_labels: sides.differ_by_labels(),
                is_base_apart: sides.are_apart,
                ..Survey::default()
            },
            choice: Choice::new(options.event.clone()),
            frames,
            base: sides.base.as_ref().map(|_| Coverage::default()),
            totals: has_table.then(Totals::default),
            stacks: options
                .has(|it| matches!(it, Need::Stacks))
                .then(|| StackTable::new(by, false, divider)),
            whole_stacks: (options.has(|it| matches!(it, Need::WholeStacks)))
                .then(|| StackTable::new(by, true, divider)),
            tracks: options.has(|it| matches!(it, Need::Tracks)).then(Tracks::default),
            steps: options.needs.iter().find_map(|need| match need {
                Need::Steps(stepping) => Some(Steps::new(stepping.clone())),
                _ => None,
            }),
            stalls: options.needs.iter().find_map(|need| match need {
                Need::Stalls(shortest) => Some(Stalls::new(*shortest)),
                _ => None,
            }),
            mergers: options.has(|it| matches!(it, Need::Pprof { .. })).then(Default::default),
            archives: archives.collect(),
            options,
            ..Self::default()
        }
    }

    /// An empty one, for which the [`Memo`]s of this one hold. It must be of the same event and wakers.
    pub fn again(self, options: Options) -> Self {
        let (Self { frames, places, stacks, .. }, new) = (self, Self::new(options));
        Self { frames, places, stacks: stacks.map(StackTable::emptied), ..new }
    }

    pub fn measure(&self) -> Measure {
        self.choice.measure()
    }

    pub fn by(&self) -> &[String] {
        &self.options.by
    }

    pub fn has_waits(&self) -> bool {
        self.measure().has_waits()
    }

    pub fn is_of_memory(&self) -> bool {
        self.measure() == EventKind::Memory.into()
    }

    pub fn has_places(&self) -> bool {
        self.has_waits() || self.is_of_memory()
    }

    pub fn sides(&self) -> impl Iterator<Item = (Side, &Coverage)> {
        [Side::Current, Side::Base].into_iter().zip([&self.current].into_iter().chain(&self.base))
    }

    fn coverage(&mut self, side: Side) -> &mut Coverage {
        self.base.as_mut().filter(|_| side == Side::Base).unwrap_or(&mut self.current)
    }

    /// Takes a profile that has been through [`Self::select`], or else the whole of one.
    pub fn add(&mut self, profile: &mut Parsed, side: Side) -> Result<()> {
        self.add_again(profile, side, &mut Memo::default())
    }

    pub fn add_again(&mut self, profile: &mut Parsed, side: Side, memo: &mut Memo) -> Result<()> {
        let columns = self.choice.columns(profile)?;
        self.settle(profile);
        let has_frames = self.totals.is_some()
            || self.stalls.is_some()
            || self.options.stack_filter.is_given()
            || self.options.has(|it| matches!(it, Need::Stacks | Need::WholeStacks | Need::Tracks));
        let located = memo.located.get_or_insert_with(|| match has_frames {
            true => Located::of(profile, &mut self.frames),
            false => Located::default(),
        });
        self.options.patterns().for_each(|pattern| pattern.update(&self.frames));
        self.options.stack_filter.apply(profile, located);

        // A file for one event leaves out the time without it, so that its rates are right.
        let has_every_window = self.choice.is_default()
            || self.options.has(|it| matches!(it, Need::Pprof { has_every_window: true }));
        if let Some(mergers) =
            self.mergers.as_mut().filter(|_| columns.is_some() || has_every_window)
        {
            mergers[side as usize].add(profile);
        }
        match &columns {
            None => self.coverage(side).without_event += profile.count(),
            Some(columns) => {
                let measure = self.measure();
                let mut samples = Shown::all(profile, columns, &measure);
                let is_compared = self.base.is_some();
                let coverage = self.coverage(side);
                coverage.add(profile, &samples, columns, &measure);
                if is_compared {
                    coverage.processes.add(profile);
                }
                if has_frames && self.has_places() {
                    let code = (&*located, &self.frames);
                    self.places.assign(&mut samples, profile, code, &measure, &mut memo.places);
                }
                self.count(profile, located, &samples, side, &mut memo.stacks);
                if side == Side::Current {
                    self.follow(profile, located, &samples, columns)?;
                }
            }
        }
        // The most detailed comes first, since each takes from the profile what it does not keep.
        for archive in &mut self.archives {
            let archive = &mut archive[side as usize];
            if archive.detail.code != CodeKept::Lines {
                let mut samples = std::mem::take(&mut profile.samples);
                samples.retain(|it| columns.as_ref().is_some_and(|of| of.value(profile, it) != 0));
                profile.samples = samples;
            }
            archive.add(profile, self.survey.is_summarised);
        }
        Ok(())
    }

    fn count(
        &mut self,
        profile: &Parsed,
        located: &Located,
        samples: &[Shown],
        side: Side,
        known_stacks: &mut Vec<Option<u32>>,
    ) {
        let (has_places, has_waits) = (self.has_places(), self.has_waits());
        if side == Side::Current && self.options.has(|it| matches!(it, Need::Labels)) {
            self.labels.add(profile, samples);
        }
        let counted = || samples.iter().filter(|it| it.activity.is_among(&self.options.activities));
        if let Some(stacks) = &mut self.stacks {
            stacks.add(profile, located, counted(), side, known_stacks);
        }
        if let Some(stacks) = &mut self.whole_stacks {
            stacks.add(profile, located, counted(), side, &mut Vec::new());
        }
        if let Some(totals) = &mut self.totals {
            let stacks = self.stacks.as_ref().filter(|_| !self.options.has_wakers);
            let known = |row: u32| Some(&stacks?.paths[known_stacks[row as usize]? as usize][1..]);
            let waits = |groups: &[usize]| {
                if !has_waits || side == Side::Base {
                    return Default::default();
                }
                let code = (profile, located, &self.frames);
                self.hold_ups.note_cpus(profile);
                self.hold_ups.find(code, (samples, groups), &self.places, self.options.has_wakers)
            };
            totals.reserve(self.frames.len(), has_places);
            totals.add((profile, located), known, samples, (&self.options, side), waits);
        }
    }

    /// For the views that go by time.
    fn follow(
        &mut self,
        profile: &Parsed,
        located: &Located,
        samples: &[Shown],
        columns: &Columns,
    ) -> Result<()> {
        let measure = self.measure();
        if let Some(tracks) = &mut self.tracks {
            tracks.add(profile, located, samples, &measure);
        }
        if let Some(stalls) = &mut self.stalls {
            let is_any = self.options.event.is_none();
            let has_cpu = is_any || measure != EventKind::Wait.into();
            stalls.add(profile, (located, &self.frames), [has_cpu, is_any || measure.has_waits()]);
            if profile.moments.is_none() {
                self.survey.note_lack(Lack::Times, &profile.span());
            }
        }
        let Some(steps) = &mut self.steps else { return Ok(()) };
        steps.add(profile, samples, (columns, &measure), &self.options.by)
    }

    /// By path, for all source files: the lines that a listing or an archive has samples in.
    pub fn lines(&self) -> BTreeMap<&str, BTreeSet<i64>> {
        let mut lines = self.totals.as_ref().map(Totals::lines).unwrap_or_default();
        for (path, archived) in self.archives.iter().flatten().flat_map(Summer::lines) {
            lines.entry(path).or_default().extend(archived);
        }
        lines
    }

    /// By frame, whether each side has it.
    fn presence(&self) -> Vec<[bool; 2]> {
        let mut present = vec![[false; 2]; self.frames.len()];
        let mut note = |frame: u32, values: [i64; 2]| {
            let sides = &mut present[frame as usize];
            *sides = [0, 1].map(|side| sides[side] || values[side] != 0);
        };
        for group in self.totals.iter().flat_map(|totals| totals.groups.values()) {
            group.functions.iter().for_each(|(&it, costs)| note(it, costs.map(|cost| cost.total)));
            for (&place, &values) in &group.places {
                self.places.all[place as usize].frames.iter().for_each(|&it| note(it, values));
            }
        }
        let shown = self.stacks.iter().filter(|_| self.totals.is_none() || self.options.has_wakers);
        for (_, stack, values) in shown.chain(&self.whole_stacks).flat_map(StackTable::iter) {
            stack.iter().for_each(|&frame| note(frame, values));
        }
        let tracked = self.tracks.iter().flat_map(|tracks| &tracks.stacks).flatten();
        let stalled = self.stalls.iter().flat_map(|stalls| &stalls.all).flat_map(|it| &it.stack);
        let parties = self.hold_ups.parties.iter().flat_map(|party| &party.place.frames);
        tracked.chain(stalled).chain(parties).for_each(|&frame| note(frame, [1, 0]));
        present
    }

    /// Comes after the last profile. Gives each function as much of a name as tells it apart.
    pub fn finish(&mut self) {
        self.stalls.iter_mut().for_each(Stalls::finish);
        self.steps.iter_mut().for_each(Steps::finish);
        let present = if self.frames.has_namesakes() { self.presence() } else { Vec::new() };
        self.frames.settle_names(|frame| present[frame as usize] != [false; 2]);
    }

    /// Some things are known only once all is read: that the default sample type is all zero, that a
    /// pattern is a function's own name, or that code has moved between the sides. Keeping the stacks
    /// until then would take memory without bound, so all is then read again, with these options.
    pub fn revised(&self) -> Option<Options> {
        let mut options = self.options.clone();
        let substitute = self.choice.substitute();
        let mut is_revised = substitute.is_some();
        options.event = substitute.or(options.event);
        options.patterns().for_each(|pattern| is_revised |= pattern.reconsider());
        if self.base.is_some() && options.moves.is_empty() && self.frames.has_namesakes() {
            options.moves = Moves::between(&self.frames, &self.presence());
            is_revised |= !options.moves.is_empty();
        }
        is_revised.then_some(options)
    }

    /// The merged profile, if one was wanted. A base is in it as `pprof -diff_base` would put it.
    pub fn take_profile(&mut self) -> Result<Option<Profile>> {
        let Some([mut current, base]) = self.mergers.take() else { return Ok(None) };
        let mut facts = Facts::default();
        if self.base.as_ref().is_some_and(|base| base.profiles > 0) {
            let mut base = Parsed::of(&base.finish_range())?;
            // The sum with a base is of no whole runs, but its current side may be.
            facts = Facts { runs: self.current.runs, ..base.negate_as_base(self.base_factor()) };
            current.add(&base);
        }
        let (mut profile, measure) = (current.finish_range(), self.measure());
        profile.add_facts(&facts);
        let shown = profile.sample_type.iter().find(|it| profile.string(it.kind) == measure.kind);
        if let Some(shown) = shown.filter(|_| !self.choice.is_default()) {
            profile.default_sample_type = shown.kind;
        }
        Ok(Some(profile))
    }
}
