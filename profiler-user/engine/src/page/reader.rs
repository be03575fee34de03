//! Answers one view after another from an archive, with the aggregates that `report` uses.

use anyhow::{Context, Result};

use super::archive::Opened;
use super::view::View;
use crate::profile::Profile;
use crate::query::{
    Activity, Aggregate, Group, Memo, Need, Options, Pattern, Piece, Search, Side, Survey,
};
use crate::view::flame::{CallTree, FrameBox};
use crate::view::heat_map::{self, HeatMap};
use crate::view::places;

/// A search goes through this many bytes of names between two looks at the clock.
const BYTES_IN_A_STEP: usize = 8 << 10;

pub struct Reader {
    pub archive: Opened,
    /// The last view that was selected.
    pub view: View,
    /// The last is the one that is shown. There is a second if code has moved between the sides.
    readings: Vec<Reading>,
    /// The functions that the selection has, in no order.
    pub functions: Vec<u32>,
    /// Among those. It is absent once they have changed.
    search: Option<Search>,
    /// Of the last flame graph.
    pub boxes: Vec<FrameBox>,
    pub ranked: Option<super::tables::Ranked>,
}

/// An aggregate, with what the next can take over from it.
#[derive(Default)]
struct Reading {
    aggregate: Aggregate,
    /// For each of the archive's sums.
    memos: [Vec<Memo>; 2],
    tree: CallTree,
}

impl Reader {
    pub fn new(archive: Opened) -> Self {
        let (view, functions, search, boxes, ranked) = Default::default();
        Self { archive, view, readings: vec![Reading::default()], functions, search, boxes, ranked }
    }

    fn shown(&self) -> &Reading {
        &self.readings[self.readings.len() - 1]
    }

    pub fn aggregate(&self) -> &Aggregate {
        &self.shown().aggregate
    }

    pub fn tree(&self) -> &CallTree {
        &self.shown().tree
    }

    /// Absent without samples.
    pub fn group(&self) -> Option<&Group> {
        self.aggregate().totals.as_ref()?.groups.values().next()
    }

    /// The waiting threads that are shown, if the last selection was of the same event.
    pub fn open_in(&self, view: &View) -> Option<Vec<Activity>> {
        let options = &self.aggregate().options;
        let is_same = options.event.as_deref() == Some(self.archive.event(&view.event));
        is_same.then(|| options.activities.clone())
    }

    fn options(&self, view: &View) -> Result<Options> {
        let settings = &self.archive.settings;
        let are_apart = self.archive.has_base() && !settings.is_selected;
        let sides = view.sides(are_apart)?;
        // What grew may be a pause.
        let lively = if sides.base.is_some() { 2 } else { 1 };
        let mut needs = vec![Need::Table, Need::Stacks];
        if !view.chosen.is_empty() {
            needs.push(Need::Calls(Pattern::choice(&view.chosen)));
            needs.extend(settings.has_lines.then(|| Need::Lines(Pattern::choice(&view.chosen))));
        }
        Ok(Options {
            sides,
            event: Some(self.archive.event(&view.event).to_owned()),
            scale: view.scale.parse().ok().or(settings.scale),
            activities: view.opened().unwrap_or(Activity::ALL[..lively].to_vec()),
            has_wakers: view.wakers.parse().unwrap_or(settings.has_wakers),
            keeps_native: settings.keeps_native,
            keeps_tiers: settings.keeps_tiers,
            libraries: settings.libraries.clone(),
            needs,
            ..Options::default()
        })
    }

    pub fn select(&mut self, view: &View) -> Result<()> {
        let mut options = self.options(view)?;
        (self.view, self.search, self.ranked, self.boxes) = (view.clone(), None, None, Vec::new());
        self.read(&options)?;
        let (aggregate, is_default) = (self.aggregate(), view.opened().is_none());
        let sections = self
            .group()
            .filter(|_| is_default && aggregate.has_waits() && aggregate.base.is_none());
        let leading =
            sections.map(|group| places::leading(aggregate, &places::sections(aggregate, group)));
        if let Some(leading) = leading.filter(|&it| it != Activity::Active) {
            options.activities = vec![leading];
            self.read(&options)?;
        }
        self.functions = self.group().iter().flat_map(|it| it.functions.keys().copied()).collect();
        Ok(())
    }

    fn read(&mut self, options: &Options) -> Result<()> {
        let moved = self.readings.drain(1..).next();
        self.readings[0].read(&mut self.archive, options.clone())?;
        if let Some(revised) = self.readings[0].aggregate.revised() {
            let mut moved =
                moved.filter(|it| it.aggregate.options.moves == revised.moves).unwrap_or_default();
            moved.read(&mut self.archive, revised)?;
            self.readings.push(moved);
        }
        Ok(())
    }

