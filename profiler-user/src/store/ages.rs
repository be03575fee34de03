//! How old the stored files are, although the wall clock may have been wrong at any time.
//!
//! While the agent runs, files age by the boot clock. At a start only their names and the wall clock
//! are left, so when the clock steps, a file notes by how much the earlier names are off. Where the
//! evidence leaves a doubt, a file is taken to be younger.

use std::fs;
use std::io;
use std::ops::RangeInclusive;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use super::folder::Folder;
use super::{Name, Store, Uptime};

const STEPS_FILE: &str = "nsprof-clock";
/// In milliseconds. A window is stored minutes after its end if it waits for names.
const LEAST_STEP: u64 = 5 * 60_000;

/// Files that were named by one setting of the clock. Times are in milliseconds.
#[derive(Serialize, Deserialize)]
struct Stretch {
    numbers: RangeInclusive<u64>,
    /// Files that are copied in may have the same numbers.
    starts: RangeInclusive<i64>,
    /// Added to their times, this gives those of the clock that named the newest window.
    correction: i64,
}

fn milliseconds(time: SystemTime) -> i64 {
    time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as i64)
}

/// How far the clock that named a file was ahead of the boot clock.
fn lead(name: &Name, closed: Uptime) -> i64 {
    milliseconds(name.end).saturating_sub(closed.0)
}

/// The age in milliseconds of each of `names`, which are sorted by their numbers.
pub fn at_start(
    folder: &Folder,
    names: &[Name],
    wall_clock: SystemTime,
    retention: Duration,
) -> Vec<i64> {
    let steps = fs::read(folder.file(STEPS_FILE)).unwrap_or_default();
    let stretches: Vec<Stretch> = serde_json::from_slice(&steps).unwrap_or_default();
    let ends = names.iter().map(|name| {
        let start = milliseconds(name.start);
        let has_it = |it: &&Stretch| it.numbers.contains(&name.first) && it.starts.contains(&start);
        let correction = stretches.iter().find(has_it).map_or(0, |it| it.correction);
        milliseconds(name.end).saturating_add(correction)
    });
    let (ends, now) = (ends.collect::<Vec<_>>(), milliseconds(wall_clock));
    // A long stop and a clock that is ahead look the same, so neither may empty the store.
    let longest_stop = i64::try_from(retention.as_millis() / 2).unwrap_or(i64::MAX);

    let mut sorted = ends.clone();
    sorted.sort_unstable();
    let (present, future) = present_among(&sorted, now, longest_stop);
    if present != now && present.abs_diff(now) >= LEAST_STEP {
        let gap =
            humantime::format_duration(Duration::from_secs(present.abs_diff(now) / 60_000 * 60));
        let side = if present < now { "after" } else { "before" };
        log::warn!(
            "the clock is {gap} {side} the stored profiles' end; in case it is or was wrong, they age only from now on"
        );
    }
    let of_future = ages_by_gaps(future, longest_stop);
    // A window is no older than the one before it. Files that were copied in share numbers, or
    // leave a gap in them.
    let is_one_run = names.is_sorted_by(|one, next| one.last < next.first);
    let mut previous = None::<(u64, i64)>;
    let age = |(name, end): (&Name, &i64)| {
        if let Ok(position) = future.binary_search(end) {
            return of_future[position];
        }
        let before = previous.filter(|&(last, _)| is_one_run && last + 1 == name.first);
        let age = present.saturating_sub(*end).min(before.map_or(i64::MAX, |(_, age)| age));
        previous.insert((name.last, age)).1
    };
    names.iter().zip(&ends).map(age).collect()
}

/// The time by which files are aged, and those of the sorted `ends` that lie after it.
fn present_among(ends: &[i64], now: i64, longest_stop: i64) -> (i64, &[i64]) {
    let (past, mut future) = ends.split_at(ends.partition_point(|&end| end <= now));
    let Some(mut latest) = past.last().or(future.first()).copied() else { return (now, future) };
    // A clock that is behind cuts through windows that belong together.
    while let [next, rest @ ..] = future
        && next.saturating_sub(latest) <= longest_stop
    {
        (latest, future) = (*next, rest);
    }
    let is_believed = (0..=longest_stop).contains(&now.saturating_sub(latest));
    (if is_believed { now } else { latest }, future)
}

/// The last of the sorted `ends` is new, and a gap that is too long for a stop counts as none.
fn ages_by_gaps(ends: &[i64], longest_stop: i64) -> Vec<i64> {
    let mut ages = vec![0i64; ends.len()];
    for (position, pair) in ends.windows(2).enumerate().rev() {
        let gap = Some(pair[1].saturating_sub(pair[0])).filter(|&gap| gap <= longest_stop);
        ages[position] = ages[position + 1].saturating_add(gap.unwrap_or(0));
    }
    ages
}

impl Store {
    /// Comes before the window is written, so that no crash leaves a step unnoted.
    pub(super) fn note_steps(&mut self, window: &Name, closed: Uptime) -> io::Result<()> {
        let present_lead = lead(window, closed);
        if self.noted_lead.is_some_and(|noted| noted.abs_diff(present_lead) < LEAST_STEP) {
            return Ok(());
        }
        let mut stretches = Vec::<Stretch>::new();
        for file in self.shared.index.lock().values() {
            let correction = present_lead.saturating_sub(lead(&file.name, file.closed));
            let (number, start) = (file.name.first, milliseconds(file.name.start));
            match stretches.last_mut() {
                Some(last) if last.correction.abs_diff(correction) < LEAST_STEP => {
                    last.numbers = *last.numbers.start()..=number;
                    last.starts = start.min(*last.starts.start())..=start.max(*last.starts.end());
                }
                _ => stretches.push(Stretch {
                    numbers: number..=number,
                    starts: start..=start,
                    correction,
                }),
            }
        }
        stretches.retain(|stretch| stretch.correction.unsigned_abs() >= LEAST_STEP);
        match stretches.is_empty() {
            true => self.shared.folder.remove(STEPS_FILE)?,
            false => self.shared.folder.write(STEPS_FILE, &serde_json::to_vec(&stretches)?)?,
        }
        self.noted_lead = Some(present_lead);
        Ok(())
    }
}
