//! The store, with clocks that a test sets.

mod coarsening;

use std::fs;
use std::io::Read;
use std::time::UNIX_EPOCH;

use engine::query::Options;
use tempfile::TempDir;

use super::*;
use crate::model::{Address, EventKind, Tally};
use crate::profile::{Builder, Counts, Labels, MappedCode, Parsed};

const EPOCH: i64 = 1_700_000_000;
const HOUR: i64 = 3600;
const DAY: i64 = 24 * HOUR;
const ROOMY: Limits = Limits { age: Duration::from_secs(7 * DAY as u64), bytes: 1 << 30 };
const SAMPLES: u64 = 7;

fn uptime(seconds: i64) -> Uptime {
    Uptime(seconds * 1000)
}

/// Ten seconds, from `start` seconds after [`EPOCH`].
fn window(start: i64, period_ms: u64) -> Profile {
    let mut builder = Builder::new(&[EventKind::Cpu], Duration::from_millis(period_ms));
    let mut labels = Labels::default();
    labels.number("pid", start / 10 % 2);
    labels.text("comm", "server");
    let (labels, frame) = (builder.labels(&labels), builder.synthetic("work"));
    let tally = Tally { samples: SAMPLES, weight: SAMPLES * period_ms * 1_000_000 };
    builder.add(labels, vec![frame], EventKind::Cpu, tally);
    let mut profile = builder.finish((EPOCH + start) * 1_000_000_000, Duration::from_secs(10));
    profile.add_facts(&Counts { taken: SAMPLES, ..Counts::default() }.facts());
    profile
}

/// When both clocks show `seconds`.
fn open(folder: &TempDir, limits: Limits, seconds: i64) -> Store {
    let wall_clock = UNIX_EPOCH + Duration::from_secs((EPOCH + seconds) as u64);
    Store::open_at(folder.path(), limits, wall_clock, uptime(seconds)).unwrap()
}

fn fill(store: &mut Store, windows: std::ops::Range<i64>, period_ms: u64) {
    for start in windows.map(|number| number * 10) {
        store.add(&window(start, period_ms), uptime(start + 10)).unwrap();
    }
}

fn on_disk(folder: &Path) -> Vec<(Name, Profile)> {
    let mut files: Vec<_> =
        fs::read_dir(folder).unwrap().map(|file| file.unwrap().path()).collect();
    files.sort();
    let read = |path: &std::path::PathBuf| {
        let name = Name::parse(path.file_name()?.to_str()?).filter(|it| it.grade.is_none())?;
        let mut bytes = Vec::new();
        flate2::read::GzDecoder::new(fs::File::open(path).unwrap())
            .read_to_end(&mut bytes)
            .unwrap();
        Some((name, prost::Message::decode(&*bytes).unwrap()))
    };
    files.iter().filter_map(read).collect()
}

fn ranges(folder: &TempDir) -> Vec<(u64, u64)> {
    let names = fs::read_dir(folder).unwrap().map(|file| file.unwrap().file_name());
    let names = names.filter_map(|name| Name::parse(name.to_str()?));
    let mut ranges: Vec<_> = names.map(|name| (name.first, name.last)).collect();
    ranges.sort_unstable();
    ranges
}

/// As `report` finds it.
fn total(folder: &Path, event: &str) -> u64 {
    let query = crate::reading::Query {
        sources: vec![crate::reading::Source::open(folder).unwrap()],
        base_sources: Vec::new(),
        options: Options { event: Some(event.into()), ..Options::default() },
        symbols: Default::default(),
        read_limit: None,
        conceals_addresses: false,
    };
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    runtime.block_on(query.answer()).unwrap().current.total as u64
}

fn cpu_milliseconds(folder: &Path) -> u64 {
    total(folder, "cpu") / 1_000_000
}

fn queued(store: &Store, after: u64) -> Vec<u64> {
    let next = |last: u64| store.queue().next(last + 1);
    std::iter::successors(next(after), |entry| next(entry.last)).map(|entry| entry.first).collect()
}

fn room_for(files: u64) -> Limits {
    Limits { bytes: files * BLOCK, ..ROOMY }
}

/// Sequence numbers go on after a restart, and even after someone has deleted every profile.
#[test]
fn sequence_numbers_are_never_used_twice() {
    let folder = TempDir::new().unwrap();
    fill(&mut open(&folder, ROOMY, 0), 0..2, 10);
    let mut store = open(&folder, ROOMY, 20);
    fill(&mut store, 2..3, 10);
    assert_eq!(queued(&store, 1), [2, 3]);
    let read = store.queue().read(&store.queue().next(3).unwrap()).unwrap();
    assert_eq!(read.into_concealed(), Parsed::of(&window(20, 10)).unwrap().into_concealed());
    store.queue().save_cursor("http://server/../x", 3).unwrap();
    drop(store);
    for (name, _) in on_disk(folder.path()) {
        fs::remove_file(folder.path().join(name.to_string())).unwrap();
    }
    let mut store = open(&folder, ROOMY, 30);
    fill(&mut store, 3..4, 10);
    assert_eq!(store.queue().load_cursor("http://server/../x"), Some(3));
    assert_eq!(store.queue().load_cursor("another"), None);
    assert_eq!((queued(&store, 0), *store.queue().subscribe().borrow()), (vec![4], 4));
}

