//! Files on overlays, which each kernel describes in its own way. Each acts out `guest/identity.sh`.

use std::sync::LazyLock;
use std::time::Duration;

use nsprof_tests::guest::{Guest, arm64_kernels, kernels};
use nsprof_tests::{Burn, Cmd, Diagnosis, Frame, Machine, Profile, Program, Sample, Spin};

use crate::python::python_frames;

fn workloads() -> Vec<Program> {
    let fixed = |name| Spin::named(name).flags("-static").build();
    let whole = fixed("stripped");
    // `built_by` adds `-o PATH`.
    let objcopy = |flags: &str| {
        let objcopy = Machine::tool("objcopy");
        Cmd::shell(&format!(r#"{objcopy} {flags} "$0" "$2""#)).arg(whole.path.as_os_str())
    };
    let debug = Program::built_by("stripped.debug", objcopy("--only-keep-debug"));
    let link = format!("--strip-all --add-gnu-debuglink='{}'", debug.path.display());
    vec![
        Spin::named("spin").build(),
        Spin::named("brief").build(),
        fixed("app"),
        fixed("foe"),
        Program::built_by("stripped", objcopy(&link)),
        debug,
        Program::stunts("stunts"),
        Program::library("early"),
        Program::library("later"),
        Program::from_c("jit", &["jit.c", "burn.c"], "-fomit-frame-pointer"),
    ]
}

static GUESTS: LazyLock<Vec<Guest>> = LazyLock::new(|| {
    let all = kernels().into_iter().chain(arm64_kernels());
    all.map(|it| Guest::boot(it, "identity", "", &it.machine().building(workloads))).collect()
});

/// The samples of the last burn of `run`, and that burn.
#[track_caller]
fn samples_of(guest: &Guest, run: &str) -> (Profile, Burn) {
    let burn = guest.output(run).exited_with(0).all_burns().pop().expect("a burn");
    eprintln!("judging {run} on {}", guest.kernel);
    (guest.profile("machine").of(&burn), burn)
}

/// The samples that have `path` in their stacks come to most of the burn, which is too short for a
/// closer measure. Not one of its frames lacks a name, or has another program's.
#[track_caller]
fn assert_identified(profile: &Profile, program: &str, path: &str, burn: &Burn) {
    let hot = profile.under(&["outer", "middle", "hot"].map(|name| format!("{program}_{name}")));
    hot.assert_at_least(0.5, burn);
    for sample in &hot.samples {
        assert_eq!(sample.stack[0].name, "_start", "{profile}");
    }
    for frame in profile.frames().filter(|frame| frame.name.ends_with("_hot")) {
        assert_eq!((&*frame.name, &*frame.module), (&*format!("{program}_hot"), path));
    }
    assert!(!profile.frames().any(|it| it.module == path && it.name.is_empty()), "{profile}");
}

/// On each kernel, `run` is `program`, and has `path` as its `exe` label and its mapping's name.
#[track_caller]
fn assert_runs(run: &str, program: &str, path: &str) {
    for guest in &*GUESTS {
        let (profile, burn) = samples_of(guest, run);
        assert_identified(&profile, program, path, &burn);
        for sample in &profile.under(&[format!("{program}_hot")]).samples {
            assert_eq!(sample.label("exe"), path);
        }
    }
}

/// The same, for a process that is older than the profiler and for one that is newer.
#[track_caller]
fn assert_both_run(run: &str, program: &str, path: &str) {
    for age in ["older", "newer"] {
        assert_runs(&format!("{age}-{run}"), program, path);
    }
}

/// `nsprof record -- chroot MERGED /bin/app` has 95% of its samples under the right names.
#[test]
fn command_in_an_overlay() {
    for guest in &*GUESTS {
        let burn = guest.output("chroot").burn();
        let profile = guest.profile("chroot").of(&burn).labelled("exe", "/bin/app");
        assert_identified(&profile, "app", "/bin/app", &burn);
        let programs = guest.kernel.machine().building(workloads);
        profile.assert_no_wrong_name(programs.iter().find(|it| it.name == "app").unwrap());
        let is_named = |sample: &Sample| sample.stack.iter().all(|frame| !frame.name.is_empty());
        assert!(profile.filter(is_named).time() >= profile.time().mul_f64(0.95), "{profile}");
    }
}

/// Two containers of one image are both named, though the host has another file at that path.
#[test]
fn two_containers_of_one_image() {
    assert_both_run("first", "app", "/bin/app");
    assert_both_run("second", "app", "/bin/app");
}

/// Another image's program at the same path has its own names.
#[test]
fn two_images_with_one_path() {
    assert_both_run("other", "foe", "/bin/app");
}

/// A file that was copied up is named, though `stat` still gives its old number.
#[test]
fn copied_up() {
    assert_both_run("copied-up", "app", "/bin/touched");
}

/// Files with one number, in layers on different filesystems, each have their own names.
#[test]
fn layers_on_different_filesystems() {
    for guest in &*GUESTS {
        let numbers = guest.output("twins").stdout();
        assert!(matches!(numbers.lines().collect::<Vec<_>>()[..], [a, b] if a == b), "{numbers}");
    }
    assert_both_run("mixed-app", "app", "/app");
    assert_both_run("mixed-foe", "foe", "/foe");
}

/// Where the overlay's root is not the process's, paths are still the process's own.
#[test]
fn paths_are_not_the_layers() {
    assert_both_run("mounted", "app", "/opt/tools/bin/app");
    assert_both_run("subfolder", "app", "/app");
    assert_runs("private", "foe", "/tmp/bin/app");
}

/// `--where exe=` goes by the process's path too, from the first sample on.
#[test]
fn selected_by_path() {
    for guest in &*GUESTS {
        let burn = guest.output("selected").burn();
        assert_identified(&guest.profile("selected"), "app", "/opt/tools/bin/app", &burn);
    }
}

/// A debug file is found beside the program, wherever the overlay is mounted.
#[test]
fn debug_file() {
    assert_both_run("stripped", "stripped", "/opt/tools/bin/stripped");
}

/// A file that takes a program's path, and has its inode number, never lends or borrows names.
#[test]
fn impostor_from_another_layer() {
    assert_runs("covered", "app", "/app");
    assert_runs("replaced", "app", "/app");
    assert_runs("replacement", "foe", "/app");
}

/// A library that is rewritten on an overlay names only those who load it afterwards. Who has the
/// old one gets no names for it, and the doctor does not say that it is gone.
#[test]
fn impostor_that_was_copied_up() {
    const LIBRARY: &str = "/lib/library.so";
    for guest in &*GUESTS {
        let (profile, _) = samples_of(guest, "rewritten");
        let names: Vec<_> = profile.frames().filter(|frame| frame.module == LIBRARY).collect();
        assert!(!names.is_empty() && names.iter().all(|it| it.name.is_empty()), "{profile}");
        let process = &Diagnosis::read(guest.output("rewritten-doctor")).json["process"];
        let mut files = process["files"].as_array().unwrap().iter();
        let reason = &files.find(|file| file["path"] == LIBRARY).unwrap()["problem"]["reason"];
        assert!(reason == "file_unproven" || reason == "file_changed", "{process:#}");

        let (profile, burn) = samples_of(guest, "rewritten-newer");
        assert_identified(&profile, "later", LIBRARY, &burn);
    }
}

/// Processes that live for 40 ms are named, in a container and below a mount point.
#[test]
fn short_lives() {
    for guest in &*GUESTS {
        for (run, path) in
            [("brief-inside", "/bin/brief"), ("brief-mounted", "/opt/tools/bin/brief")]
        {
            let (burns, machine) = (guest.output(run).burns::<10>(), guest.profile("machine"));
            let is_theirs = |pid: &str| burns.iter().any(|burn| burn.pid.to_string() == pid);
            let profile = machine.filter(|sample| is_theirs(sample.label("pid")));
            let hot = profile.under(&["main", "brief_outer", "brief_middle", "brief_hot"]);
            assert!(hot.time() > Duration::from_millis(100), "{run}: {profile}");
            let own = || profile.frames().filter(|frame| frame.module.ends_with("/bin/brief"));
            // The layer's path is all that may be known of a process that has gone.
            let is_right = |it: &Frame| [path, "/bin/brief"].contains(&&*it.module);
            assert!(own().all(is_right), "{run}: {profile}");
            // A sample can fall in `.init`, whose symbol has no size. A lost file would cost far more.
            assert!(own().filter(|it| it.name.is_empty()).count() <= 1, "{run}: {profile}");
        }
    }
}

/// An interpreter on an overlay is recognised, and its frames are read.
#[test]
fn python() {
    for guest in &*GUESTS {
        let (profile, burn) = samples_of(guest, "python");
        let hot =
            profile.filter(|it| python_frames(it).map(|frame| &frame.name).eq(["<module>", "hot"]));
        hot.assert_at_least(0.5, &burn);
    }
}

/// A perf map and a jitdump that are written to an overlay are read.
#[test]
fn generated_code() {
    for guest in &*GUESTS {
        for (run, name) in [("perf-map", "from_map"), ("jitdump", "from_dump")] {
            let (profile, burn) = samples_of(guest, run);
            profile.under(&["run_code", name]).assert_at_least(0.5, &burn);
        }
    }
}

/// The doctor mounts an overlay of its own, and proves a file on it.
#[test]
fn doctor_tries_an_overlay() {
    for guest in &*GUESTS {
        let diagnosis = Diagnosis::read(guest.output("doctor"));
        let check = diagnosis.check("overlay");
        assert!(check["detail"].as_str().unwrap().contains("found and proven"), "{check:#}");
    }
}
