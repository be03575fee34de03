//! Comparisons point the right way.

use engine::query::Verdict;
use engine::view::remarks::{Audience, warnings};
use engine::view::{TableSize, comparison, heading, tables};
use jiff::tz::TimeZone;

use super::*;
use crate::model::EventKind::{Cpu, Wait};
use crate::profile::{Facts, proto};

type Stacks = Vec<(&'static str, String, u64)>;

/// Windows of 1,000 s, since a sample is a second. Each host has its own store.
fn stores(hosts: &[&dyn Fn(u64) -> Stacks]) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (host, stacks) in hosts.iter().enumerate() {
        for number in 1..=25 {
            let stacks = stacks(number);
            let stacks: Vec<_> = stacks.iter().map(|it| (it.0, &*it.1, it.2)).collect();
            let window = example::of_events(1000 * number as i64, 1000, &[Cpu, Wait], &stacks);
            store_profile(&folder.path().join(host.to_string()), (number, number), &window);
        }
    }
    folder
}

fn worker(pid: u32, build: u32, samples: u64) -> (&'static str, String, u64) {
    ("main;serve", format!("service_name=shop pid={pid} build_id={build}"), samples)
}

async fn compared(folder: &Path, [now, base]: [&str; 2]) -> Aggregate {
    let mut query = query(folder, None, None);
    let [now, base] =
        [now, base].map(|it| Selection { conditions: conditions(it), ..Selection::default() });
    query.options.sides = Sides::new(now, base, false);
    query.answer().await.unwrap()
}

/// Of the second build's total, in per cent.
async fn growth(folder: &Path) -> i64 {
    let total = compared(folder, ["build_id=2", "build_id=1"]).await.judge().unwrap().total();
    (100.0 * total.growth() as f64 / total.base as f64).round() as i64
}

/// A build that is 20% dearer is so however long it ran, on how many hosts and in how many processes.
#[tokio::test]
async fn builds_are_scaled_by_their_processes_lives() {
    let deploy = |number| vec![if number <= 15 { worker(1, 1, 200) } else { worker(2, 2, 240) }];
    let store = stores(&[&deploy]);
    assert_eq!(growth(store.path()).await, 20);
    let sum = compared(store.path(), ["build_id=2", "build_id=1"]).await;
    assert!(heading::scaling(&sum).contains("by 0.667, to the time that the processes lived"));
    assert!(!sum.regressions(0.05).is_empty());

    let [stable, canary] =
        [(1, 200), (2, 240)].map(|(build, cost)| move |_| vec![worker(1, build, cost)]);
    assert_eq!(growth(stores(&[&stable, &canary, &stable]).path()).await, 20);

    let with_masters = |_| {
        vec![
            worker(1, 1, 1),
            worker(2, 1, 200),
            worker(3, 1, 200),
            worker(4, 2, 1),
            worker(5, 2, 240),
        ]
    };
    assert_eq!(growth(stores(&[&with_masters]).path()).await, 20);
}

/// A process that begins or ends within a window counts for just its part of it.
#[tokio::test]
async fn stays_are_exact() {
    let folder = tempfile::tempdir().unwrap();
    let stacks = [worker(1, 1, 60), worker(2, 2, 168)];
    let mut window =
        example::profile(1000, 1000, &stacks.each_ref().map(|it| (it.0, &*it.1, it.2)));
    let stay = |pid: u32, start: i64, end: i64| proto::Stay {
        pid,
        program: proto::Stay::program("", &pid.to_string()),
        start: start * SECOND,
        end: end * SECOND,
    };
    window.add_facts(&Facts {
        stays: vec![stay(1, 1000, 1300), stay(2, 1300, 2000)],
        ..Facts::default()
    });
    store_profile(folder.path(), (1, 1), &window);
    assert_eq!(growth(folder.path()).await, 20);
}