/// A wall clock that steps a year either way loses, reorders and overwrites nothing, and the
/// windows still expire when their time has really passed.
#[test]
fn clock_steps_either_way() {
    let folder = TempDir::new().unwrap();
    let mut store = open(&folder, ROOMY, 0);
    for (elapsed, wall_clock) in (1..).zip([0, 365 * DAY, -365 * DAY, 0, 10]) {
        store.add(&window(wall_clock, 10), uptime(elapsed * 10)).unwrap();
        assert_eq!(store.tidy(uptime(elapsed * 10)), Upkeep::default());
    }
    assert_eq!(queued(&store, 0), [1, 2, 3, 4, 5]);
    assert_eq!(cpu_milliseconds(folder.path()), 5 * SAMPLES * 10);
    assert_eq!(store.tidy(uptime(7 * DAY + 35)).deleted_for_age, 3);
    assert_eq!(ranges(&folder), [(4, 4), (5, 5)]);
}

/// Time that passed while no agent ran counts towards a file's age.
#[test]
fn files_age_between_runs() {
    let folder = TempDir::new().unwrap();
    let mut store = open(&folder, ROOMY, 0);
    fill(&mut store, 0..4, 10);
    fill(&mut store, 5 * DAY / 10..5 * DAY / 10 + 1, 10);
    drop(store);
    open(&folder, ROOMY, 7 * DAY + 25).tidy(uptime(7 * DAY + 25));
    assert_eq!(ranges(&folder), [(3, 3), (4, 4), (5, 5)]);
}

/// An agent is started each day, on a new boot, and stores a window each hour. Whatever its clock
/// shows on each day, no window goes before its time, and none outstays it by more than the hour
/// that each restart with a stepped clock may hide.
#[test]
fn a_wrong_clock_deletes_nothing_and_keeps_nothing() {
    const YEAR: i64 = 365 * DAY;
    let limits = Limits { age: Duration::from_secs(2 * DAY as u64), ..ROOMY };
    let wrong_days: [&[i64]; 6] = [
        &[YEAR],
        &[-YEAR],
        &[YEAR; 4],
        &[-YEAR; 4],
        &[YEAR, -YEAR, 2 * YEAR, 0, YEAR],
        &[-3 * DAY / 2, 0, 3 * DAY],
    ];
    // The clock is wrong from the start of a day's run, or from its middle.
    for (wrong, first_hour) in wrong_days.iter().flat_map(|it| [(it, 0), (it, 12)]) {
        // On a disk, syncing thousands of windows takes most of the time.
        let folder = TempDir::new_in("/dev/shm").unwrap();
        let error = |hour: i64| {
            let day = usize::try_from((hour - first_hour).div_euclid(24) - 2).ok();
            day.and_then(|day| wrong.get(day)).copied().unwrap_or(0)
        };
        for day in 0..10 {
            let shown = EPOCH + day * DAY + error(day * 24);
            let wall_clock = UNIX_EPOCH + Duration::from_secs(shown as u64);
            let mut store = Store::open_at(folder.path(), limits, wall_clock, uptime(0)).unwrap();
            store.tidy(uptime(0));
            for hour in day * 24..(day + 1) * 24 {
                let now = uptime(hour % 24 * HOUR + 10);
                store.add(&window(hour * HOUR + error(hour), 10), now).unwrap();
                store.tidy(now);
                let expected = (hour as usize + 1).min(48)..=52;
                assert!(expected.contains(&store.files()), "{wrong:?}, {hour}: {}", store.files());
            }
        }
    }
}

/// A store whose names are of several clocks, with no note of their steps, loses nothing either.
#[test]
fn unnoted_steps_delete_nothing() {
    for errors in [[0, 0, 365], [0, -365, 0], [0, 730, 365]] {
        let folder = TempDir::new().unwrap();
        let store = open(&folder, ROOMY, 0);
        for (number, days) in (1..).zip(errors.into_iter().flat_map(|days| [days; 2])) {
            let window = window(number as i64 * 10 + days * DAY, 10);
            store.write(Name::of(&window, number, number), &window, uptime(0)).unwrap();
        }
        drop(store);
        let mut store = open(&folder, ROOMY, 100);
        assert_eq!(store.tidy(uptime(100)), Upkeep::default(), "{errors:?}");
        assert_eq!(store.tidy(uptime(8 * DAY)).deleted_for_age, 5, "{errors:?}");
    }
}

/// Ten seconds in which each of these events has the weight 5.
fn window_of(events: &[EventKind], start: i64) -> Profile {
    let mut builder = Builder::new(events, Duration::from_millis(10));
    for &event in events {
        let (labels, frame) = (builder.labels(&Labels::default()), builder.synthetic("work"));
        builder.add(labels, vec![frame], event, Tally { samples: 1, weight: 5 });
    }
    builder.finish((EPOCH + start) * 1_000_000_000, Duration::from_secs(10))
}

