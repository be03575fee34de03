//! What `record` says at the end.

use std::fmt::Write;

use engine::query::Aggregate;
use engine::view::{TableSize, tables, units};

use super::unnamed;
use crate::model::{Unnamed, text};
use crate::profile::Counts;

const HOTTEST: TableSize =
    TableSize { rows: 10, name_columns: 100, has_callers: false, ..TableSize::ALL };
const COSTLIEST_MODULES: usize = 5;

/// In a shorter recording, too few samples are expected to tell.
const SHORTEST_TO_JUDGE: i64 = 500_000_000;

/// For a CPU profile whose target was mostly not running. Otherwise it is empty.
pub fn advice_on_waiting(aggregate: &Aggregate) -> String {
    let (cpu, wall) = (aggregate.current.total, aggregate.current.covered());
    if wall < SHORTEST_TO_JUDGE || cpu >= wall / 2 {
        return String::new();
    }
    let cores = cpu as f64 / wall as f64;
    format!(
        "the target was mostly not running ({cores:.2} cores): to see what it waited for, record with -e wait\n"
    )
}

/// It takes an aggregate for each event.
pub fn summary(events: &[Aggregate], counts: &Counts) -> String {
    let zone = jiff::tz::TimeZone::system();
    let tables =
        events.iter().map(|event| tables(event, HOTTEST, &zone)).filter(|it| !it.is_empty());
    let mut summary: String = tables.map(|table| format!("\n{table}")).collect();
    if !summary.is_empty() {
        summary.push('\n');
    }

    let unnamed: u64 = counts.unnamed.values().sum();
    let total = |event: &Aggregate| {
        let measure = event.measure();
        format!(
            "{} of {}",
            units::spaced_amount(event.current.total, &measure),
            units::title(&measure)
        )
    };
    let totals = events.iter().map(total).collect::<Vec<_>>().join(" and ");
    let wall = events.first().map_or(0, |it| it.current.covered()) as f64 / 1e9;
    let (taken, lost, truncated, frames) =
        (counts.taken, counts.total_lost(), counts.truncated, counts.frames);
    writeln!(summary, "{taken} samples, {totals} in {wall:.2} s: {lost} lost, {truncated} truncated, {unnamed} of {frames} frames unnamed").ok();
    if counts.crowded_out > 0 {
        let cut = counts.crowded_out;
        writeln!(summary, "{cut:>9} truncated because nsprof fell behind: lower -F").ok();
    }

    if counts.unfollowed > 0 {
        writeln!(summary, "{:>9} waits are missing: there are too many threads", counts.unfollowed)
            .ok();
    }

    if counts.without_go_labels > 0 {
        let samples = counts.without_go_labels;
        writeln!(summary, "{samples:>9} samples lack a goroutine's label: too long, or too many")
            .ok();
    }

    let mut interpreters: Vec<_> = counts.uninterpreted.iter().collect();
    interpreters.sort_by_key(|(_, samples)| std::cmp::Reverse(**samples));
    for ((reason, title), samples) in interpreters.into_iter().take(COSTLIEST_MODULES) {
        let (code, cause) = reason.describe();
        writeln!(summary, "{samples:>9} samples lack the frames of {title} ({code}): {cause}").ok();
    }
    let modules: Vec<_> = counts.costliest_unnamed().take(COSTLIEST_MODULES).collect();
    for &(reason, module, frames) in &modules {
        let (code, remedy) = reason.describe();
        let remedy = counts.remedies.get(module).unwrap_or(&remedy);
        writeln!(summary, "{frames:>9} unnamed in {} ({code}): {remedy}", text::printable(module))
            .ok();
    }
    if modules.iter().any(|it| it.0 == Unnamed::Stripped) {
        writeln!(summary, "{:>9} {}", "", unnamed::advice_on_debug_files()).ok();
    }
    summary
}
