//! Each process's resident size over time, which stands beside every view of memory growth.

use std::cmp::Reverse;
use std::ops::RangeInclusive;

use super::units::amount;
use crate::model::{EventKind, text};
use crate::profile::Resident;
use crate::query::Aggregate;

pub const WHAT_IS_COUNTED: &str =
    "Memory first touched, not a live heap: frees and reuse are not seen.";
const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const WIDTH: usize = 20;

/// Those that grew most come first.
pub fn by_growth(aggregate: &Aggregate) -> Vec<&Resident> {
    let mut residents = aggregate.current.residents.largest_first();
    residents.retain(|resident| !resident.readings.is_empty());
    residents.sort_by_cached_key(|it| Reverse(it.peak() - it.readings[0].1));
    residents
}

/// The first, the peak and the last.
pub fn sizes(resident: &Resident) -> [i64; 3] {
    let [first, last] =
        [resident.readings.first(), resident.readings.last()].map(|it| it.map_or(0, |it| it.1));
    [first, resident.peak(), last].map(|bytes| bytes.try_into().unwrap_or(i64::MAX))
}

/// A heading and a line for each, all on one axis of time. Safe for a terminal.
pub fn lines(residents: &[&Resident]) -> Vec<String> {
    let times = || residents.iter().flat_map(|it| &it.readings).map(|&(time, _)| time);
    let Some((start, end)) = times().min().zip(times().max()) else { return Vec::new() };
    let line = |[first, peak, last, bars, pid, name]: [&str; 6]| {
        format!("{first:>10} {peak:>10} {last:>10}  {bars:<WIDTH$} {pid:>7} {name}")
    };
    let row = |resident: &&Resident| {
        let Resident { pid, name, .. } = resident;
        let [first, peak, last] = sizes(resident).map(|it| amount(it, &EventKind::Memory.into()));
        let bars = sparkline(resident, start..=end);
        line([&first, &peak, &last, &bars, &pid.to_string(), &text::printable(name)])
    };
    let heading = line(["first", "peak", "last", "resident size", "PID", "process"]);
    [heading].into_iter().chain(residents.iter().map(row)).collect()
}

/// From zero to the peak, and blank outside the process's readings.
fn sparkline(resident: &Resident, times: RangeInclusive<i64>) -> String {
    let length = times.end().abs_diff(*times.start()).max(1) as f64;
    let mut highest = [None; WIDTH];
    for &(time, bytes) in &resident.readings {
        let column = (time.abs_diff(*times.start()) as f64 / length * WIDTH as f64) as usize;
        let slot = &mut highest[column.min(WIDTH - 1)];
        *slot = Some(bytes).max(*slot);
    }
    let end = highest.iter().rposition(Option::is_some).map_or(0, |last| last + 1);
    let (peak, mut level) = (resident.peak().max(1) as f64, None);
    let bar = |bytes: &Option<u64>| {
        level = bytes.or(level);
        level.map_or(' ', |it| BARS[(it as f64 / peak * (BARS.len() - 1) as f64).round() as usize])
    };
    highest[..end].iter().map(bar).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A line shows when its process lived and how it grew, and a name is only text.
    #[test]
    fn lines_share_their_time() {
        let resident =
            |name: &str, readings| Resident { pid: 7, started: 0, name: name.into(), readings };
        let long = resident("long", vec![(0, 0), (500, 7 << 20), (1000, 3 << 20)]);
        let short = resident("\x1b[2J", vec![(250, 1024), (300, 1024)]);
        assert_eq!(
            lines(&[&long, &short])[1..],
            [
                "        0B     7.0MiB     3.0MiB  ▁▁▁▁▁▁▁▁▁▁█████████▄       7 long",
                r"    1.0KiB     1.0KiB     1.0KiB       ██                    7 \u{1b}[2J",
            ]
        );
    }
}
