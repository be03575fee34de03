//! Reads the chosen profiles, a few at a time, into an aggregate.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::mpsc;
use std::thread;

use anyhow::{Context, Result, ensure};
use engine::query::{
    Aggregate, Claim, Coverage, Lack, Memo, Need, Options, Portion, Side, merge_rare_stacks,
};
use foldhash::HashSet;

use super::inputs::{Input, Source, cannot_read};
use super::late_names::LateNames;
use super::plan::{Contents, Plan, Step, section_for};
use crate::capture::usable_memory;
use crate::model::limits;
use crate::profile::{CodeKept, Grade, Parsed, SumFile, TooCostly};
use crate::session::SymbolSources;

/// One thread adds up, and more readers than this would only wait for it.
const MOST_READERS: usize = 4;
/// An agent may coarsen files between our listing and our reading them.
const LISTINGS: usize = 3;
/// A served page gets every distinct stack of its range. Past this part of its [`Query::read_limit`],
/// sums have too many for a query's memory, so their rare ones are merged first.
const PART_FOR_EXACT_STACKS: u64 = 8;

pub struct Query {
    pub sources: Vec<Source>,
    /// Empty if the base is taken from the same profiles, or if there is none.
    pub base_sources: Vec<Source>,
    pub options: Options,
    pub symbols: SymbolSources,
    /// How many bytes of profiles are read for each side, besides summaries.
    pub read_limit: Option<u64>,
    /// For an answer that goes to someone who may not know where code was loaded.
    pub conceals_addresses: bool,
}

/// One reading of everything, and what lasts from one to the next.
struct Scan<'a> {
    query: &'a Query,
    aggregate: Aggregate,
    names: LateNames,
    /// Summaries that could not be read, and why. Their windows are read in their place.
    unreadable: HashSet<PathBuf>,
    summary_notes: Vec<String>,
    merges_rare_stacks: bool,
}

impl Query {
    /// Unnamed addresses are known only once everything is read, and keeping their stacks until
    /// then would take memory without bound. So if names turn up, everything is read again.
    pub async fn answer(&self) -> Result<Aggregate> {
        let (aggregate, names, unreadable, summary_notes, merges_rare_stacks) = Default::default();
        let mut scan =
            Scan { query: self, aggregate, names, unreadable, summary_notes, merges_rare_stacks };
        scan.read_settled(&self.options)?;
        let default = scan.aggregate.measure();
        if self.options.has_functions() && scan.names.look_up(&self.symbols).await? {
            scan.read_settled(&self.options)?;
        }
        while let Some(options) = scan.aggregate.revised() {
            scan.read_settled(&options)?;
        }
        let mut aggregate = scan.aggregate;
        aggregate.survey.empty_default = Some(default).filter(|it| *it != aggregate.measure());
        aggregate.survey.notes.append(&mut scan.summary_notes);
        aggregate.finish();
        Ok(aggregate)
    }

    pub fn sources_of(&self, side: Side) -> &[Source] {
        if side == Side::Base && self.options.sides.are_apart {
            &self.base_sources
        } else {
            &self.sources
        }
    }
}

