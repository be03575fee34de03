//! What a store gives up when room runs short, and in which order.

use super::*;
use crate::profile::Merger;

fn grades(store: &Store) -> Vec<Option<Grade>> {
    let mut grades = Vec::from_iter(store.shared.index.lock().keys().map(|name| name.grade));
    grades.dedup();
    grades
}

/// On a disk, syncing thousands of windows takes most of the time.
fn folder() -> TempDir {
    TempDir::new_in("/dev/shm").unwrap()
}

/// Makes the next file of history, and returns its grade and its first window.
fn coarsen_once(store: &mut Store, seconds: i64) -> Option<(Grade, u64)> {
    let job = store.next_history(uptime(seconds)).unwrap()?;
    let (grade, first) = (job.grade(), Name::parse(&job.parts[0])?.first);
    let summing =
        crate::reading::Summing { store: &job.folder, parts: &job.parts, grade, heap: 1 << 30 };
    summing.write(job.draft.as_file()).unwrap();
    store.keep(job).unwrap();
    Some((grade?, first))
}

/// All that is old gives up one detail before any gives up the next, and the last 6 hours come last.
#[test]
fn detail_goes_in_order() {
    let (folder, windows) = (folder(), 8 * 360 + 1);
    let mut store = open(&folder, ROOMY, 0);
    fill(&mut store, 0..windows, 10);
    let now = windows * 10;
    assert_eq!(coarsen_once(&mut store, now), None);
    store.limits = room_for(1);
    let steps = Vec::from_iter(std::iter::from_fn(|| coarsen_once(&mut store, now)));

    let blocks = |grade, count: u64, size: u64| (0..count).map(move |it| (grade, 1 + it * size));
    let by_ten_minutes = [(Grade::Whole, 42), (Grade::NoTimes, 12), (Grade::NoThreads, 12)];
    let of_old = (by_ten_minutes.into_iter().flat_map(|(grade, count)| blocks(grade, count, 60)))
        .chain(Grade::ALL[3..].iter().flat_map(|&grade| blocks(grade, 2, 360)));
    let of_old: Vec<_> = of_old.collect();
    assert_eq!(steps[..of_old.len()], of_old);
    assert_eq!((store.files(), grades(&store)), (9, vec![Some(Grade::CommonStacks), None]));
    assert_eq!(cpu_milliseconds(folder.path()), windows as u64 * SAMPLES * 10);
}

/// A store with room for a fiftieth of its windows deletes none, and never passes its limit.
#[test]
fn only_age_deletes() {
    let folder = folder();
    let mut store = open(&folder, room_for(20), 0);
    for number in 0..1000 {
        fill(&mut store, number..number + 1, 10);
        assert_eq!(store.tidy(uptime(number * 10 + 10)).deleted_for_size, 0);
        work(&mut store, number * 10 + 10);
        assert!(store.bytes() <= 20 * BLOCK);
    }
    assert_eq!(cpu_milliseconds(folder.path()), 1000 * SAMPLES * 10);
    assert!(store.reach(uptime(10_000)).shortfall().is_none());
}

/// Where even the coarsest form does not fit, the oldest goes, and the store says how much is left.
#[test]
fn a_shortfall_is_told() {
    let folder = folder();
    let mut store = open(&folder, room_for(3), 0);
    fill(&mut store, 0..1081, 10);
    assert_eq!(store.tidy(uptime(10_810)).deleted_for_size, 0);
    work(&mut store, 10_810);
    assert_eq!(store.tidy(uptime(10_810)).deleted_for_size, 1);
    assert!(store.reach(uptime(10_810)).shortfall().unwrap().contains("only the last 2h:"));
    assert_eq!(cpu_milliseconds(folder.path()), 721 * SAMPLES * 10);
}

/// Coarsening that never gets done does not let the store fill the disk.
#[test]
fn a_store_that_cannot_coarsen_stops_growing() {
    let folder = folder();
    let mut store = open(&folder, room_for(10), 0);
    fill(&mut store, 0..20, 10);
    for attempt in 0..4 {
        assert_eq!(store.tidy(uptime(200 + attempt * 100)).deleted_for_size, 0);
        while store.next_history(uptime(200 + attempt * 100)).unwrap().is_some() {}
    }
    assert_eq!(store.tidy(uptime(600)).deleted_for_size, 10);
}

