//! The store, with clocks that a test sets.

use std::fs;
use std::io::Read;
use std::time::UNIX_EPOCH;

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
        let name = Name::parse(path.file_name()?.to_str()?)?;
        let mut bytes = Vec::new();
        flate2::read::GzDecoder::new(fs::File::open(path).unwrap())
            .read_to_end(&mut bytes)
            .unwrap();
        Some((name, prost::Message::decode(&*bytes).unwrap()))
    };
    files.iter().filter_map(read).collect()
}

fn ranges(folder: &TempDir) -> Vec<(u64, u64)> {
    on_disk(folder.path()).iter().map(|(name, _)| (name.first, name.last)).collect()
}

fn cpu_milliseconds(folder: &Path) -> u64 {
    let samples = on_disk(folder).into_iter().flat_map(|(_, profile)| profile.sample);
    samples.map(|sample| sample.value[1] as u64 / 1_000_000).sum()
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

/// No merge joins windows that a server has with windows that it lacks, whether it is being sent to
/// or is left out of this run.
#[test]
fn merging_stops_at_cursors() {
    let folder = TempDir::new().unwrap();
    let mut store = open(&folder, ROOMY, 0);
    fill(&mut store, 0..31, 10);
    store.queue().save_cursor("away", 4).unwrap();
    store.queue().save_note("away", 6, "").unwrap();
    drop(store);
    let mut store = open(&folder, room_for(1), 310);
    store.queue().set_cuts("here", [10].into_iter());
    store.queue().hold_next("here", 20).unwrap();
    store.compact(uptime(DAY));
    let expected = [(1, 4), (5, 5), (6, 6), (7, 10), (11, 19), (20, 20)];
    assert_eq!(ranges(&folder)[..6], expected);
}

/// Windows are merged only when room is short and they are an hour old, and every total holds.
#[test]
fn merging_keeps_totals() {
    let folder = TempDir::new().unwrap();
    let mut store = open(&folder, ROOMY, 0);
    fill(&mut store, 0..70, 10);
    assert_eq!(store.tidy(uptime(DAY)), Upkeep::default());
    store.limits = room_for(70);
    assert_eq!(store.tidy(uptime(HOUR)), Upkeep::default());
    assert_eq!(
        store.tidy(uptime(DAY)),
        Upkeep { merged: 30, deleted_as_parts: 30, ..Upkeep::default() }
    );

    assert_eq!(cpu_milliseconds(folder.path()), 70 * SAMPLES * 10);
    assert_eq!(queued(&store, 0), Vec::from_iter([1].into_iter().chain(31..=70)));
    let (name, merged) = on_disk(folder.path()).remove(0);
    assert_eq!((name.first, name.last, merged.sample.len()), (1, 30, 2));
    assert_eq!(
        (merged.time_nanos, merged.duration_nanos),
        (EPOCH * 1_000_000_000, 300_000_000_000)
    );
    assert_eq!(merged.string(merged.comment[0]), format!("samples taken: {}", 30 * SAMPLES));
}

/// No merge crosses a change of frequency, a pause or a damaged file, and none is held up by one.
#[test]
fn merging_stops_at_seams() {
    let folder = TempDir::new().unwrap();
    let mut store = open(&folder, ROOMY, 0);
    fill(&mut store, 0..3, 10);
    fill(&mut store, 3..6, 20);
    fill(&mut store, 10..15, 20);
    fill(&mut store, 20..21, 20);
    let damaged = folder.path().join(on_disk(folder.path())[8].0.to_string());
    let whole = fs::read(&damaged).unwrap();
    fs::write(&damaged, &whole[..20]).unwrap();
    store.limits = room_for(6);
    (0..2).for_each(|_| store.compact(uptime(DAY)));
    assert_eq!(
        store.upkeep,
        Upkeep { merged: 10, deleted_as_parts: 10, failures: 1, ..Upkeep::default() }
    );
    fs::write(&damaged, whole).unwrap();
    assert_eq!(ranges(&folder), [(1, 3), (4, 6), (7, 8), (9, 9), (10, 11), (12, 12)]);
    assert_eq!(cpu_milliseconds(folder.path()), SAMPLES * (3 * 10 + 9 * 20));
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

/// No merge crosses a change of events, so each event keeps its total.
#[test]
fn merging_loses_no_event() {
    use EventKind::{Cpu, Memory, Wait};
    let folder = TempDir::new().unwrap();
    let mut store = open(&folder, room_for(1), 0);
    let runs: [&[_]; 5] = [&[Cpu], &[Cpu, Wait], &[Wait, Cpu], &[Wait], &[Memory]];
    for (start, events) in (0..).step_by(10).zip(runs.iter().flat_map(|run| [run, run])) {
        store.add(&window_of(events, start), uptime(start + 10)).unwrap();
    }
    fill(&mut store, 20..21, 10);
    (0..2).for_each(|_| store.compact(uptime(DAY)));
    assert_eq!(ranges(&folder), [(1, 2), (3, 4), (5, 6), (7, 8), (9, 10), (11, 11)]);
    for ((_, merged), events) in on_disk(folder.path()).iter().zip(runs) {
        let merged = Parsed::of(merged).unwrap();
        let weights = merged.columns.iter().zip(merged.values(&merged.samples[0]));
        let weights = weights.filter(|(column, _)| column.event().is_some());
        assert_eq!(Vec::from_iter(weights.map(|(_, weight)| *weight)), vec![10; events.len()]);
        assert_eq!(*merged.measure(), events[0].into());
    }
}

/// Whichever parts a crash leaves beside their merged file, the next start counts each window once.
#[test]
fn crash_during_a_merge() {
    for deleted in [0, 1, 29] {
        let folder = TempDir::new().unwrap();
        let mut store = open(&folder, room_for(31), 0);
        fill(&mut store, 0..31, 10);
        let parts = on_disk(folder.path());
        assert_eq!(store.tidy(uptime(DAY)).merged, 30);
        for (name, profile) in &parts[deleted..] {
            store.write(*name, profile, uptime(0)).unwrap();
        }
        fs::write(folder.path().join(".nsprof-draft-abc"), "half a file").unwrap();
        drop(store);
        assert_eq!(queued(&open(&folder, ROOMY, DAY), 0), [1, 31]);
        assert_eq!(ranges(&folder), [(1, 30), (31, 31)]);
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 3);
    }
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
/// sent, and when room runs short the oldest go, whatever their numbers.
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
    store.limits = room_for(7);
    assert_eq!(store.tidy(uptime(1070)).deleted_for_size, 7);
    assert!(on_disk(folder.path()).iter().all(|(name, _)| name.start >= ours));
}

/// Another host's window can have the numbers and the times of a part of our merged file.
#[test]
fn a_name_is_no_proof_of_being_a_part() {
    let mut of_another_process = window(0, 10);
    let names = of_another_process.string_table.iter_mut();
    names.filter(|it| *it == "server").for_each(|it| *it = "other".into());
    for theirs in [of_another_process, window_of(&[EventKind::Wait], 0)] {
        let [other, folder] = [(); 2].map(|()| TempDir::new().unwrap());
        let mut store = open(&folder, room_for(31), 0);
        fill(&mut store, 0..31, 10);
        assert_eq!(store.tidy(uptime(DAY)).merged, 30);
        drop(store);
        open(&other, ROOMY, 0).add(&theirs, uptime(10)).unwrap();
        copy_profiles(&other, &folder);
        assert_eq!(open(&folder, ROOMY, DAY).tidy(uptime(DAY)), Upkeep::default());
        assert_eq!(ranges(&folder), [(1, 1), (1, 30), (31, 31)]);
        assert_eq!(Listing::read(folder.path()).unwrap().stored.len(), 3);
    }
}

/// With room for 55% of the windows, as 1 GiB is for a week of 30 KB ones, none is deleted.
#[test]
fn merging_makes_more_fit() {
    let folder = TempDir::new().unwrap();
    let mut store = open(&folder, room_for(550), 0);
    for number in 0..1000 {
        fill(&mut store, number..number + 1, 10);
        assert_eq!(store.tidy(uptime(number * 10 + 10)).deleted_for_size, 0);
    }
    assert!(store.bytes() <= 550 * BLOCK);
    assert_eq!(cpu_milliseconds(folder.path()), 1000 * SAMPLES * 10);
}

/// Makes every summary that is wanted, and returns how many parts each had.
fn summarise(store: &mut Store, seconds: i64) -> Vec<usize> {
    let next = || {
        let wanted = store.wanted_summary(uptime(seconds)).unwrap()?;
        let summary = crate::reading::summarise(&wanted.folder, &wanted.parts).unwrap();
        fs::write(wanted.draft.path(), summary).unwrap();
        let parts = wanted.parts.len();
        store.keep_summary(wanted).unwrap();
        Some(parts)
    };
    std::iter::from_fn(next).collect()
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
    assert_eq!(summarise(&mut store, HOUR), [60, 60, 60, 60, 60, 60, 6]);
    fs::remove_file(folder.path().join(summaries(&folder).pop().unwrap())).unwrap();
    assert_eq!(summarise(&mut store, 2 * HOUR), [60]);
    drop(store);

    let files = on_disk(folder.path());
    fs::remove_file(folder.path().join(files[70].0.to_string())).unwrap();
    let mut store = open(&folder, ROOMY, 0);
    assert_eq!(summarise(&mut store, 0), [59, 6]);
    assert_eq!((summaries(&folder).len(), store.bytes()), (7, (418 + 7) * BLOCK));
}

/// No merge puts a summary out of date, though a pause has left the merges out of step with the blocks.
/// A block that has become a few files needs none.
#[test]
fn summaries_outlast_merges() {
    let folder = tempfile::tempdir().unwrap();
    let mut store = open(&folder, ROOMY, 0);
    fill(&mut store, 0..7, 1);
    fill(&mut store, 10..380, 1);
    assert_eq!(summarise(&mut store, 0).len(), 7);
    let of_an_hour = summaries(&folder).remove(0);
    store.limits = room_for(20);
    (0..4).for_each(|_| store.compact(uptime(DAY)));
    assert!(ranges(&folder).contains(&(38, 60)), "{:?}", ranges(&folder));
    assert_eq!((summarise(&mut store, DAY), summaries(&folder)), (Vec::new(), vec![of_an_hour]));
}

/// A summary takes room, goes with its first window, and is not made again for what is left.
#[test]
fn summaries_count_and_go_with_their_windows() {
    let folder = tempfile::tempdir().unwrap();
    let mut store = open(&folder, room_for(120), 0);
    fill(&mut store, 0..120, 1);
    assert_eq!(summarise(&mut store, 0), [60, 60]);
    assert_eq!(store.tidy(uptime(1200)).deleted_for_size, 1);
    assert_eq!((summaries(&folder).len(), store.bytes()), (1, 120 * BLOCK));
    assert_eq!(summarise(&mut store, HOUR), [0; 0]);
}
