//! History gives the answers that its windows gave, and says what it has given up.

use engine::page::Archive;
use engine::view::remarks::{Audience, warnings};
use jiff::tz::TimeZone;
use tempfile::TempDir;

use super::summaries::{printed, window};
use super::*;
use crate::profile::{CodeKept, Detail, Grade, LabelsKept};

/// From the start of the clock's third hour, across a pause of an hour.
const NUMBERS: std::ops::Range<i64> = 720..1440;

/// The same files as one of history, made in this much memory.
fn history_of(windows: &TempDir, grade: Grade, heap: usize) -> TempDir {
    let names = crate::store::Listing::read(windows.path()).unwrap().stored;
    let (last, folder) = (names[names.len() - 1], tempfile::tempdir().unwrap());
    let name = Name { last: last.last, end: last.end, grade: Some(grade), ..names[0] };
    let parts = Vec::from_iter(names.iter().map(Name::to_string));
    let summing = Summing { store: windows.path(), parts: &parts, grade: Some(grade), heap };
    summing.write(&File::create(folder.path().join(name.to_string())).unwrap()).unwrap();
    folder
}

fn windows() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    NUMBERS.for_each(|it| store_profile(folder.path(), (it as u64, it as u64), &window(it)));
    folder
}

type Change = fn(&mut Query);

async fn answer(folder: &TempDir, change: impl Fn(&mut Query)) -> Aggregate {
    let mut query = query(folder.path(), None, None);
    change(&mut query);
    query.answer().await.unwrap()
}

fn within(query: &mut Query, since: i64, until: i64) {
    query.options.sides.current.range =
        TimeRange { since: Some(since * SECOND), until: Some(until * SECOND) };
}

/// Up to a grade each query has the windows' own answer. From the next on, it says what is lacking.
#[tokio::test]
async fn each_grade_answers_or_says_why_not() {
    let windows = windows();
    let cases: [(Change, Grade, &str); 9] = [
        (|_| {}, Grade::Hours, "rare stacks merged"),
        (|it| it.options.event = Some("wall".into()), Grade::Hours, "rare stacks merged"),
        (|it| it.options.event = Some("memory".into()), Grade::Hours, "rare stacks merged"),
        (|it| it.options.by = vec!["service_name".into()], Grade::Hours, "rare stacks merged"),
        (|it| within(it, 7200, 10_800), Grade::Hours, "rare stacks merged"),
        (|it| within(it, 7800, 9000), Grade::TenMinutes, "steps of an hour"),
        (|it| within(it, 7300, 7400), Grade::NoLines, "where the range ends"),
        (|it| it.options.by = vec!["pid".into()], Grade::NoTimes, "no PIDs"),
        (
            |it| it.options.sides.current.conditions = conditions("pid!=25"),
            Grade::NoTimes,
            "left out",
        ),
    ];
    for (grade, heap) in Grade::ALL.into_iter().zip([1 << 30, 200_000].into_iter().cycle()) {
        let history = history_of(&windows, grade, heap);
        for (case, (change, coarsest, remark)) in cases.into_iter().enumerate() {
            let coarse = answer(&history, change).await;
            if grade <= coarsest {
                let whole = answer(&windows, change).await;
                assert_eq!(printed(&coarse), printed(&whole), "case {case} at {grade}");
            } else {
                let said = warnings(&coarse, Audience::Command, &TimeZone::UTC).join("\n");
                assert!(said.contains(remark), "case {case} at {grade}: {said}");
            }
        }
    }
}