/// Servers get a window without its load addresses, which the store itself keeps.
#[test]
fn the_queue_hides_load_addresses() {
    const LOADED: u64 = 0x7f12_3456_7000;
    let mut builder = Builder::new(&[EventKind::Cpu], Duration::from_millis(10));
    let range = Address(LOADED)..Address(LOADED + 0x1000);
    let module = MappedCode { range, path: "/lib/libc.so.6".into(), ..MappedCode::default() };
    let (labels, frame) =
        (builder.labels(&Labels::default()), builder.location(&module, Address(LOADED + 5), &[]));
    builder.add_values(labels, &[frame], [1, 10_000_000]);
    let folder = TempDir::new().unwrap();
    let mut store = open(&folder, ROOMY, 0);
    store.add(&builder.finish(EPOCH * 1_000_000_000, Duration::from_secs(10)), uptime(10)).unwrap();
    let sent = store.queue().read(&store.queue().next(1).unwrap()).unwrap();
    assert_ne!(sent.mappings[0].memory_start, LOADED);
    assert_eq!(sent.locations[0].address.0, sent.mappings[0].memory_start + 5);
    assert_eq!(on_disk(folder.path())[0].1.location[0].address, LOADED + 5);
}

fn copy_profiles(from: &TempDir, to: &TempDir) {
    for name in on_disk(from.path()).iter().map(|(name, _)| name.to_string()) {
        fs::copy(from.path().join(&name), to.path().join(&name)).unwrap();
    }
}

/// An earlier run's windows have the same numbers as ours. All are kept and read, only ours are
/// sent, and when room runs out the oldest go, whatever their numbers.
#[test]
fn another_runs_windows_are_kept() {
    let [earlier, folder] = [(); 2].map(|()| TempDir::new().unwrap());
    fill(&mut open(&earlier, ROOMY, 0), 0..7, 10);
    fill(&mut open(&folder, ROOMY, 1000), 100..106, 10);
    copy_profiles(&earlier, &folder);
    let mut store = open(&folder, ROOMY, 1060);
    assert_eq!(store.tidy(uptime(1060)), Upkeep::default());
    assert_eq!((store.files(), Listing::read(folder.path()).unwrap().stored.len()), (13, 13));
    let ours = store.queue().next(1).unwrap().start;
    assert_eq!(ours, UNIX_EPOCH + Duration::from_secs(EPOCH as u64 + 1000));

    fill(&mut store, 106..107, 10);
    store.limits = room_for(2);
    work(&mut store, 1070);
    assert_eq!(ranges(&folder), [(1, 6), (1, 7), (8, 8)]);
    assert_eq!(cpu_milliseconds(folder.path()), 14 * SAMPLES * 10);
    assert_eq!(store.tidy(uptime(1070)).deleted_for_size, 1);
    assert!(Listing::read(folder.path()).unwrap().stored.iter().all(|name| name.start >= ours));
}

/// Does every job that is wanted, and returns how many parts each had.
fn work(store: &mut Store, seconds: i64) -> Vec<usize> {
    crate::reading::do_jobs(store, uptime(seconds), usize::MAX)
}

fn summaries(folder: &TempDir) -> Vec<String> {
    let others = Listing::read(folder.path()).unwrap().others;
    others.into_iter().filter(|name| name.starts_with(SUMMARY_PREFIX)).collect()
}

/// A larger summary is made of the smaller ones. One that is missing or out of date is made again.
#[test]
fn summaries_follow_their_windows() {
    let folder = tempfile::tempdir().unwrap();
    let mut store = open(&folder, ROOMY, 0);
    fill(&mut store, 0..419, 1);
    assert_eq!(work(&mut store, HOUR), [60, 60, 60, 60, 60, 60, 6]);
    fs::remove_file(folder.path().join(summaries(&folder).pop().unwrap())).unwrap();
    assert_eq!(work(&mut store, 2 * HOUR), [60]);
    drop(store);

    let files = on_disk(folder.path());
    fs::remove_file(folder.path().join(files[70].0.to_string())).unwrap();
    let mut store = open(&folder, ROOMY, 0);
    assert_eq!(work(&mut store, 0), [59, 6]);
    assert_eq!((summaries(&folder).len(), store.bytes()), (7, (418 + 7) * BLOCK));
}

/// A summary takes room, goes with its first window, and is not made again for what is left.
#[test]
fn summaries_count_and_go_with_their_windows() {
    let folder = tempfile::tempdir().unwrap();
    let mut store = open(&folder, ROOMY, 0);
    fill(&mut store, 0..120, 1);
    assert_eq!((work(&mut store, 0), store.bytes()), (vec![60, 60], 122 * BLOCK));
    assert_eq!(store.tidy(uptime(7 * DAY + 15)).deleted_for_age, 1);
    assert_eq!((summaries(&folder).len(), store.bytes()), (1, 120 * BLOCK));
    assert_eq!(work(&mut store, 7 * DAY + 15), [0; 0]);
}
