//! What profiles add up to. It keeps only what its views will show.

use anyhow::Result;
use foldhash::HashMap;

use super::choice::{Choice, event_names, name_of};
use super::coverage::Covered;
use super::places::Places;
use super::{
    Coverage, Detail, Frames, LabelValues, LabelsKept, Pattern, Question, Scale, Shown,
    StackFilter, StackTable, Totals, Tracks,
};
use crate::model::{EventKind, Unnamed};
use crate::profile::{Measure, Merger, Parsed, Profile, Residents};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Side {
    Current,
    /// What the current side is compared with.
    Base,
}

#[derive(Clone, Default)]
pub struct AggregateOptions {
    /// As `report -e` takes it. Without it, the first profile's default is shown.
    pub event: Option<String>,
    /// Whether the profiles' other events are added up too, for [`Aggregate::other_events`].
    pub every_event: bool,
    pub totals: bool,
    /// The labels that group the totals, and are the roots of stacks.
    pub by: Vec<String>,
    /// Whether the totals of waiting and memory are by function too.
    pub by_function: bool,
    pub question: Option<Question>,
    /// The functions whose source lines a page gets.
    pub lines: Option<Pattern>,
    pub stack_filter: StackFilter,
    pub scale: Option<Scale>,
    /// Whether people see an interpreter's own frames.
    pub keeps_native: bool,
    pub label_values: bool,
    pub stack_table: Option<Detail>,
    /// A second table of stacks, with every frame.
    pub whole_stacks: bool,
    pub tracks: bool,
    pub pprof: bool,
    /// For a file that programs read: each tier of a JavaScript function keeps its own name.
    pub keeps_tiers: bool,
}

impl AggregateOptions {
    pub(super) fn has_functions(&self) -> bool {
        self.totals
            || self.pprof
            || self.lines.is_some()
            || self.whole_stacks
            || self.tracks
            || self.stack_table.as_ref().is_some_and(|stack_table| stack_table.has_stacks)
    }
}

#[derive(Default)]
pub struct Aggregate {
    pub(super) options: AggregateOptions,
    pub choice: Choice,
    /// The default sample type, if it was all zero and another is shown for it.
    pub empty_default: Option<Measure>,
    pub frames: Frames,
    pub places: Places,
    /// Of the current side, when memory is shown.
    pub residents: Residents,
    pub current: Coverage,
    pub base: Option<Coverage>,
    pub totals: Option<Totals>,
    /// In one group.
    pub lines: Option<Totals>,
    pub stack_table: Option<StackTable>,
    pub whole_stacks: Option<StackTable>,
    pub tracks: Option<Tracks>,
    pub labels: LabelValues,
    /// Why frames have no name, by their module's base name.
    pub unnamed: HashMap<String, Unnamed>,
    /// What the base of a saved comparison was scaled by.
    pub(super) saved_factor: Option<f64>,
    mergers: Option<[Merger; 2]>,
    /// Of the current side's merger.
    merged_time: Covered,
    other_events: Vec<Aggregate>,
    /// Whether summaries stand for some profiles, so that the fleeting labels are left out of all.
    pub is_summarised: bool,
    /// What was passed over, and why.
    pub notes: Vec<String>,
}

impl Aggregate {
    pub fn new(options: &AggregateOptions, has_base: bool) -> Self {
        Self {
            options: options.clone(),
            choice: Choice::new(options.event.clone()),
            places: Places::new(!options.has_functions()),
            frames: Frames::new(options.keeps_tiers, options.keeps_native),
            base: has_base.then(Coverage::default),
            totals: options.totals.then(|| Totals::new(options)),
            lines: options.lines.clone().map(|pattern| {
                let question = Some(Question::Lines(pattern));
                Totals::new(&AggregateOptions { question, by_function: true, ..Default::default() })
            }),
            stack_table: options.stack_table.clone().map(|it| StackTable::new(it, false)),
            whole_stacks: options.whole_stacks.then(|| {
                let labels = LabelsKept::Only(options.by.clone());
                StackTable::new(Detail { labels, has_stacks: true, has_times: false }, true)
            }),
            tracks: options.tracks.then(Tracks::default),
            mergers: options.pprof.then(Default::default),
            ..Self::default()
        }
    }

    pub fn measure(&self) -> Measure {
        self.choice.measure()
    }

    pub fn by(&self) -> &[String] {
        &self.options.by
    }

    pub fn has_waits(&self) -> bool {
        [EventKind::Wait.into(), Measure::wall()].contains(&self.measure())
    }

    pub fn is_of_memory(&self) -> bool {
        self.measure() == EventKind::Memory.into()
    }

    pub fn has_places(&self) -> bool {
        self.has_waits() || self.is_of_memory()
    }

    /// The same sums for each other event that the profiles have, and for wall time.
    pub fn other_events(&self) -> impl Iterator<Item = &Self> {
        self.other_events.iter().filter(|other| other.current.profiles > 0)
    }

