use proptest::prelude::*;

use super::*;
use crate::profile::{Facts, Merger, Parsed, example};

fn labels(service: usize) -> ServiceLabels {
    [(SERVICE_NAME.into(), format!("s{service}"))].into()
}

/// Ten seconds, in which each service's size is its number.
fn window(number: i64, services: impl Iterator<Item = usize>, events: &[Event]) -> Vitals {
    let service = |service: usize| {
        let stretch = Stretch {
            start: number * 10_000,
            end: (number + 1) * 10_000,
            starts: 1,
            ends: 2,
            kills: 3,
            oom_kills: 0,
            waited: 5,
            throttled: 6,
            millicores: 500,
            peak_kib: service as u64,
            kib_milliseconds: service as u64 * 10_000,
        };
        (labels(service), History { stretches: vec![stretch], events: events.to_vec() })
    };
    Vitals::of_window(services.map(service), Omitted::default())
}

fn total(vitals: &Vitals) -> Stretch {
    let stretches = vitals.services.values().map(History::total).collect();
    History { stretches, events: Vec::new() }.total()
}

fn events(vitals: &Vitals) -> Vec<Event> {
    vitals.services.values().flat_map(|it| it.events.clone()).collect()
}

/// Windows come in no order, and a pod's labels go with it.
#[test]
fn a_long_sum_is_bounded_and_keeps_its_totals() {
    const WINDOWS: u64 = 3001;
    let mut sum = Vitals::default();
    for number in (0..WINDOWS).map(|it| it * 7 % WINDOWS) {
        sum.add(&window(number as i64, [100_000, number as usize].into_iter(), &[]));
    }
    let Stretch { start, end, starts, ends, kills, waited, throttled, kib_milliseconds, .. } = total(&sum);
    assert_eq!((start, end), (0, WINDOWS as i64 * 10_000));
    assert_eq!([starts, ends, kills, waited, throttled], [1, 2, 3, 5, 6].map(|it| 2 * WINDOWS * it));
    assert_eq!(kib_milliseconds, (0..WINDOWS).map(|it| (100_000 + it) * 10_000).sum::<u64>());
    assert!(sum.services.len() <= IN_A_SUM.services);
    assert_eq!(sum.omitted.labels, WINDOWS + 1 - (sum.services.len() as u64 - 1));
    assert!(sum.services.values().all(|it| it.stretches.len() <= MOST_STRETCHES));
    let steady = &sum.services[&labels(100_000)];
    assert!(steady.stretches.len() > MOST_STRETCHES / 3 && steady.total().starts == WINDOWS);
    assert!(steady.stretches.is_sorted_by(|one, next| one.end <= next.start));
}

#[test]
fn oom_kills_outlast_restarts_and_those_other_signals() {
    let end = |time, signal| Event { ended: Some(time), signal, ..Event::default() };
    let killed = Event { is_oom_kill: true, ..end(1, 9) };
    let restart = [Event { is_main: true, ..end(2, 0) }, Event { is_main: true, ..Event::default() }];
    let mut sum = window(0, 0..1, &[killed, restart[0], restart[1]]);
    for number in 1..=20 {
        sum.add(&window(number, 1..2, &[end(number * 10_000, 13); 300]));
    }
    let kept = events(&sum);
    assert_eq!(kept[..3], [killed, restart[0], restart[1]]);
    assert_eq!((kept.len(), sum.omitted.events), (IN_A_SUM.events, 6003 - IN_A_SUM.events as u64));
    assert!(kept[3..].iter().all(|it| it.time() > 100_000));
}

#[test]
fn a_merged_file_has_them() {
    let (mut merger, mut sum) = (Merger::default(), Vitals::default());
    for number in 1..4 {
        let vitals = window(number, 0..300, &[Event { pid: 7, ..Event::default() }]);
        let mut profile = example::profile(10 * number, 10, &[("main", "", 1)]);
        sum.add(&vitals);
        profile.add_facts(&Facts { vitals, ..Facts::default() });
        merger.add(&Parsed::of(&profile).unwrap());
    }
    assert_eq!((total(&sum).starts, sum.omitted.events), (900, 3 * 44));
    assert_eq!(Parsed::of(&merger.finish()).unwrap().facts.vitals, sum);
}

/// Figures without labels, and a condition on one process, would each give too much.
#[test]
fn a_condition_keeps_only_what_it_can_judge() {
    let kept = |condition: &str, rival: Option<&str>| {
        let (mut vitals, rival) = (window(0, 0..300, &[]), rival.map(|it| [it.parse().unwrap()]));
        vitals.select(&[condition.parse().unwrap()], rival.as_ref().map(|it| &it[..]));
        total(&vitals).starts
    };
    assert_eq!(kept("service_name=s29?", None), 10);
    assert_eq!(kept("service_name=s29?", Some("service_name=*9")), 9);
    assert_eq!([kept("service_name!=s299", None), kept("pid!=1", None)], [223, 0]);
}

proptest! {
    #![proptest_config(crate::model::seeded())]

    #[test]
    fn any_figures_add_up(figures in prop::collection::vec(any::<(i64, i64, u64)>(), 0..400), noise: Vec<u8>) {
        let stretch = |(start, end, waited)| Stretch { start, end, waited, ..Stretch::default() };
        let service = Service { stretches: figures.into_iter().map(stretch).collect(), ..Service::default() };
        let own = proto::Own { services: vec![service.encode_to_vec(), noise], ..proto::Own::default() };
        let mut sum = Vitals::read(&own);
        sum.add(&sum.clone());
        prop_assert!(sum.services.values().all(|it| it.stretches.len() <= MOST_STRETCHES));
    }
}
