//! Reads the chosen profiles, a few at a time, into an aggregate.

use std::io::ErrorKind;
use std::sync::mpsc;
use std::thread;

use anyhow::{Context, Result, ensure};

use super::inputs::Input;
use super::late_names::LateNames;
use super::sides::{Listed, Rival};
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
    pub read_limit: Option<ReadLimit>,
    /// For an answer that goes to someone who may not know where code was loaded.
    pub conceals_addresses: bool,
}

#[derive(Clone, Copy)]
pub struct ReadLimit {
    /// How many bytes of files are read for each side.
    pub bytes: u64,
    /// Whether evenly spaced files may stand for the others past that limit, in place of a refusal.
    pub may_estimate: bool,
}

impl Query {
    /// Unnamed addresses are known only once everything is read, and keeping their stacks until
    /// then would take memory without bound. So if names turn up, everything is read again.
    /// So it is if the default sample type turns out to be all zero.
    pub async fn answer(&self) -> Result<Aggregate> {
        let (mut names, mut options) = (LateNames::default(), self.options.clone());
        let mut aggregate = self.read_settled(&options, &mut names)?;
        let substitute = aggregate.choice.substitute();
        let empty_default = substitute.is_some().then(|| aggregate.measure());
        let has_names = options.has_functions() && names.look_up(&self.symbols).await?;
        if has_names || substitute.is_some() {
            drop(aggregate);
            options.event = substitute.or(options.event);
            aggregate = self.read_settled(&options, &mut names)?;
        }
        aggregate.empty_default = empty_default;
        Ok(aggregate)
    }

    fn read_settled(&self, options: &AggregateOptions, names: &mut LateNames) -> Result<Aggregate> {
        let mut listings = 0;
        loop {
            let mut aggregate = Aggregate::new(options, self.base.is_some());
            let current = self.current.list(Side::Current, &mut aggregate)?;
            let base =
                self.base.as_ref().map(|it| it.list(Side::Base, &mut aggregate)).transpose()?;
            let rival = base.as_ref().and_then(|base| current.rival(base));
            let mut is_whole = self.read(&current, rival, &mut aggregate, names)?;
            if let Some(base) = &base {
                is_whole &= self.read(base, base.rival(&current), &mut aggregate, names)?;
            }
            listings += 1;
            if is_whole || listings == LISTINGS {
                return Ok(aggregate);
            }
        }
    }

