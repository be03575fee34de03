//! Why a result is empty, or less than it seems.

use std::collections::BTreeSet;

use jiff::tz::TimeZone;

use super::{heading, units};
use crate::model::text::{nearest, printable};
use crate::profile::Grade;
use crate::query::{Aggregate, Coverage, Lack, Scaling, Side, name_of};

/// A base with data for less of its time than this is remarked on.
const LEAST_COVERED: f64 = 0.9;

/// Advice names flags, or else controls.
#[derive(Clone, Copy, PartialEq)]
pub enum Audience {
    Command,
    Page,
}

impl Audience {
    fn words<'a>(self, for_command: &'a str, for_page: &'a str) -> &'a str {
        if self == Self::Command { for_command } else { for_page }
    }
}

/// Present if a side has profiles, and none of them has the event.
pub fn lack_of_event(aggregate: &Aggregate) -> Option<String> {
    let (side, _) = aggregate.sides().find(|(_, it)| it.profiles == 0 && it.without_event > 0)?;
    let (name, others) = (printable(name_of(&aggregate.measure())), aggregate.choice.others());
    let (whose, events) =
        (if side == Side::Base { " of the base" } else { "" }, name.replace("wall", "cpu,wait"));
    Some(format!("the profiles{whose} have no {name}, only {others}; record with -e {events}"))
}

/// Present if the side has no samples.
pub fn why_empty(
    aggregate: &Aggregate,
    side: Side,
    audience: Audience,
    zone: &TimeZone,
) -> Option<String> {
    let (_, coverage) = aggregate.sides().nth(side as usize).filter(|it| it.1.total == 0)?;
    let survey = &aggregate.survey;
    let cause = match &survey.available[side as usize] {
        _ if coverage.profiles == 0 && coverage.without_event > 0 => {
            return lack_of_event(aggregate);
        }
        _ if coverage.profiles == 0 && survey.yielded[side as usize] > 0 => {
            let advice = audience.words("give --since or --base-until", "pick a narrower range");
            format!("all of its profiles are on the other side; {advice}")
        }
        _ if coverage.profiles == 0 && survey.lacks.contains_key(&Lack::LabelsToChooseBy) => {
            "the data of that time has given up its PIDs, threads and Go labels".into()
        }
        Some(span) if coverage.profiles == 0 => {
            format!("no profile is of that time; they run from {}", heading::span(span, zone))
        }
        None if coverage.profiles == 0 => "nothing has been recorded".into(),
        _ if coverage.left_out.all != 0 && survey.has_stack_filter => audience
            .words("the filters left none", "the filters, with --focus or --ignore, left none")
            .into(),
        _ if coverage.left_out.all != 0 => {
            audience.words("--where matched none", "none matches the filters").into()
        }
        _ if aggregate.choice.events().len() > 1 => "the profiles have none of this event".into(),
        _ => "the profiles are empty".into(),
    };
    Some(format!("no samples{}: {cause}", in_the(side)))
}

fn in_the(side: Side) -> &'static str {
    if side == Side::Base { " in the base" } else { "" }
}

/// All but why the current side is empty.
pub fn warnings(aggregate: &Aggregate, audience: Audience, zone: &TimeZone) -> Vec<String> {
    let passed_over = aggregate.survey.notes.iter().map(|note| format!("{note}; passed over"));
    let mut warnings: Vec<_> = passed_over.chain(on_events(aggregate)).collect();
    warnings.extend(on_lacks(aggregate, zone));
    warnings.extend(aggregate.steps.iter().filter(|it| it.is_too_fine(it.step)).map(|steps| {
        let length = heading::length(steps.longest_untimed);
        format!("some of the data has no samples' times, and is spread evenly over up to {length}")
    }));
    warnings.extend(on_labels(aggregate, audience));
    warnings.extend(why_empty(aggregate, Side::Base, audience, zone));
    warnings.extend(aggregate.base.iter().flat_map(|base| on_base(aggregate, base, audience)));
    for (side, coverage) in aggregate.sides().filter(|it| it.1.left_out.lost != 0) {
        let measure = aggregate.measure();
        let (lost, what) =
            (units::amount(coverage.left_out.lost, &measure), units::title(&measure));
        let (whose, filter) = (in_the(side), audience.words("--where", "the filters"));
        warnings.push(format!(
            "{lost} of {what}{whose} was lost with its labels, and some of it may match {filter}"
        ));
    }
    warnings
}