/// Whole history merges into the very profile that its windows merge into.
#[tokio::test]
async fn whole_history_loses_nothing() {
    let windows = windows();
    let mut merged = Vec::new();
    for folder in [&history_of(&windows, Grade::Whole, 1 << 30), &windows] {
        let needs = [Need::Pprof { has_every_window: true }];
        let mut aggregate = answer(folder, |it| it.options.needs = needs.to_vec()).await;
        let profile = Parsed::of(&aggregate.take_profile().unwrap().unwrap()).unwrap();
        // History keeps no sample that weighs nothing.
        let samples =
            profile.samples.iter().filter(|it| profile.values(it).iter().any(|&it| it != 0));
        let samples = samples.map(|sample| {
            let labels = &profile.label_sets[sample.label_set as usize];
            let labels = labels.iter().map(|it| profile.label(labels, profile.string(it.key)));
            let lines = profile
                .stack(sample)
                .iter()
                .flat_map(|&it| profile.lines(&profile.locations[it as usize]));
            let names = lines
                .map(|&(it, line)| (profile.string(profile.functions[it as usize].name), line));
            format!(
                "{:?} {:?} {:?}",
                Vec::from_iter(labels),
                Vec::from_iter(names),
                profile.values(sample)
            )
        });
        let mut samples: Vec<_> = samples.collect();
        samples.sort();
        merged.push((
            samples,
            profile.covered(),
            profile.facts.counts.clone(),
            profile.facts.stays.clone(),
        ));
    }
    let [(ours, time, counts, stays), windows] = &merged[..] else { unreachable!() };
    assert!(*ours == windows.0 && ours.len() > NUMBERS.count(), "{} samples", ours.len());
    assert!(*time == windows.1 && *counts == windows.2 && *stays == windows.3);
}

/// A long tail of recursion and of rare functions shrinks, and no function's figures move by a
/// thousandth of its service, however small that service is.
#[tokio::test]
async fn rare_stacks_keep_every_share() {
    let (windows, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(7));
    for number in 1..=6 {
        let stack = |_| {
            let steps = (0..random.usize(1..12)).map(|_| match random.u8(..) {
                0..200 => format!("visit_{}", random.u8(..3)),
                200..210 => format!("odd_{}", random.u8(..20)),
                _ => format!("rare_{}", random.u16(..5000)),
            });
            let stack = format!("main;{};leaf", Vec::from_iter(steps).join(";"));
            (stack, if random.u8(..) < 250 { "service_name=large" } else { "service_name=small" })
        };
        let stacks = Vec::from_iter((0..5000).map(stack));
        let stacks = Vec::from_iter(stacks.iter().map(|it| (&*it.0, it.1, 1)));
        let profile = example::profile(10 * number, 10, &stacks);
        store_profile(windows.path(), (number as u64, number as u64), &profile);
    }
    let hours = history_of(&windows, Grade::Hours, 1 << 30);
    let cut = history_of(&hours, Grade::CommonStacks, 1 << 30);
    let bytes =
        |folder| fs::read_dir(folder).unwrap().next().unwrap().unwrap().metadata().unwrap().len();
    assert!(bytes(&cut) < bytes(&hours) / 2, "{} of {}", bytes(&cut), bytes(&hours));

    let served = async |read_limit| {
        let detail = Detail::in_slices(LabelsKept::of_places(), CodeKept::Functions, 1);
        let needs = vec![Need::Archive(detail)];
        let mut page = answer(&hours, |it| {
            (it.options.needs, it.read_limit) = (needs.clone(), Some(read_limit))
        })
        .await;
        let size =
            Archive::take(&mut page, CodeKept::Functions, true).unwrap().encode().unwrap().len();
        (size, page.current.total, page.survey.lacks.len())
    };
    let (exact, merged) = (served(u64::MAX).await, served(4 * bytes(&hours)).await);
    assert!(merged.0 < exact.0 / 2, "a page that would get too many: {merged:?} of {exact:?}");
    assert_eq!((merged.1, merged.2, exact.2), (exact.1, 1, 0));

    let mut figures = Vec::new();
    for folder in [&windows, &cut] {
        let aggregate = answer(folder, |it| it.options.by = vec!["service_name".into()]).await;
        let groups =
            aggregate.totals.iter().flat_map(|it| &it.groups).flat_map(|(service, group)| {
                let named = |(&frame, costs): (&u32, &[Cost; 2])| {
                    let name = aggregate.frames.name(frame).to_owned();
                    ((service[0].clone(), group.amount.total[0], name), costs[0])
                };
                Vec::from_iter(group.functions.iter().map(named))
            });
        figures.push(std::collections::BTreeMap::from_iter(groups));
    }
    for (key @ (_, service, _), whole) in &figures[0] {
        let kept = figures[1].get(key).copied().unwrap_or_default();
        let most = (service / 1000).min(whole.total);
        assert!(kept.own == whole.own && (whole.total - kept.total).abs() <= most, "{key:?}");
    }
}