    pub(super) fn coverage(&mut self, side: Side) -> &mut Coverage {
        self.base.as_mut().filter(|_| side == Side::Base).unwrap_or(&mut self.current)
    }

    pub fn add(&mut self, profile: &Parsed, side: Side) -> Result<()> {
        let columns = self.choice.columns(profile)?;
        if self.options.every_event && profile.columns.iter().any(|it| it.event().is_some()) {
            self.add_to_other_events(profile, side)?;
        }
        // A file for one event leaves out the time without it, so that its rates are right.
        let is_merged = columns.is_some() || self.choice.is_default() || self.options.every_event;
        if let Some(mergers) = self.mergers.as_mut().filter(|_| is_merged) {
            mergers[side as usize].add(profile);
            if side == Side::Current {
                self.merged_time.add(profile);
            }
        }
        let Some(columns) = columns else {
            self.coverage(side).without_event += profile.count();
            return Ok(());
        };
        let shown = |sample| Shown { sample, value: columns.value(profile, sample), place: 0 };
        let mut samples: Vec<_> =
            profile.samples.iter().map(shown).filter(|it| it.value != 0).collect();
        let measure = self.measure();
        self.coverage(side).add(profile, &samples, &measure);
        if self.options.label_values && side == Side::Current {
            self.labels.add(profile, &samples);
        }
        if self.is_of_memory() && side == Side::Current {
            self.residents.add(&profile.comments);
        }
        if self.totals.is_some()
            || self.stack_table.is_some()
            || self.options.whole_stacks
            || self.options.tracks
        {
            let (located, has_places) = (self.frames.locate(profile), self.has_places());
            if has_places {
                self.places.assign(&mut samples, profile, &located, &self.frames, &measure);
            }
            for totals in self.totals.iter_mut().chain(&mut self.lines) {
                totals.add((profile, &located), &samples, &self.frames, has_places, side);
            }
            for stack_table in self.stack_table.iter_mut().chain(&mut self.whole_stacks) {
                stack_table.add(profile, &samples, &located, side, self.is_summarised);
            }
            if let Some(tracks) = self.tracks.as_mut().filter(|_| side == Side::Current) {
                tracks.add((profile, &located), &samples, &measure);
            }
        }
        Ok(())
    }

    fn add_to_other_events(&mut self, profile: &Parsed, side: Side) -> Result<()> {
        if self.other_events.is_empty() {
            let measure = self.measure();
            let other = |name: &str| {
                let (event, options) = (Some(name.to_owned()), self.options.clone());
                let [every_event, pprof, whole_stacks, tracks] = [false; 4];
                let options =
                    AggregateOptions { event, every_event, pprof, whole_stacks, tracks, ..options };
                Self { saved_factor: self.saved_factor, ..Self::new(&options, self.base.is_some()) }
            };
            self.other_events =
                event_names().filter(|it| *it != name_of(&measure)).map(other).collect();
        }
        self.other_events.iter_mut().try_for_each(|other| other.add(profile, side))
    }

    /// Says so if the event was recorded for only a part of the time.
    pub fn note_on_windows(&self) -> Option<String> {
        let sides = || [&self.current].into_iter().chain(&self.base);
        let without: usize = sides().map(|side| side.without_event).sum();
        let all = without + sides().map(|side| side.profiles).sum::<usize>();
        let measure = self.measure();
        let name = name_of(&measure);
        (without > 0).then(|| {
            format!(
                "{without} of {all} profiles did not record {name}, and do not count in its rates"
            )
        })
    }

    /// The merged profile, if one was wanted. A base is in it as `pprof -diff_base` would put it.
    pub fn take_profile(&mut self) -> Result<Option<Profile>> {
        let Some([mut current, base]) = self.mergers.take() else { return Ok(None) };
        let mut comment = None;
        if let Some(coverage) = self.base.as_ref().filter(|base| base.profiles > 0) {
            let mut base = Parsed::of(&base.finish())?;
            base.duration = coverage.covered();
            comment = Some(base.negate_as_base(self.base_factor())?);
            current.add(&base);
        }
        let mut profile =
            Profile { duration_nanos: self.merged_time.nanoseconds(), ..current.finish() };
        // The sum with a base is of no whole runs, but its current side may be.
        let runs = self.current.runs.filter(|_| comment.is_some()).into_iter();
        runs.flat_map(|runs| runs.comments()).chain(comment).for_each(|it| profile.add_comment(it));
        let measure = self.measure();
        let shown = profile.sample_type.iter().find(|it| profile.string(it.kind) == measure.kind);
        if let Some(shown) = shown.filter(|_| !self.choice.is_default()) {
            profile.default_sample_type = shown.kind;
        }
        Ok(Some(profile))
    }
}
