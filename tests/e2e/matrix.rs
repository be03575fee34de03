//! One static binary on Debian's kernels. Each boots once and acts out `guest/matrix.sh`.

use std::sync::LazyLock;

use nsprof_tests::guest::{Guest, kernels};
use nsprof_tests::{Diagnosis, Profile, Program, Sample, Spin};

use crate::python::python_frames;

mod arm64;
mod events;
mod identity;

static WORKLOADS: LazyLock<[Program; 4]> = LazyLock::new(|| {
    [
        ("spin", ""),
        ("early", "-no-pie"),
        ("later", "-no-pie"),
        ("frameless", "-fomit-frame-pointer"),
    ]
    .map(|(name, flags)| Spin::named(name).flags(flags).build())
});

static GUESTS: LazyLock<Vec<Guest>> = LazyLock::new(|| {
    kernels().into_iter().map(|kernel| Guest::boot(kernel, "matrix", "", &*WORKLOADS)).collect()
});

fn workload(name: &str) -> &'static Program {
    WORKLOADS.iter().find(|program| program.name == name).unwrap()
}

/// On each kernel, the one burn of `run` has the names of `program` in `recording`.
#[track_caller]
fn assert_named(recording: &str, run: &str, program: &str) {
    for guest in &*GUESTS {
        guest.profile(recording).assert_named(workload(program), &guest.output(run).burn());
    }
}

fn has_frame(sample: &Sample, part_of_name: &str) -> bool {
    sample.stack.iter().any(|frame| frame.name.contains(part_of_name))
}

fn whole_stacks(profile: &Profile) -> Profile {
    profile.filter(|sample| sample.stack[0].name == "_start")
}

/// The doctor has no complaint on any kernel, with neither tracefs nor debugfs mounted.
#[test]
fn doctor_is_content() {
    for guest in &*GUESTS {
        let mounts = guest.output("mounts").stdout();
        assert!(!mounts.contains("tracefs") && !mounts.contains("debugfs"), "{mounts}");
        let diagnosis = Diagnosis::read(guest.output("doctor"));
        diagnosis.assert_works();
        assert!(diagnosis.with_status("warn").is_empty(), "{:#}", diagnosis.json);
        let kernel = diagnosis.check("kernel")["detail"].as_str().unwrap();
        let release = guest.output("version").stdout();
        let series: Vec<_> = release.split('.').take(2).collect();
        assert!(kernel.starts_with(&format!("Linux {}.", series.join("."))), "{kernel}");
        assert!(release.starts_with(guest.kernel.release) || guest.kernel.release == "newest");
    }
}

/// Nothing that the cases do makes the kernel report a fault or a stall.
#[test]
fn kernel_is_unharmed() {
    for guest in &*GUESTS {
        let log = guest.output("dmesg").stdout();
        assert!(log.contains("Linux version") && !log.contains("Call Trace"), "{log}");
    }
}

/// A whole-machine profile names a process that is older than the profiler.
#[test]
fn older_process() {
    assert_named("machine", "older", "spin");
}

/// PID 1 of a new namespace, in an empty root, has its names and both of its PIDs.
#[test]
fn namespaces() {
    GUESTS.iter().for_each(|guest| assert_eq!(guest.output("namespaces").burn().ns_pid, 1));
    assert_named("machine", "namespaces", "spin");
}

/// Two programs that one process runs at one address each get their own names.
#[test]
fn exec() {
    for guest in &*GUESTS {
        for (name, burn) in ["early", "later"].iter().zip(guest.output("exec").burns::<2>()) {
            guest.profile("machine").assert_named(workload(name), &burn);
        }
    }
}

/// These kernels' verifiers take the program for Python, and it walks a stack of several turns.
#[test]
fn python() {
    let calls = [&["<module>"][..], &["descend"; 41], &["hot"]].concat();
    let has_calls = |sample: &Sample| python_frames(sample).map(|frame| &frame.name).eq(&calls);
    for guest in &*GUESTS {
        guest
            .profile("machine")
            .filter(has_calls)
            .assert_amounts_to(&guest.output("python").burn());
    }
}

/// Two programs with one path and inode number, in two btrfs subvolumes, keep their own names.
#[test]
fn btrfs_subvolumes() {
    for guest in &*GUESTS {
        assert_eq!(guest.output("btrfs-inodes").stdout(), "257\n257\n");
    }
    assert_named("machine", "btrfs-early", "early");
    assert_named("machine", "btrfs-later", "later");
}

/// Without frame pointers, the stacks of the first thread and of another are whole.
#[test]
fn unwinding() {
    let frameless = workload("frameless");
    for guest in &*GUESTS {
        let (profile, [main, worker]) =
            (guest.profile("machine"), guest.output("unwinding").burns());
        whole_stacks(&profile).assert_named(frameless, &main);
        let calls = ["thread_main", "frameless_outer", "frameless_middle", "frameless_hot"];
        profile.filter(|sample| !has_frame(sample, "[truncated]")).assert_under(&calls, &worker);
    }
}

/// The functions of a module that was loaded after the start have their names and their module.
#[test]
fn module_symbols() {
    for guest in &*GUESTS {
        let profile = guest.profile("machine").labelled("comm", "dd");
        let mut frames = profile.frames().filter(|frame| frame.name == "brd_submit_bio").peekable();
        assert!(frames.peek().is_some(), "{profile}");
        frames.for_each(|frame| assert!(frame.module.contains("brd"), "{frame:?}"));
    }
}

