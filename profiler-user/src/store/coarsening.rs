//! Which files give up detail when room runs short, and how history takes their place.
//!
//! That takes effect with one rename: the new file lists its origins, and whoever finds it beside
//! one of its parts ignores the part.

use std::io;
use std::time::Duration;

use tempfile::NamedTempFile;

use super::blocks::blocks_of;
use super::jobs::{Attempts, Goal, Job};
use super::name::SEAM;
use super::parts::Proof;
use super::queue::Needs;
use super::{Name, Store, Stored, Uptime};
use crate::profile::{Grade, SumFile};

/// While older ones have detail to give, windows stay pprof files for this long, and whole for that.
const AS_PPROF: Duration = Duration::from_hours(1);
const WHOLE: Duration = Duration::from_hours(6);
/// A file goes when its end is older than `--retain`, so none is much longer than an hour.
const LONGEST_FILE: Duration = Duration::from_mins(65);
/// A restart takes less, and a step of the clock that changes files' ages takes more.
const LONGEST_PAUSE: Duration = Duration::from_mins(2);
/// Files whose job has failed this often are no longer counted on for room.
const MOST_ATTEMPTS: u32 = 3;

/// Files that are to become one.
pub(super) struct Coarsening {
    pub grade: Grade,
    parts: Vec<Stored>,
}

/// Which files may be coarsened.
#[derive(Clone, Copy)]
struct Stage {
    grade: Grade,
    least_age: Duration,
    takes_due: bool,
}

/// All of the data gives up one detail before any gives up the next. What is recent comes after all
/// that is old, and what a server is still due comes last.
fn stages(is_full: bool) -> impl Iterator<Item = Stage> {
    let turns = [(true, false), (false, false), (true, true), (false, true)];
    let turns = turns.into_iter().take(if is_full { turns.len() } else { 1 });
    turns.flat_map(|(spares_recent, takes_due)| {
        Grade::ALL.map(|grade| {
            let recent = if grade == Grade::Whole { AS_PPROF } else { WHOLE };
            Stage {
                grade,
                least_age: if spares_recent { recent } else { Duration::ZERO },
                takes_due,
            }
        })
    })
}

/// Sorts files into runs, each of which one file could hold. Those that were copied in from elsewhere
/// share numbers with ours, and make runs of their own.
fn runs(files: &[Stored], tier: usize, needs: &Needs) -> Vec<Vec<Stored>> {
    let (mut runs, mut first_open) = (Vec::<Vec<Stored>>::new(), 0);
    for &file in files {
        let (next, block) = (file.name, &blocks_of(file.name.first)[tier]);
        first_open += runs[first_open..].partition_point(|run| run[0].name.first < block.start);
        // A server is sent one profile for a file, so that must not reach across a restart.
        let longest_pause = if needs.is_due(&next) { SEAM } else { LONGEST_PAUSE };
        let goes_on = |run: &&mut Vec<Stored>| {
            let (first, last) = (run[0].name, run[run.len() - 1].name);
            let adjoins = match next.start.duration_since(last.end) {
                Ok(pause) => pause <= longest_pause,
                Err(overlap) => overlap.duration() <= SEAM,
            };
            (last.last + 1 == next.first && adjoins && !needs.is_cut(last.last..=last.last))
                && next.end.duration_since(first.start).is_ok_and(|length| length <= LONGEST_FILE)
        };
        match runs[first_open..].iter_mut().rev().find(goes_on) {
            Some(run) => run.push(file),
            None => runs.push(vec![file]),
        }
    }
    runs.sort_by_key(|run| run[0].closed.0);
    runs
}

impl Coarsening {
    fn name(&self) -> Name {
        let names = || self.parts.iter().map(|part| part.name);
        let first = Name { grade: Some(self.grade), ..self.parts[0].name };
        let whole =
            names().fold(first, |all, it| Name { last: it.last, end: all.end.max(it.end), ..all });
        Name { start: names().map(|it| it.start).fold(first.start, Ord::min), ..whole }
    }
}

impl Store {
    /// The room is `--max-disk`, or less where the disk has less.
    fn is_above(&self, sixteenths: u64) -> bool {
        let (bytes, free) = (self.bytes(), self.shared.folder.free_bytes().unwrap_or(u64::MAX));
        bytes > self.limits.bytes.min(bytes.saturating_add(free)) / 16 * sixteenths
    }

