//! What `report` says beside its result.

use anyhow::{Result, bail, ensure};
use engine::query::{Aggregate, Lack, Side, name_of, scaled};
use engine::view::remarks::{Audience, lack_of_event, warnings, why_empty};
use engine::view::units;
use jiff::tz::TimeZone;

use crate::cli::UsageError;
use crate::model::text;
use crate::reading::{Query, Source};

/// Of the functions that fail a gate.
const MOST_NAMED: usize = 5;

/// Fails if a side has nothing to be asked about.
pub fn explain(aggregate: &Aggregate, query: &Query) -> Result<()> {
    if let Some((side, _)) =
        aggregate.sides().find(|&(side, _)| aggregate.survey.listed[side as usize] == 0)
    {
        aggregate.survey.notes.iter().for_each(|note| log::warn!("{note}; passed over"));
        bail!(
            "there are no profiles in {}",
            Vec::from_iter(query.sources_of(side).iter().map(Source::shown)).join(", ")
        );
    }
    if let Some(lack) = lack_of_event(aggregate) {
        bail!(lack);
    }
    let is_unwatched = aggregate.stalls.as_ref().is_some_and(|it| it.watched.nanoseconds() == 0);
    ensure!(
        !(is_unwatched && aggregate.survey.lacks.contains_key(&Lack::Times)),
        "--stalls needs the samples' times, and these profiles have none"
    );
    if aggregate.choice.is_default() && aggregate.choice.events().len() > 1 {
        let name = text::printable(name_of(&aggregate.measure()));
        log::info!("this is {name}; -e also takes {}", aggregate.choice.others());
    }
    let zone = TimeZone::system();
    let empty = why_empty(aggregate, Side::Current, Audience::Command, &zone);
    warnings(aggregate, Audience::Command, &zone)
        .into_iter()
        .chain(empty)
        .for_each(|it| log::warn!("{it}"));
    Ok(())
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
        let what = frame.map_or("the total".into(), |it| units::function(&aggregate.frames, it));
        let share = units::share(change.growth(), scaled(base, aggregate.base_factor()));
        let growth = units::change(change.growth(), &measure);
        log::error!(
            "{what} grew by {share} of the base's total ({growth}), which is above {percent}%"
        );
    }
    Ok(!regressions.is_empty())
}