    /// Says whether every file that was listed was still there.
    fn read(
        &self,
        &Listed { side, selection, ref inputs }: &Listed,
        rival: Option<Rival>,
        aggregate: &mut Aggregate,
        names: &mut LateNames,
    ) -> Result<bool> {
        let Selection { range, conditions, .. } = selection;
        let rival_for = |input: &Input| {
            Some(rival.as_ref().filter(|it| it.files.contains(&*input.identity))?.selection)
        };
        let is_lost_to = |rival: &Selection| rival.keeps_all_of(selection);
        let (yielded, inputs): (Vec<_>, Vec<_>) = inputs
            .iter()
            .partition(|it| it.span.is_some() && rival_for(it).is_some_and(is_lost_to));
        aggregate.coverage(side).yielded = yielded.len();
        let stride = self.stride(&inputs)?;
        aggregate.stride = aggregate.stride.max(stride);
        let runs: Vec<_> = inputs.chunks(stride).collect();

        let (mut is_whole, mut faults) = (true, 0);
        read_in_order(&runs, |run, profile| {
            let added = profile.and_then(|mut profile| {
                if run[0].span.is_none() && range.is_bounded() {
                    ensure!(profile.start > 0, "it does not say when it was taken");
                    aggregate.coverage(side).note_available(&profile.span());
                    if !range.touches(&profile.span()) {
                        return Ok(());
                    }
                }
                let rival = rival_for(run[0])
                    .filter(|it| run[0].span.is_some() || it.range.touches(&profile.span()));
                if rival.is_some_and(is_lost_to) {
                    aggregate.coverage(side).yielded += 1;
                    return Ok(());
                }
                stand_for(&mut profile, run);
                let saved_base = profile.split_off_base();
                if let Some((_, factor)) = saved_base {
                    let is_alone = self.base.is_none() && runs.len() == 1;
                    ensure!(is_alone, "it holds a comparison, which can only be read by itself");
                    let mut base = Coverage::default();
                    base.listed = 1;
                    (aggregate.base, aggregate.saved_factor) = (Some(base), Some(factor));
                }
                let conditions = (&conditions[..], rival.map(|rival| &rival.conditions[..]));
                for (mut profile, side) in
                    [(profile, side)].into_iter().chain(saved_base.map(|it| (it.0, Side::Base)))
                {
                    aggregate.select(&mut profile, conditions, side)?;
                    names.apply(&mut profile);
                    aggregate.filter_stacks(&mut profile, side)?;
                    if self.conceals_addresses {
                        profile.conceal_addresses();
                    }
                    aggregate.add(&profile, side)?;
                }
                Ok(())
            });
            match added.with_context(|| run[0].cannot_read()) {
                Err(error) if run[0].is_in_folder => {
                    let kind = error.downcast_ref().map(std::io::Error::kind);
                    is_whole &= kind != Some(ErrorKind::NotFound);
                    faults += 1;
                    aggregate.notes.push(format!("{error:#}"));
                    Ok(())
                }
                added => added,
            }
        })?;
        ensure!(
            !is_whole || faults == 0 || faults < runs.len(),
            "none of the profiles could be read; {}",
            aggregate.notes.last().map_or("", String::as_str)
        );
        Ok(is_whole)
    }

    fn stride(&self, inputs: &[&Input]) -> Result<usize> {
        let Some(ReadLimit { bytes, may_estimate }) = self.read_limit else { return Ok(1) };
        let stride = inputs.iter().map(|input| input.bytes()).sum::<u64>().div_ceil(bytes).max(1);
        ensure!(
            stride == 1 || may_estimate,
            "that is more than {} MiB of profiles; narrow the range, or use `nsprof report`",
            bytes >> 20
        );
        Ok(stride as usize)
    }
}

/// Stretches the first profile of a run over all of it, at the same rate.
fn stand_for(profile: &mut Parsed, run: &[&Input]) {
    if run.len() > 1 && profile.duration > 0 {
        let length = |input: &&Input| input.span.as_ref().map_or(0, |span| span.end - span.start);
        let duration = profile.duration + run[1..].iter().map(length).sum::<i64>();
        profile.scale(duration as f64 / profile.duration as f64);
        profile.duration = duration;
    }
}

/// Unpacks and checks the first file of each run on other threads.
fn read_in_order(
    runs: &[&[&Input]],
    mut take: impl FnMut(&[&Input], Result<Parsed>) -> Result<()>,
) -> Result<()> {
    let readers = thread::available_parallelism().map_or(1, usize::from).min(MOST_READERS);
    // The rest is for the sum. Each reader holds two files, and a larger one is read by itself.
    let memory =
        usize::try_from(usable_memory() / 2).unwrap_or(usize::MAX).min(limits::PROFILE_MEMORY);
    let ahead = memory / (8 * readers);
    thread::scope(|scope| {
        let start = |first| {
            let (results, queue) = mpsc::sync_channel(1);
            let mut share = runs.iter().skip(first).step_by(readers);
            scope.spawn(move || share.try_for_each(|run| results.send(run[0].read(ahead)).ok()));
            queue
        };
        let queues: Vec<_> = (0..readers).map(start).collect();
        runs.iter().zip(queues.iter().cycle()).try_for_each(|(run, queue)| match queue.recv()? {
            Err(error) if error.is::<TooCostly>() => take(run, run[0].read(memory)),
            read => take(run, read),
        })
    })
}