fn on_events(aggregate: &Aggregate) -> impl Iterator<Item = String> {
    let count = |of: fn(&Coverage) -> usize| aggregate.sides().map(|(_, it)| of(it)).sum::<usize>();
    let (without, name) = (count(|it| it.without_event), printable(name_of(&aggregate.measure())));
    let all = without + count(|it| it.profiles);
    let partial = (without > 0 && without < all).then(|| {
        format!("{without} of {all} profiles did not record {name}, and do not count in its rates")
    });
    let substituted = aggregate.survey.empty_default.as_ref().map(|default| {
        let (default, others) = (printable(name_of(default)), aggregate.choice.others());
        format!("{default} is all zero, so this is {name}; -e also takes {others}")
    });
    partial.into_iter().chain(substituted)
}

fn on_lacks(aggregate: &Aggregate, zone: &TimeZone) -> impl Iterator<Item = String> {
    aggregate.survey.lacks.iter().map(|(lack, span)| {
        let span = heading::span(span, zone);
        let whole = |step| format!("steps of {step} where the range ends, and those count whole");
        let kept = match lack {
            Lack::Times => return format!("the data from {span} has no samples' times"),
            Lack::LabelsToChooseBy => {
                "no PIDs, threads or Go labels, so that time is left out".into()
            }
            Lack::LabelsToGroupBy => "no PIDs, threads or Go labels".into(),
            Lack::Lines => "no source lines or addresses".into(),
            Lack::Resolution(Grade::Hours) => whole("an hour"),
            Lack::Resolution(Grade::TenMinutes) => whole("10 minutes"),
            Lack::Resolution(_) => whole("a window"),
            Lack::RareCallers => {
                let error = "a function's total may be off by 0.1% of its service";
                return format!("the data from {span} has its rare stacks merged, so {error}");
            }
        };
        format!("to save room, the store's data from {span} has {kept}")
    })
}

/// A misspelt key or value would select everything or nothing, and look like an answer.
fn on_labels(aggregate: &Aggregate, audience: Audience) -> Vec<String> {
    let (known, unmatched) = (&aggregate.survey.keys, &aggregate.survey.unmatched);
    let Some(unmatched) = unmatched.as_ref().filter(|_| aggregate.current.profiles > 0) else {
        return Vec::new();
    };
    let unknown: BTreeSet<_> =
        aggregate.options.keys().filter(|&key| !known.contains(key)).collect();
    let of_keys = unknown.into_iter().map(|key| {
        let advice = match nearest(key, known.iter().map(String::as_str)) {
            "" => "they have no labels".into(),
            meant => format!(
                "the nearest is `{meant}`{}",
                audience.words(", and --labels lists all", "")
            ),
        };
        format!("no sample has the label `{key}`; {advice}")
    });
    let conditions = aggregate.options.sides.conditions().filter(|it| known.contains(&it.key));
    let of_values = conditions.filter(|it| unmatched.contains(&it.to_string())).filter_map(|it| {
        match (it.is_negated() && !it.matches_value(""), it.advice()) {
            (true, None) => Some(format!("`{it}` excludes nothing: no sample has such a value")),
            (true, Some(advice)) => Some(format!("`{it}` excludes nothing: {advice}")),
            (false, advice) => advice.map(|advice| format!("in `{it}`, {advice}")),
        }
    });
    of_keys.chain(BTreeSet::from_iter(of_values)).map(|text| printable(&text)).collect()
}

fn on_base(aggregate: &Aggregate, base: &Coverage, audience: Audience) -> Vec<String> {
    let (survey, mut warnings) = (&aggregate.survey, Vec::new());
    let is_later = base
        .span()
        .zip(aggregate.current.span())
        .is_some_and(|(base, now)| base.start >= now.end - 1);
    if is_later && !survey.is_base_apart && !survey.differs_by_labels {
        warnings.push(
            "the base is the later of the two, so what is said to grow has shrunk since".into(),
        );
    }
    let range = aggregate.options.sides.of(Side::Base).range;
    if let Some(asked) = range.until.zip(range.since).map(|(until, since)| until - since)
        && audience == Audience::Page
        && !survey.differs_by_labels
        && (1.0..LEAST_COVERED * asked as f64).contains(&(base.covered() as f64))
    {
        let share = units::share(base.covered(), asked);
        warnings.push(format!("the base has data of its own for only {share} of its time"));
    }
    if let (Scaling::Processes(lifetimes), _) = aggregate.scaling() {
        let unscaled = audience.words("--scale none", "“not scaled”");
        warnings.extend(lifetimes.is_flat_out.then(|| {
            format!("the processes ran flat out on both sides, so their rate cannot show a change; for jobs, {unscaled} compares whole costs")
        }));
        warnings.extend(lifetimes.uneven.as_ref().map(|service| {
            let service = printable(service);
            format!("one factor does not suit all services, and not `{service}`; compare one service at a time")
        }));
    }
    warnings
}