/// What a server is still due stays as it is while anything else can give way.
#[test]
fn what_is_due_goes_last() {
    let folder = folder();
    let mut store = open(&folder, room_for(100), 0);
    fill(&mut store, 0..150, 10);
    store.queue().set_due("server", 60);
    work(&mut store, DAY);
    // The next grade would take the rest of its hour along.
    assert_eq!((store.files(), grades(&store)), (91, vec![Some(Grade::NoThreads), None]));
    store.limits = room_for(50);
    work(&mut store, DAY);
    let due = store.queue().next(61).unwrap();
    assert_eq!((due.numbers(), due.grade), (61..=120, Some(Grade::Whole)));
    let sent = store.queue().read(&due).unwrap();
    let samples: i64 = sent.samples.iter().map(|it| sent.values(it)[0]).sum();
    assert_eq!(
        (samples, sent.length().as_secs(), sent.samples.len()),
        (60 * SAMPLES as i64, 600, 2)
    );
}

/// No file joins windows that a server has with windows that it lacks, whether it is being sent to, is
/// left out of this run, or gets to them while they are summed up.
#[test]
fn history_stops_at_cursors() {
    let folder = folder();
    let mut store = open(&folder, ROOMY, 0);
    fill(&mut store, 0..31, 10);
    store.queue().save_cursor("away", 4).unwrap();
    store.queue().save_note("away", 6, "").unwrap();
    drop(store);
    let mut store = open(&folder, room_for(1), 310);
    let job = store.next_history(uptime(DAY)).unwrap().unwrap();
    store.queue().set_cuts("here", [2, 10].into_iter());
    store.queue().hold_next("here", 20).unwrap();
    let (parts, grade) = (&job.parts, job.grade());
    let summing = crate::reading::Summing { store: &job.folder, parts, grade, heap: 1 << 30 };
    summing.write(job.draft.as_file()).unwrap();
    store.keep(job).unwrap();
    work(&mut store, 2 * DAY);
    let expected =
        [(1, 2), (3, 4), (5, 5), (6, 6), (7, 10), (11, 19), (20, 20), (21, 30), (31, 31)];
    assert_eq!(ranges(&folder), expected);
    assert_eq!(store.queue().next(20).unwrap().grade, None);
}

/// Changes of frequency and of events, a pause and a damaged file hold nothing up, and change no total.
#[test]
fn seams_lose_nothing() {
    use EventKind::{Cpu, Memory, Wait};
    let folder = folder();
    let mut store = open(&folder, room_for(1), 0);
    fill(&mut store, 0..3, 10);
    fill(&mut store, 3..6, 20);
    for (start, events) in (60..).step_by(10).zip([&[Cpu, Wait][..], &[Wait], &[Memory, Wait]]) {
        store.add(&window_of(events, start), uptime(start + 10)).unwrap();
    }
    fill(&mut store, 100..104, 20);
    let damaged = folder.path().join(on_disk(folder.path())[1].0.to_string());
    let whole = fs::read(&damaged).unwrap();
    fs::write(&damaged, &whole[..20]).unwrap();
    work(&mut store, DAY);
    assert_eq!(ranges(&folder), [(1, 9), (2, 2), (10, 12), (13, 13)]);
    fs::write(&damaged, whole).unwrap();
    let totals = ["cpu", "wait", "memory"].map(|event| total(folder.path(), event));
    assert_eq!(totals, [SAMPLES * (3 * 10 + 7 * 20) * 1_000_000 + 5, 15, 5]);
}

