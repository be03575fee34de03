//! What `report` says beside its result.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};

use crate::cli::UsageError;
use crate::cli::config::nearest;
use crate::model::text;
use crate::query::{Aggregate, Query, Source, name_of, scaled};
use crate::view;

/// Of the functions that fail a gate.
const MOST_NAMED: usize = 5;

pub fn explain(aggregate: &Aggregate, query: &Query) -> Result<()> {
    aggregate.notes.iter().for_each(|note| log::warn!("{note}; passed over"));
    explain_event(aggregate)?;
    explain_keys(aggregate, query);
    explain_gaps(aggregate, query)
}

/// Says what grew by more than this many percent of the base, and whether anything did.
pub fn fails_gate(aggregate: &Aggregate, percent: f64) -> Result<bool> {
    let Some(base) = aggregate.base.as_ref().map(|base| base.total) else {
        bail!(UsageError(
            "--fail-above needs a base: give --base, --base-since or --base-where".into()
        ));
    };
    ensure!(base > 0 && aggregate.current.total > 0, "--fail-above needs samples on both sides");
    let (regressions, measure) = (aggregate.regressions(percent / 100.0), aggregate.measure());
    for &(frame, change) in regressions.iter().take(MOST_NAMED) {
        let what = frame.map_or("the total".into(), |it| view::function(&aggregate.frames, it));
        let share = view::share(change.growth(), scaled(base, aggregate.base_factor()));
        let growth = view::change(change.growth(), &measure);
        log::error!(
            "{what} grew by {share} of the base's total ({growth}), which is above {percent}%"
        );
    }
    Ok(!regressions.is_empty())
}

/// A misspelt key would select everything or nothing, and look like an answer.
fn explain_keys(aggregate: &Aggregate, query: &Query) {
    let known = &aggregate.labels.keys;
    let conditions = [&query.current].into_iter().chain(&query.base).flat_map(|it| &it.conditions);
    let keys: BTreeSet<_> = conditions.map(|it| &it.key).chain(aggregate.by()).collect();
    for key in
        keys.into_iter().filter(|key| aggregate.current.profiles > 0 && !known.contains(*key))
    {
        let advice = match nearest(key, known.iter().map(String::as_str)) {
            "" => "they have no labels".into(),
            meant => format!("the nearest is `{}`, and --labels lists all", text::printable(meant)),
        };
        log::warn!("no sample has the label `{}`; {advice}", text::printable(key));
    }
}

/// Says what else the profiles have, and fails if that is all they have.
fn explain_event(aggregate: &Aggregate) -> Result<()> {
    let (measure, others) = (aggregate.measure(), aggregate.choice.others());
    let name = text::printable(name_of(&measure));
    for (side, place) in [(Some(&aggregate.current), ""), (aggregate.base.as_ref(), " of the base")]
    {
        if side.is_some_and(|side| side.profiles == 0 && side.without_event > 0) {
            let events = name.replace("wall", "cpu,wait");
            bail!("the profiles{place} have no {name}, only {others}; record with -e {events}");
        }
    }
    aggregate.note_on_windows().inspect(|note| log::warn!("{note}"));
    match &aggregate.empty_default {
        Some(default) => {
            let default = text::printable(name_of(default));
            log::warn!("{default} is all zero, so this is {name}; -e also takes {others}");
        }
        None if aggregate.choice.is_default() && aggregate.choice.events().len() > 1 => {
            log::info!("this is {name}; -e also takes {others}");
        }
        None => {}
    }
    Ok(())
}

/// Says why a result is empty, or less than it seems.
fn explain_gaps(aggregate: &Aggregate, query: &Query) -> Result<()> {
    let sides = [(&aggregate.current, &query.current, "")].into_iter();
    let base = aggregate
        .base
        .iter()
        .zip(&query.base)
        .map(|(coverage, base)| (coverage, base, " in the base"));
    for (coverage, selection, place) in sides.chain(base) {
        let names: Vec<_> = selection.sources.iter().map(Source::shown).collect();
        ensure!(coverage.listed > 0, "there are no profiles in {}", names.join(", "));
        let has_stack_filter = query.options.stack_filter.is_given();
        match &coverage.available {
            _ if coverage.profiles == 0 && coverage.yielded > 0 => log::warn!(
                "no samples{place}: all of its profiles are on the other side; give --since or --base-until"
            ),
            Some(span) if coverage.profiles == 0 => log::warn!(
                "no samples{place}: no profile is of that time; they run from {}",
                view::span(span)
            ),
            _ if coverage.total != 0 => {}
            _ if coverage.filtered != 0 && has_stack_filter => {
                log::warn!("no samples{place}: the filters left none")
            }
            _ if coverage.filtered != 0 => log::warn!("no samples{place}: --where matched none"),
            _ if aggregate.choice.events().len() > 1 => {
                log::warn!("no samples{place}: the profiles have none of this event");
            }
            _ => log::warn!("no samples{place}: the profiles are empty"),
        }
        if coverage.filtered_lost != 0 {
            let measure = aggregate.measure();
            let (lost, what) =
                (view::amount(coverage.filtered_lost, &measure), view::title(&measure));
            log::warn!(
                "{lost} of {what}{place} was lost with its labels, and some of it may match --where"
            );
        }
    }
    Ok(())
}
