//! Reads the chosen profiles, a few at a time, into an aggregate.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::mpsc;
use std::thread;

use anyhow::{Context, Result, ensure};
use foldhash::HashSet;

use super::inputs::cannot_read;
use super::late_names::LateNames;
use super::plan::{Contents, Plan, Step};
use super::{Aggregate, AggregateOptions, Coverage, Selection, Side};
use crate::capture::usable_memory;
use crate::model::limits;
use crate::profile::{Parsed, TooCostly};
use crate::session::SymbolSources;

/// One thread adds up, and more readers than this would only wait for it.
const MOST_READERS: usize = 4;
/// An agent may merge files between our listing and our reading them.
const LISTINGS: usize = 3;

pub struct Query {
    pub current: Selection,
    pub base: Option<Selection>,
    pub options: AggregateOptions,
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
}

impl Query {
    /// Unnamed addresses are known only once everything is read, and keeping their stacks until
    /// then would take memory without bound. So if names turn up, everything is read again.
    /// So it is if the default sample type turns out to be all zero.
    pub async fn answer(&self) -> Result<Aggregate> {
        let (aggregate, names, unreadable, summary_notes) = Default::default();
        let mut scan = Scan { query: self, aggregate, names, unreadable, summary_notes };
        let mut options = self.options.clone();
        scan.read_settled(&options)?;
        let substitute = scan.aggregate.choice.substitute();
        let empty_default = substitute.is_some().then(|| scan.aggregate.measure());
        let has_names = options.has_functions() && scan.names.look_up(&self.symbols).await?;
        if has_names || substitute.is_some() {
            options.event = substitute.or(options.event);
            scan.read_settled(&options)?;
        }
        scan.aggregate.empty_default = empty_default;
        scan.aggregate.notes.append(&mut scan.summary_notes);
        Ok(scan.aggregate)
    }
}

impl Scan<'_> {
    fn read_settled(&mut self, options: &AggregateOptions) -> Result<()> {
        let (Query { current, base, .. }, mut listings) = (self.query, 0);
        loop {
            self.aggregate = Aggregate::new(options, base.is_some());
            let current = current.list(Side::Current, &mut self.aggregate)?;
            let base = base.as_ref().map(|it| it.list(Side::Base, &mut self.aggregate));
            let base = base.transpose()?;
            let rival = base.as_ref().and_then(|base| current.rival(base));
            let mut plans = vec![Plan::new(&current, rival)];
            plans.extend(base.as_ref().map(|base| Plan::new(base, base.rival(&current))));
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
        let section = self.query.section();
        if let Some(section) = section.filter(|_| plans.iter().any(Plan::is_worth_summaries)) {
            plans.iter_mut().for_each(|plan| plan.summarise(section, &self.unreadable));
        }
        self.aggregate.is_summarised = plans.iter().any(Plan::has_summaries);
        self.names.are_of_functions = self.aggregate.is_summarised;
        let Some(bytes) = self.query.read_limit else { return Ok(()) };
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
        self.aggregate.coverage(plan.side).yielded = plan.yielded;
        let (mut is_whole, mut faults) = (true, 0);
        let is_missing = |error: &anyhow::Error| {
            error.downcast_ref().map(std::io::Error::kind) == Some(ErrorKind::NotFound)
        };
        let memory =
            usize::try_from(usable_memory()).unwrap_or(usize::MAX).min(limits::PROFILE_MEMORY);
        read_in_order(&plan.steps, |step, contents| {
            let added = contents.and_then(|contents| match contents {
                Contents::Profile(profile) => self.add_file(*profile, step, plan),
                Contents::Summary(summary) => summary
                    .for_each_piece(memory, |piece| self.add(piece, plan.side, step.rival, plan)),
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
            self.aggregate.notes.push(format!("{error:#}"));
            Ok(())
        })?;
        ensure!(
            !is_whole || faults == 0 || faults < plan.steps.len(),
            "none of the profiles could be read; {}",
            self.aggregate.notes.last().map_or("", String::as_str)
        );
        Ok(is_whole)
    }

    fn add_file(&mut self, mut profile: Parsed, step: &Step, plan: &Plan) -> Result<()> {
        let (&Plan { side, selection, .. }, is_stored) = (plan, step.input.stored.is_some());
        if !is_stored && selection.range.is_bounded() {
            ensure!(profile.start > 0, "it does not say when it was taken");
            self.aggregate.coverage(side).note_available(&profile.span());
            if !selection.range.touches(&profile.span()) {
                return Ok(());
            }
        }
        let rival = step.rival.filter(|rival| is_stored || rival.range.touches(&profile.span()));
        if rival.is_some_and(|rival| rival.keeps_all_of(selection)) {
            self.aggregate.coverage(side).yielded += 1;
            return Ok(());
        }
        let Some((mut saved_base, factor)) = profile.split_off_base() else {
            return self.add(&mut profile, side, rival, plan);
        };
        let is_alone = self.query.base.is_none() && plan.steps.len() == 1;
        ensure!(is_alone, "it holds a comparison, which can only be read by itself");
        let mut base = Coverage::default();
        base.listed = 1;
        (self.aggregate.base, self.aggregate.saved_factor) = (Some(base), Some(factor));
        self.add(&mut profile, side, rival, plan)?;
        self.add(&mut saved_base, Side::Base, rival, plan)
    }

    fn add(
        &mut self,
        profile: &mut Parsed,
        side: Side,
        rival: Option<&Selection>,
        plan: &Plan,
    ) -> Result<()> {
        let conditions = (&plan.selection.conditions[..], rival.map(|it| &it.conditions[..]));
        self.aggregate.select(profile, conditions, side)?;
        self.names.apply(profile);
        self.aggregate.filter_stacks(profile, side)?;
        if self.query.conceals_addresses && profile.summed.is_none() {
            profile.conceal_addresses();
        }
        self.aggregate.add(profile, side)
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