/// A module that takes another's place gives none of its names to the other's samples.
#[test]
fn replaced_module() {
    for guest in &*GUESTS {
        guest.output("unload").exited_with(0);
        let profile = guest.profile("replaced").labelled("comm", "dd");
        assert!(profile.frames().any(|it| it.is_in_kernel && it.name.is_empty()), "{profile}");
        assert!(!profile.frames().any(|frame| frame.module == "[brd]"), "{profile}");
    }
}

/// An idle CPU's softirq work is in the profile, and its idle time is not.
#[test]
fn idle_cpu() {
    for guest in &*GUESTS {
        let idle = guest.profile("machine").labelled("pid", 0);
        assert!(idle.samples.iter().any(|sample| has_frame(sample, "net_rx_action")), "{idle}");
        // The kernel cannot always walk a softirq's stack, but it can the idle loop's.
        let resting =
            idle.filter(|sample| has_frame(sample, "idle") && !has_frame(sample, "softirq"));
        assert!(resting.samples.is_empty(), "{resting}");
    }
}

/// With a CPU offline at the start the other is sampled, and so is that one once it is online.
#[test]
fn cpu_is_offline_at_start() {
    assert_named("offline", "offline-first", "spin");
    assert_named("offline", "offline-second", "spin");
}

/// A CPU that goes offline and returns is sampled again, with the capabilities that were kept.
#[test]
fn cpu_goes_offline_and_returns() {
    assert_named("returning", "returning-second", "spin");
}

/// With `kptr_restrict=2`, user stacks are named, kernel frames are not, and one warning says why.
#[test]
fn kptr_restrict() {
    assert_named("kptr", "kptr", "spin");
    for guest in &*GUESTS {
        let (profile, run) = (guest.profile("kptr"), guest.output("kptr"));
        let warnings: Vec<_> = run.stderr.lines().filter(|line| line.contains("warning")).collect();
        assert!(matches!(warnings[..], [only] if only.contains("kptr_restrict is 2")), "{run}");
        assert!(profile.counted("frames unnamed (kernel_symbols_hidden)") > 0, "{profile}");
    }
}

/// At Debian's `perf_event_paranoid=3` the sysctl is blamed; at 2, BPF and PERFMON are enough.
#[test]
fn perf_event_paranoid() {
    for guest in &*GUESTS {
        Diagnosis::read(guest.output("paranoid-doctor"))
            .assert_only_cause("perf_event_paranoid", guest.output("paranoid"));
    }
    assert_named("least", "least", "spin");
}

/// SYSLOG buys the kernel's names: without it they are missing, and a warning says so.
#[test]
fn syslog_buys_kernel_names() {
    for guest in &*GUESTS {
        let has_names = |profile: Profile| {
            profile.frames().any(|frame| frame.is_in_kernel && frame.name.contains("getrandom"))
        };
        assert!(has_names(guest.profile("as-5.10")) && !has_names(guest.profile("least")));
        guest.output("least").said("lacks CAP_SYSLOG: kernel frames get no names");
    }
}

/// A frequency above the kernel's limit is refused, and throttling by a lowered limit is counted.
#[test]
fn sample_rate_limit() {
    for guest in &*GUESTS {
        guest.output("too-fast").refused_with(2).said("250 Hz").said("perf_event_max_sample_rate");
        let profile = guest.profile("throttled");
        assert!(profile.counted("times throttled") > 0, "{profile}");
    }
}

/// `--cgroup` tells two groups apart, whether v2, v1 or both are mounted.
#[test]
fn cgroup_layouts() {
    for layout in ["v2", "v1", "hybrid"] {
        assert_named(layout, &format!("{layout}-inside"), "spin");
        for guest in &*GUESTS {
            guest.profile(layout).assert_absent(&guest.output(&format!("{layout}-outside")).burn());
        }
    }
}

/// With the fallbacks for Linux 5.10, stacks are whole in user code and in system calls.
#[test]
fn fallbacks_for_5_10() {
    // The newest is built for FRED, which moves the registers. No kernel that needs the fallback is.
    for guest in GUESTS.iter().filter(|guest| guest.kernel.release != "newest") {
        for burn in guest.output("as-5.10").burns::<2>() {
            whole_stacks(&guest.profile("as-5.10")).assert_named(workload("frameless"), &burn);
        }
    }
}

/// Where a user read could deadlock, samples in the kernel keep their time but read no user stack.
#[test]
fn guard_for_6_1_20() {
    for guest in &*GUESTS {
        let profile = guest.profile("as-6.1.20");
        let [in_user, in_kernel] = guest.output("as-6.1.20").burns();
        // The burn reads its clock by a system call, and the guard cuts those samples too.
        let unguarded = profile
            .of(&in_user)
            .filter(|sample| !sample.stack.iter().any(|frame| frame.is_in_kernel));
        profile.of(&in_user).assert_amounts_to(&in_user);
        let hot = unguarded.under(&workload("frameless").burn_frames()[2..]);
        assert_eq!(whole_stacks(&hot).time(), hot.time(), "{hot}");
        hot.assert_at_least(0.5, &in_user);
        let guarded = profile.filter(|sample| sample.stack.iter().any(|frame| frame.is_in_kernel));
        guarded.of(&in_kernel).assert_amounts_to(&in_kernel);
        assert!(whole_stacks(&guarded).samples.is_empty(), "{guarded}");
    }
}

/// Lockdown is named, both where its mode can be read and where only the verifier gives it away.
#[test]
fn lockdown() {
    for kernel in kernels() {
        let guest = Guest::boot(kernel, "lockdown", "lockdown=confidentiality", &[]);
        for mode in ["shown", "hidden"] {
            Diagnosis::read(guest.output(&format!("{mode}-doctor")))
                .assert_only_cause("lockdown", guest.output(mode));
        }
    }
}