/// Whichever parts a crash or a backup leaves beside their sum, each window counts once, for a reader
/// and after the next start.
#[test]
fn every_crash_counts_each_window_once() {
    let (folder, mut random) = (folder(), fastrand::Rng::with_seed(1));
    let mut store = open(&folder, room_for(1), 0);
    fill(&mut store, 0..131, 10);
    let files = || {
        let paths = fs::read_dir(&folder).unwrap().map(|file| file.unwrap().path());
        BTreeMap::from_iter(
            paths.map(|it| (it.file_name().unwrap().to_owned(), fs::read(it).unwrap())),
        )
    };
    let mut ever = files();
    while coarsen_once(&mut store, DAY).is_some() {
        let (now, copy) = (files(), self::folder());
        ever.extend(now.clone());
        for (name, contents) in ever.iter().filter(|it| now.contains_key(it.0) || random.bool()) {
            fs::write(copy.path().join(name), contents).unwrap();
        }
        fs::write(copy.path().join(".nsprof-draft-abc"), "half a file").unwrap();
        assert_eq!(cpu_milliseconds(copy.path()), 131 * SAMPLES * 10);
        let restarted = open(&copy, ROOMY, DAY);
        assert_eq!(fs::read_dir(&copy).unwrap().count(), 1 + restarted.files());
        assert!(ranges(&copy).windows(2).all(|pair| pair[0].1 + 1 == pair[1].0));
        assert_eq!(cpu_milliseconds(copy.path()), 131 * SAMPLES * 10);
    }
    assert_eq!(store.files(), 2);
}

/// Another host's window can have the numbers and the times of a part of our history, or of a
/// merged file of format 1.
#[test]
fn a_name_is_no_proof_of_being_a_part() {
    let mut of_another_process = window(0, 10);
    let names = of_another_process.string_table.iter_mut();
    names.filter(|it| *it == "server").for_each(|it| *it = "other".into());
    let others =
        [(of_another_process, 3), (window_of(&[EventKind::Wait], 0), 3), (window(0, 10), 2)];
    for ((theirs, files), is_history) in others.iter().flat_map(|it| [(it, true), (it, false)]) {
        let [other, folder] = [(); 2].map(|()| folder());
        let mut store = open(&folder, room_for(31), 0);
        fill(&mut store, 0..31, 10);
        if is_history {
            work(&mut store, DAY);
        } else {
            let mut merger = Merger::default();
            (0..30).for_each(|it| merger.add(&Parsed::of(&window(10 * it, 10)).unwrap()));
            let merged = merger.finish();
            store.write(Name::of(&merged, 1, 30), &merged, uptime(0)).unwrap();
        }
        drop(store);
        drop(open(&folder, ROOMY, DAY));
        open(&other, ROOMY, 0).add(theirs, uptime(10)).unwrap();
        copy_profiles(&other, &folder);
        assert_eq!(Listing::read(folder.path()).unwrap().stored.len(), *files);
        assert_eq!((open(&folder, ROOMY, DAY).files(), ranges(&folder).len()), (*files, *files));
    }
}

/// A store stays at format 1 until it has history, so that a rollback costs nothing until then.
#[test]
fn the_format_is_raised_with_the_first_history() {
    let folder = folder();
    let format = folder.path().join("nsprof-format");
    fs::write(&format, "1\n").unwrap();
    let mut store = open(&folder, ROOMY, 0);
    fill(&mut store, 0..61, 10);
    assert_eq!((work(&mut store, DAY), fs::read(&format).unwrap()), (vec![60], b"1\n".into()));
    store.limits = room_for(61);
    assert_eq!((work(&mut store, DAY), fs::read(&format).unwrap()), (vec![60], b"2\n".into()));
}

/// Coarsening leaves a larger summary as it is. A block that has become one small file needs none.
#[test]
fn summaries_outlast_their_windows() {
    let folder = folder();
    let mut store = open(&folder, ROOMY, 0);
    fill(&mut store, 0..2161, 1);
    assert_eq!(work(&mut store, 0).len(), 36 + 6 + 1);
    let of_six_hours = summaries(&folder).into_iter().find(|it| it.contains("-1-2160-"));
    store.limits = room_for(100);
    work(&mut store, DAY);
    assert_eq!((store.files(), summaries(&folder)), (37, Vec::from_iter(of_six_hours)));
}

/// But it is made again once all of its files have merged their rare stacks.
#[test]
fn summaries_do_not_outlast_rare_stacks() {
    let summary = |grades: [Grade; 2]| {
        let hour =
            |(first, grade)| Name { last: first + 359, grade: Some(grade), ..Name::least(first) };
        let names = Vec::from_iter([1, 361].into_iter().zip(grades).map(hour));
        Block::all(&names).pop().unwrap().summary
    };
    assert_eq!(summary([Grade::NoLines; 2]), summary([Grade::CommonStacks, Grade::Hours]));
    assert_ne!(summary([Grade::NoLines; 2]), summary([Grade::CommonStacks; 2]));
}
