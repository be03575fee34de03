use proptest::prelude::*;

use super::*;
use crate::profile::{
    CodeKept, Detail, Facts, Grade, LabelsKept, Merger, Parsed, Sum, Summer, example,
};

/// Ten seconds, in which each service's size is its number.
fn window(services: impl Iterator<Item = u64>, events: &[Event]) -> Vitals {
    let service = |number: u64| {
        let figures = Figures {
            starts: 1,
            ends: 2,
            kills: 3,
            oom_kills: 0,
            waited: 5,
            throttled: 6,
            millicores: 500,
            peak_kib: number,
            kib_milliseconds: number * 10_000,
        };
        let labels = [("node", "a".into()), (SERVICE_NAME, format!("s{number}"))];
        let labels = labels.map(|(key, value)| (key.to_owned(), value)).into_iter().collect();
        (labels, Service { figures, events: events.to_vec() })
    };
    Vitals::of_window(services.map(service), Omitted::default())
}

fn parsed(number: i64, vitals: Vitals) -> Parsed {
    let mut profile = example::profile(10 * number, 10, &[("main", "", 1)]);
    profile.add_facts(&Facts { vitals, ..Facts::default() });
    Parsed::of(&profile).unwrap()
}

fn total(vitals: &Vitals) -> Figures {
    let mut total = Figures::default();
    vitals.services().for_each(|(_, it)| total.add(&it.figures));
    total
}

/// A pod's labels go with it, so each window has new ones.
#[test]
fn a_long_sum_is_bounded_and_keeps_its_totals() {
    const WINDOWS: u64 = 3000;
    let mut sum = Vitals::default();
    (0..WINDOWS).for_each(|number| sum.add(&window([100_000, number].into_iter(), &[])));
    let Figures { starts, ends, kills, waited, throttled, kib_milliseconds, .. } = total(&sum);
    assert_eq!(
        [starts, ends, kills, waited, throttled],
        [1, 2, 3, 5, 6].map(|it| 2 * WINDOWS * it)
    );
    assert_eq!(kib_milliseconds, (0..WINDOWS).map(|it| (100_000 + it) * 10_000).sum::<u64>());
    assert!(sum.services.len() <= IN_A_SUM.services);
    assert_eq!(sum.omitted.labels, WINDOWS + 1 - (sum.services.len() as u64 - 1));
    let (_, steady) = sum.services().find(|it| it.0.get(SERVICE_NAME) == "s100000").unwrap();
    assert_eq!([steady.figures.starts, steady.figures.peak_kib], [WINDOWS, 100_000]);
}

#[test]
fn oom_kills_outlast_restarts_and_those_other_signals() {
    let end = |time, signal| Event { ended: Some(time), signal, ..Event::default() };
    let killed = Event { is_oom_kill: true, ..end(1, 9) };
    let restart =
        [Event { is_main: true, ..end(2, 0) }, Event { is_main: true, ..Event::default() }];
    let mut sum = window(0..1, &[killed, restart[0], restart[1]]);
    (1..=20).for_each(|number| sum.add(&window(1..2, &[end(number * 10_000, 13); 300])));
    let kept = Vec::from_iter(sum.services().flat_map(|(_, it)| it.events.clone()));
    assert_eq!(kept[..3], [killed, restart[0], restart[1]]);
    assert!(kept.len() <= IN_A_SUM.events && kept.len() as u64 + sum.omitted.events == 6003);
    assert!(kept[3..].iter().all(|it| it.time() > 150_000));
}

#[test]
fn a_merged_file_has_them() {
    let (mut merger, mut sum) = (Merger::default(), Vitals::default());
    for number in 1..4 {
        let vitals = window(0..600, &[Event { pid: 7, ..Event::default() }]);
        sum.add(&vitals);
        merger.add(&parsed(number, vitals));
    }
    assert!(total(&sum).starts == 1800 && sum.omitted.events > 0);
    assert_eq!(Parsed::of(&merger.finish()).unwrap().facts.vitals, sum);
}

/// So do a summary and a timeline.
#[test]
fn every_grade_of_history_has_them() {
    let lasting = |code| Summer::new(Detail::in_slices(LabelsKept::Lasting, code, 4));
    let others = [CodeKept::Markers, CodeKept::Functions].map(lasting);
    for mut summer in Grade::ALL.map(Summer::at).into_iter().chain(others) {
        let mut whole = Vitals::default();
        for number in 1..100 {
            let vitals = window(number % 7..9, &[Event { pid: 7, ..Event::default() }]);
            whole.add(&vitals);
            summer.add(&mut parsed(number as i64, vitals), false);
        }
        let mut sum = Sum::of(summer.take_parts().remove(0), 1 << 30).unwrap();
        assert_eq!(sum.piece(&Vec::from_iter(0..sum.slices.len())).facts.vitals, whole);
    }
}

/// Figures without labels, and a condition on one process, would each give too much.
#[test]
fn a_condition_keeps_only_what_it_can_judge() {
    let kept = |condition: &str, rival: Option<&str>| {
        let (mut vitals, rival) = (window(0..600, &[]), rival.map(|it| [it.parse().unwrap()]));
        vitals.select(&[condition.parse().unwrap()], rival.as_ref().map(|it| &it[..]));
        total(&vitals).starts
    };
    assert_eq!(kept("service_name=s29?", None), 10);
    assert_eq!(kept("service_name=s29?", Some("service_name=*9")), 9);
    assert_eq!([kept("service_name!=s299", None), kept("pid!=1", None)], [447, 0]);
}

proptest! {
    #![proptest_config(crate::model::seeded())]

    #[test]
    fn a_damaged_entry_harms_no_other(damage in any::<[(prop::sample::Index, u8); 3]>()) {
        let mut coded = window(1..3, &[Event::default()]).encode(None).unwrap();
        damage.iter().for_each(|(place, byte)| *place.get_mut(&mut coded.entries[0]) = *byte);
        let mut vitals = coded.decode(&[]);
        vitals.select(&["service_name=s2".parse().unwrap()], None);
        prop_assert!(total(&vitals).kib_milliseconds >= 20_000);
    }
}

/// A part of a window has its own events, and the same resident size.
#[test]
fn a_range_takes_its_part() {
    let end = |pid, time| Event { pid, ended: Some(time), signal: 9, ..Event::default() };
    let figures = Figures { ends: 12, kills: 2, kib_milliseconds: 10_000, ..Figures::default() };
    let service = Service { figures, events: vec![end(1, 11_000), end(2, 17_000)] };
    let window = example::with_times(example::profile(10, 10, &[]));
    let mut window = Parsed::of(&window).unwrap();
    let services = [(ServiceLabels::default(), service)].into_iter();
    window.facts.vitals = Vitals::of_window(services, Omitted::default());
    window.keep_time(&(16_000_000_000..18_000_000_000));
    let figures = Figures { ends: 3, kills: 1, kib_milliseconds: 2000, ..Figures::default() };
    let part = Vec::from_iter(window.facts.vitals.services().map(|it| it.1.clone()));
    assert_eq!(part, [Service { figures, events: vec![end(2, 17_000)] }]);
}