    /// Says whether every name has been tried.
    pub fn search(&mut self, text: &str) -> bool {
        let frames = &self.readings[self.readings.len() - 1].aggregate.frames;
        let names =
            self.functions.iter().map(|&frame| [frames.name(frame), frames.bare_name(frame)]);
        self.search.take_if(|search| search.text != text);
        if text.trim().is_empty() {
            return true;
        }
        let search = self.search.get_or_insert_with(|| Search::begin(text, names));
        search.advance(|at| self.functions.get(at).map(|&it| frames.bare_name(it)), BYTES_IN_A_STEP)
    }

    /// By frame, whether the search has found it.
    pub fn found(&self) -> Option<Vec<bool>> {
        let (search, mut found) =
            (self.search.as_ref()?, vec![false; self.aggregate().frames.len()]);
        self.functions.iter().enumerate().for_each(|(at, &it)| found[it as usize] = search.has(at));
        Some(found)
    }

    /// Of the view's range and conditions, and the waiting threads that are shown.
    pub fn heat_map(&mut self, view: &View) -> Result<HeatMap> {
        let mut options = self.options(view)?;
        let open = self.open_in(view).unwrap_or(options.activities.clone());
        options.sides.base = None;
        options.needs = vec![heat_map::need(options.sides.current.range, open)?];
        let mut reading = Reading::default();
        reading.read(&mut self.archive, options)?;
        heat_map::of(&reading.aggregate).context("there is no heat map")
    }

    /// All of the archive, whatever is selected.
    pub fn merged(&mut self) -> Result<Profile> {
        let mut options = self.options(&View::default())?;
        options.event.take_if(|_| !self.archive.settings.is_event_given);
        options.needs = vec![Need::Pprof { has_every_window: true }];
        let mut reading = Reading::default();
        reading.read(&mut self.archive, options)?;
        reading.aggregate.take_profile()?.context("there is no profile")
    }
}

impl Reading {
    fn read(&mut self, archive: &mut Opened, options: Options) -> Result<()> {
        let last = std::mem::take(&mut self.aggregate);
        let is_alike =
            (&last.options.event, last.options.has_wakers) == (&options.event, options.has_wakers);
        self.aggregate = if last.stacks.is_some() && is_alike {
            last.again(options)
        } else {
            (self.memos, self.tree) = Default::default();
            Aggregate::new(options)
        };
        if self.aggregate.options.lines().is_some() {
            self.aggregate.sources = archive.settings.sources.clone();
        }
        let (known, own) = (archive.settings.survey.clone(), &self.aggregate.survey);
        self.aggregate.survey = match archive.settings.is_selected {
            true => known,
            false => Survey {
                unmatched: None,
                lacks: Default::default(),
                differs_by_labels: own.differs_by_labels || known.differs_by_labels,
                ..known
            },
        };
        let sides = Vec::from_iter(self.aggregate.sides().map(|(side, _)| side));
        sides.into_iter().try_for_each(|side| self.read_side(archive, side))?;
        self.aggregate.finish();
        self.aggregate.stacks.iter().for_each(|table| self.tree.update(table));
        Ok(())
    }

    fn read_side(&mut self, archive: &mut Opened, side: Side) -> Result<()> {
        let (aggregate, is_selected) = (&mut self.aggregate, archive.settings.is_selected);
        let yields = !archive.has_base() && aggregate.options.sides.yielding() == Some(side);
        let held = if archive.has_base() { side as usize } else { 0 };
        let (sums, memos) = (&mut archive.sides[held], &mut self.memos[held]);
        memos.resize_with(sums.len(), Memo::default);
        for (sum, memo) in sums.iter_mut().zip(memos) {
            let all = sum.slices.len();
            let is_one_run = sum.slices.iter().any(|slice| slice.is_part_of_a_run());
            let pieces = match is_selected {
                true => vec![Piece::whole(Vec::from_iter(0..all))],
                false => aggregate.pieces(sum, side, yields),
            };
            for piece in pieces {
                let profile = piece.of(sum);
                // A part of a run's time is no whole run.
                profile.facts.runs.take_if(|_| is_one_run && piece.slices.len() < all);
                if !is_selected {
                    aggregate.select(profile, side, &piece.portion);
                }
                aggregate.add_again(profile, side, memo)?;
            }
        }
        Ok(())
    }
}