    /// Whether even recent data has to give way.
    pub(super) fn is_crowded(&self) -> bool {
        self.is_above(15)
    }

    fn plan(&self, now: Uptime, allows: impl Fn(&Attempts) -> bool) -> Option<Coarsening> {
        // A part that is left must not be summed up a second time.
        if !self.is_above(14) || !self.superseded.is_empty() {
            return None;
        }
        let mut files = Vec::from_iter(self.shared.index.lock().values().copied());
        let newest = files.iter().map(|file| file.name).max_by_key(|name| name.last)?;
        files.retain(|file| file.name != newest);
        let needs = self.shared.needs.lock().clone();
        let by_tier = [0, 1].map(|tier| runs(&files, tier, &needs));
        // A block that is still filling would be written again with each window.
        let least_of_open =
            if self.bytes() > self.limits.bytes { 0 } else { self.limits.bytes / 32 };
        stages(self.is_crowded()).find_map(|Stage { grade, least_age, takes_due }| {
            let tier = usize::from(grade >= Grade::NoLines);
            let is_fine = |file: &Stored| file.name.grade <= Some(grade);
            let runs = by_tier[tier].iter().flat_map(|run| run.split(|file| !is_fine(file)));
            let mut candidates = runs.filter(|parts| {
                let [.., last] = parts else { return false };
                let is_open = blocks_of(last.name.first)[tier].contains(&newest.first);
                (parts.len() > 1 || last.name.grade != Some(grade))
                    && now.since(last.closed) >= least_age
                    && (takes_due || !needs.is_due(&last.name))
                    && (!is_open || parts.iter().map(|it| it.bytes).sum::<u64>() >= least_of_open)
            });
            candidates.find_map(|parts| {
                let coarsening = Coarsening { grade, parts: parts.to_vec() };
                let attempts = self.attempts.get(&parts[0].name);
                (!needs.forbids(&coarsening.name()) && attempts.is_none_or(&allows))
                    .then_some(coarsening)
            })
        })
    }

    /// Whether some data has detail to give for room.
    pub(super) fn can_coarsen(&self, now: Uptime) -> bool {
        self.plan(now, |attempts| attempts.count <= MOST_ATTEMPTS).is_some()
    }

    pub fn next_history(&mut self, now: Uptime) -> io::Result<Option<Job>> {
        let Some(coarsening) = self.plan(now, |attempts| attempts.allow(now)) else {
            return Ok(None);
        };
        let first = coarsening.parts[0].name;
        self.attempts.retain(|name, _| self.shared.index.lock().contains_key(name));
        self.attempts.insert(first, Attempts::after(self.attempts.get(&first), now));
        let parts = coarsening.parts.iter().map(|part| part.name.to_string()).collect();
        self.job(parts, Goal::History(coarsening)).map(Some)
    }

    pub(super) fn keep_history(
        &mut self,
        coarsening: &Coarsening,
        draft: NamedTempFile,
        bytes: u64,
    ) -> io::Result<()> {
        let (shared, name) = (self.shared.clone(), coarsening.name());
        let proof = Proof::History(SumFile::origins(draft.path()).map_err(io::Error::other)?);
        let mut parts = coarsening.parts.clone();
        parts.retain(|part| proof.has(&shared.folder.file(""), &part.name));
        shared.folder.raise_format()?;
        draft.as_file().sync_data()?;
        // A server may have got to these windows while they were summed up.
        let needs = shared.needs.lock();
        let Some(last) = parts.last().filter(|_| !needs.forbids(&name)) else { return Ok(()) };
        // Another host's file may have this very name.
        draft.persist_noclobber(shared.folder.file(&name.to_string()))?;
        let mut index = shared.index.lock();
        for part in &parts {
            index.remove(&part.name);
            self.superseded.push(part.name);
            self.upkeep.merged += u64::from(part.name.grade.is_none());
        }
        index.insert(name, Stored { name, bytes, closed: last.closed });
        self.upkeep.coarsened[coarsening.grade as usize] += 1;
        drop((index, needs));
        self.remove_superseded();
        Ok(())
    }
}