/// Two parts of the same processes have the same time, and a busy loop's rate says nothing.
#[tokio::test]
async fn other_sides_are_not_scaled_so() {
    let threads = |number| {
        let of = |thread, samples| ("main", format!("pid=1 thread={thread}"), samples);
        vec![of("a", 100), of("b", if number < 5 { 100 } else { 0 })]
    };
    assert_eq!(
        compared(stores(&[&threads]).path(), ["thread=a", "thread=b"]).await.base_factor(),
        1.0
    );
    let jobs = |number| vec![if number <= 10 { worker(1, 1, 1000) } else { worker(2, 2, 1000) }];
    let sum = compared(stores(&[&jobs]).path(), ["build_id=2", "build_id=1"]).await;
    assert!(warnings(&sum, Audience::Command, &TimeZone::UTC).concat().contains("--scale none"));
}

/// The second half against the first.
async fn halves(stacks: [&[(&'static str, &'static str, u64)]; 2], event: &str) -> Aggregate {
    let store = stores(&[&|number| {
        stacks[usize::from(number > 12)].iter().map(|it| (it.0, it.1.into(), it.2)).collect()
    }]);
    let mut query = query(store.path(), Some(13_000), None);
    let base = Selection {
        range: TimeRange { since: None, until: Some(13_000 * SECOND) },
        ..Selection::default()
    };
    query.options.sides = Sides::new(query.options.sides.current.clone(), base, false);
    query.options.event = Some(event.into());
    query.answer().await.unwrap()
}

fn verdicts(sum: &Aggregate) -> Vec<(&str, Verdict)> {
    let all = sum.totals.as_ref().unwrap().groups.values().next().unwrap();
    let rows =
        comparison::rows(sum, all, None).into_iter().filter(|row| row.verdict != Verdict::Same);
    rows.map(|row| (sum.frames.name(row.frame), row.verdict)).collect()
}

/// A call that has become slow enough to seem a timer is still the same place, and comes first.
#[tokio::test]
async fn a_place_is_the_same_on_both_sides() {
    let [one, other] = ["event=wait state=sleeping tid=1", "event=wait state=sleeping tid=2"];
    let before = [
        ("work;charge_card", one, 20),
        ("work;charge_card", other, 20),
        ("work;get", one, 980),
        ("work;get", other, 980),
    ];
    let after = [("work;charge_card", one, 900), ("work;get", one, 50), ("work;get", other, 950)];
    let table = tables(&halves([&before, &after], "wait").await, TableSize::ALL, &TimeZone::UTC);
    let [grew, charge, shrank, get] =
        ["grew:", "charge_card <", "shrank:", "get <"].map(|it| table.find(it).unwrap());
    assert!(
        grew < charge && charge < shrank && shrank < get && table.contains("+2150%"),
        "{table}"
    );
    assert_eq!(table.matches("charge_card").count(), 1, "{table}");
}

/// A release's folder and a lambda's line change with a deploy. Another service's namesake is no move.
#[tokio::test]
async fn moved_code_is_the_same_code() {
    let before = [("run@/v1/a.py;<lambda>@/v1/a.py:7", "", 300), ("index@/shop/views.py", "", 300)];
    let after =
        [("run@/v2/a.py;<lambda>@/v2/a.py:9", "", 300), ("index@/billing/views.py", "", 300)];
    assert_eq!(
        verdicts(&halves([&before, &after], "cpu").await),
        [("index (billing/views.py)", Verdict::Grew), ("index (shop/views.py)", Verdict::Shrank)]
    );
}

/// `[unknown]` is a name, and no class of letters.
#[tokio::test]
async fn a_name_with_brackets_is_no_expression() {
    let store = stores(&[&|_| {
        vec![("main;[unknown]", String::new(), 5), ("main;work", String::new(), 95)]
    }]);
    let mut query = query(store.path(), None, None);
    query.options.stack_filter.focus = "[unknown]".parse().ok();
    assert_eq!(query.answer().await.unwrap().current.total, 25 * 5 * SECOND);
}

/// A condition that leaves out nothing would look like an answer.
#[tokio::test]
async fn an_idle_condition_is_named() {
    let store = stores(&[&|_| vec![("main", "comm=a".into(), 5)]]);
    let said = async |condition| {
        warnings(&compared(store.path(), [condition, ""]).await, Audience::Command, &TimeZone::UTC)
            .concat()
    };
    assert!(
        said("comm!=a,b").await.contains("excludes nothing: the glob is one value, not a list")
    );
    assert!(said("com=a").await.contains("the nearest is `comm`"));
    assert_eq!(said("comm=a").await, "");
}