impl Scan<'_> {
    /// The profiles that a side selects, as far as their files' names tell.
    fn list(&mut self, side: Side) -> Result<Vec<Input>> {
        let (mut inputs, survey) = (Vec::new(), &mut self.aggregate.survey);
        for source in self.query.sources_of(side) {
            source.list(&mut inputs, &mut survey.notes)?;
        }
        inputs.iter().filter_map(Input::span).for_each(|span| survey.note_available(side, span));
        survey.listed[side as usize] = inputs.len();
        let range = self.query.options.sides.of(side).range;
        inputs.retain(|input| input.span().is_none_or(|span| range.touches(span)));
        let needs_times = self.query.options.needs_only_times();
        let untimed = inputs.extract_if(.., |it| needs_times && it.grade() > Some(Grade::Whole));
        untimed
            .for_each(|it| it.span().into_iter().for_each(|it| survey.note_lack(Lack::Times, it)));
        Ok(inputs)
    }

    fn read_settled(&mut self, options: &Options) -> Result<()> {
        let mut listings = 0;
        loop {
            self.aggregate = Aggregate::new(options.clone());
            let sides = Vec::from_iter(self.aggregate.sides().map(|(side, _)| side));
            let listed: Vec<_> =
                sides.into_iter().map(|it| self.list(it)).collect::<Result<_>>()?;
            let mut plans = Plan::for_each_side(&listed, &options.sides);
            self.choose_summaries(&mut plans)?;

            let (unreadable, mut is_whole) = (self.unreadable.len(), true);
            for plan in &plans {
                is_whole &= self.read(plan)?;
            }
            if self.unreadable.len() == unreadable {
                listings += 1;
                if is_whole || listings == LISTINGS {
                    return Ok(());
                }
            }
        }
    }

    fn choose_summaries(&mut self, plans: &mut [Plan]) -> Result<()> {
        let section = section_for(&self.query.options);
        if let Some(section) = section.filter(|_| plans.iter().any(Plan::is_worth_summaries)) {
            plans.iter_mut().for_each(|plan| {
                plan.summarise(section, &self.query.options.sides, &self.unreadable)
            });
        }
        self.aggregate.survey.is_summarised = plans.iter().any(Plan::has_summaries);
        let mut steps = plans.iter().flat_map(|plan| &plan.steps);
        self.names.are_of_functions =
            steps.any(|it| it.summary.is_some() || it.input.grade() >= Some(Grade::NoLines));
        let Some(bytes) = self.query.read_limit else { return Ok(()) };
        let has_every_stack =
            |need: &Need| matches!(need, Need::Archive(it) if it.code == CodeKept::Functions);
        self.merges_rare_stacks = self.query.options.has(has_every_stack)
            && plans.iter().map(Plan::bytes_of_sums).sum::<u64>() > bytes / PART_FOR_EXACT_STACKS;
        let cause = match section {
            Some(_) => "which the agent has yet to sum up",
            None => "whose summaries lack the detail that this needs",
        };
        ensure!(
            !plans.iter().any(|plan| plan.exceeds(bytes, 0)),
            "that is more than {} MiB of profiles, {cause}; narrow the range, or use `nsprof report`",
            bytes >> 20
        );
        Ok(())
    }

    /// Says whether every file that was listed was still there.
    fn read(&mut self, plan: &Plan) -> Result<bool> {
        self.aggregate.survey.yielded[plan.side as usize] = plan.yielded;
        let (mut is_whole, mut faults) = (true, 0);
        let is_missing = |error: &anyhow::Error| {
            error.downcast_ref().map(std::io::Error::kind) == Some(ErrorKind::NotFound)
        };
        let memory =
            usize::try_from(usable_memory()).unwrap_or(usize::MAX).min(limits::PROFILE_MEMORY);
        read_in_order(&plan.steps, |step, contents| {
            let added = contents.and_then(|contents| match contents {
                Contents::Profile(profile) => self.add_file(*profile, step, plan),
                Contents::Sums(file) => self.add_sums(file, memory, step, plan.side),
            });
            let Err(error) = added else { return Ok(()) };
            if let Some(summary) = &step.summary {
                if self.unreadable.insert(summary.path.clone()) && !is_missing(&error) {
                    let remedy =
                        "its windows were read instead; an agent makes a damaged one again";
                    let file = cannot_read(&summary.path);
                    self.summary_notes.push(format!("{file}: {error:#}; {remedy}"));
                }
                return Ok(());
            }
            let error = error.context(step.input.cannot_read());
            if !step.input.is_in_folder {
                return Err(error);
            }
            is_whole &= !is_missing(&error);
            faults += 1;
            self.aggregate.survey.notes.push(format!("{error:#}"));
            Ok(())
        })?;
        ensure!(
            !is_whole || faults == 0 || faults < plan.steps.len(),
            "none of the profiles could be read; {}",
            self.aggregate.survey.notes.last().map_or("", String::as_str)
        );
        Ok(is_whole)
    }

    fn add_sums(&mut self, file: SumFile, memory: usize, step: &Step, side: Side) -> Result<()> {
        file.for_each_sum(memory, |mut sum| {
            let mut memo = Memo::default();
            for piece in self.aggregate.pieces(&sum, side, step.yields) {
                self.add(piece.of(&mut sum), (side, &piece.portion), step, &mut memo)?;
            }
            Ok(())
        })
    }

    fn add_file(&mut self, mut profile: Parsed, step: &Step, plan: &Plan) -> Result<()> {
        let (side, sides, survey) =
            (plan.side, &self.query.options.sides, &mut self.aggregate.survey);
        let has_times = profile.moments.is_some();
        let span = step.input.span().filter(|_| !has_times).cloned().unwrap_or(profile.span());
        if step.input.stored.is_none() && sides.of(side).range.is_bounded() {
            ensure!(profile.start > 0, "it does not say when it was taken");
            survey.note_available(side, &span);
        }
        let mut portions = self.aggregate.portions((&span, 1), has_times, side, step.yields);
        let (Some(last), survey) = (portions.pop(), &mut self.aggregate.survey) else {
            return Ok(());
        };
        if let Some((mut saved_base, factor)) = profile.split_off_base() {
            let is_alone = sides.base.is_none() && plan.steps.len() == 1;
            ensure!(is_alone, "it holds a comparison, which can only be read by itself");
            (survey.listed[Side::Base as usize], survey.saved_factor, survey.is_base_apart) =
                (1, Some(factor), true);
            self.aggregate.base = Some(Coverage::default());
            let all = Portion { claim: Claim::Whole, time: None };
            self.add(&mut profile, (side, &all), step, &mut Memo::default())?;
            return self.add(&mut saved_base, (Side::Base, &all), step, &mut Memo::default());
        }
        for portion in portions {
            self.add(&mut profile.clone(), (side, &portion), step, &mut Memo::default())?;
        }
        self.add(&mut profile, (side, &last), step, &mut Memo::default())
    }

    fn add(
        &mut self,
        profile: &mut Parsed,
        (side, portion): (Side, &Portion),
        step: &Step,
        memo: &mut Memo,
    ) -> Result<()> {
        if self.aggregate.needs_lives() {
            profile.settle_lives().set_source(step.input.origin());
        }
        self.aggregate.select(profile, side, portion);
        if self.names.apply(profile) {
            *memo = Memo::default();
        }
        if self.merges_rare_stacks && profile.summed.is_some() {
            self.aggregate.survey.note_lack(Lack::RareCallers, &profile.span());
            if profile.grade() < Grade::CommonStacks {
                merge_rare_stacks(profile, &self.query.options.libraries);
            }
        }
        if self.query.conceals_addresses {
            profile.conceal_addresses();
        }
        self.aggregate.add_again(profile, side, memo)
    }
}

/// Unpacks and checks the files on other threads.
fn read_in_order(
    steps: &[Step],
    mut take: impl FnMut(&Step, Result<Contents>) -> Result<()>,
) -> Result<()> {
    let readers = thread::available_parallelism().map_or(1, usize::from).min(MOST_READERS);
    // The rest is for the sum. Each reader holds two files, and a larger one is read by itself.
    let memory =
        usize::try_from(usable_memory() / 2).unwrap_or(usize::MAX).min(limits::PROFILE_MEMORY);
    let ahead = memory / (8 * readers);
    thread::scope(|scope| {
        let start = |first| {
            let (results, queue) = mpsc::sync_channel(1);
            let mut share = steps.iter().skip(first).step_by(readers);
            scope.spawn(move || share.try_for_each(|step| results.send(step.read(ahead)).ok()));
            queue
        };
        let queues: Vec<_> = (0..readers).map(start).collect();
        steps.iter().zip(queues.iter().cycle()).try_for_each(|(step, queue)| {
            match queue.recv().context("a reader has ended")? {
                Err(error) if error.is::<TooCostly>() => take(step, step.read(memory)),
                read => take(step, read),
            }
        })
    })
}
