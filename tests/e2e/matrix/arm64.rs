//! Stacks on arm64, where a guest acts out `guest/arm64.sh`. Emulation takes a sample only where a
//! run of instructions begins, so the middles of prologues are left to the unit tests.

use std::sync::LazyLock;
use std::time::Duration;

use nsprof_tests::guest::{Guest, arm64_kernels};
use nsprof_tests::{
    C_FLAGS, Cmd, Diagnosis, Machine, Profile, Program, Sample, Scene, Spin, paths,
};

use crate::python::python_frames;
use crate::stacks::{assert_99_percent_whole, is_whole, passes_through};

const NO_FRAME_POINTERS: &str = "-fomit-frame-pointer";
const SIGNED: &str = "-mbranch-protection=standard";

fn stacks(name: &str, flags: &str) -> Program {
    Program::from_c(name, &["stacks.c", "burn.c"], &format!("-pthread {flags}"))
}

fn with_musl() -> Program {
    let root = Machine::Arm64.root().display().to_string();
    let (headers, libraries) =
        (format!("{root}/usr/include"), format!("{root}/usr/lib/aarch64-linux-musl"));
    let sources = ["stacks.c", "burn.c"].map(|file| paths::workload_sources().join(file));
    let compiler = Cmd::new(Machine::tool("gcc")).words(C_FLAGS).words(NO_FRAME_POINTERS);
    let compiler = compiler.words(&format!(
        "-Wl,--build-id -static -nostdinc -isystem {headers}/aarch64-linux-musl -nostdlib \
         {libraries}/crt1.o {libraries}/crti.o"
    ));
    let compiler = sources.into_iter().fold(compiler, Cmd::arg);
    Program::built_by(
        "musl",
        compiler.words(&format!("{libraries}/libc.a -lgcc {libraries}/crtn.o")),
    )
}

fn go(name: &str) -> Program {
    let script = r#"cd "$0" && exec go build -buildvcs=false -ldflags='-s -w' "$@""#;
    let build = Cmd::shell(script).arg(paths::workload_sources().join(name));
    Program::built_by(
        name,
        build.env(&format!("GOARCH=arm64 CGO_ENABLED=1 CC={}", Machine::tool("gcc"))),
    )
}

/// The program without its symbols, and its debug file.
fn split(name: &str) -> [Program; 2] {
    let (whole, objcopy) = (Spin::named(name).build(), Machine::tool("objcopy"));
    // `built_by` adds `-o PATH`.
    let copy = |flags| Cmd::shell(&format!(r#"{objcopy} {flags} "$0" "$2""#)).arg(&whole);
    [
        Program::built_by(name, copy("--strip-all")),
        Program::built_by(&format!("{name}.debug"), copy("--only-keep-debug")),
    ]
}

static GUESTS: LazyLock<Vec<Guest>> = LazyLock::new(|| {
    let (scene, [foreign, foreign_debug]) = (Scene::new(), split("foreign"));
    scene.record("-o foreign.pb.gz", foreign.steps("burn 300"));
    let at = |path: std::path::PathBuf| Program { name: String::new(), path };
    let mut programs = vec![at(scene.path("foreign.pb.gz")), foreign_debug];
    programs.extend(["openssl", "perl", "sqlite3", "xz"].map(|name| at(name.into())));
    programs.extend(Machine::Arm64.building(|| {
        let no_tables = "-g0 -fno-asynchronous-unwind-tables -fno-unwind-tables";
        let [stripped, _] = split("stripped");
        [
            stacks("frameless", NO_FRAME_POINTERS),
            stacks("signed", SIGNED),
            stacks("undescribed", &format!("{NO_FRAME_POINTERS} {SIGNED} {no_tables}")),
            with_musl(),
            Program::from_c("jit", &["jit.c", "burn.c"], NO_FRAME_POINTERS),
            go("go_stacks"),
            go("go_switches"),
            stripped,
        ]
    }));
    arm64_kernels().into_iter().map(|kernel| Guest::boot(kernel, "arm64", "", &programs)).collect()
});

/// Of the samples that `run` took while it burned, 99% are whole and pass through these calls.
#[track_caller]
fn assert_leads_to(run: &str, calls: &[&str]) -> Vec<Profile> {
    let judge = |guest: &Guest| {
        eprintln!("judging {run} on {}", guest.kernel);
        let burn = guest.output(run).exited_with(0).burn();
        let all = guest.profile("stacks").of(&burn);
        let burning = all.under(&["spin_hot"]);
        burning.assert_at_least(0.7, &burn);
        let astray = burning.filter(|sample| !is_whole(sample) || !passes_through(sample, calls));
        assert!(astray.time() <= burning.time() / 100, "not under {calls:?}:\n{astray}");
        burning
    };
    GUESTS.iter().map(judge).collect()
}

/// The guests are what the other tests take them for, and the doctor has no complaint there.
#[test]
fn doctor_is_content() {
    for guest in &*GUESTS {
        let page = if guest.kernel.flavour.ends_with("16k") { " 16 kB" } else { " 4 kB" };
        assert!(guest.output("page-size").stdout().contains(page));
        assert!(guest.output("features").stdout().contains("paca"), "no pointer authentication");
        let diagnosis = Diagnosis::read(guest.output("doctor"));
        diagnosis.assert_works();
        assert!(diagnosis.with_status("warn").is_empty(), "{:#}", diagnosis.json);
    }
}

/// Without frame pointers, with signed return addresses, with no tables, and on musl.
#[test]
fn every_way_is_whole() {
    let mut calling = Vec::new();
    for build in ["frameless", "signed", "undescribed", "musl"] {
        let way = |way: &str, calls: &[&str]| assert_leads_to(&format!("{build}-{way}"), calls);
        way("callback", &["main", "callback", "compare", "spin_outer", "spin_middle"]);
        way("signal_handler", &["main", "signal_handler", "raise", "handler"]);
        way("signal_stack", &["main", "signal_stack", "raise", "handler"]);
        way("thread", &["thread_main"]);
        for profile in way("vdso", &["main", "vdso"]) {
            assert!(profile.frames().any(|frame| frame.module == "[vdso]"), "{profile}");
        }
        calling.push(way("system_calls", &["main", "system_calls"]));
    }
    // A fifth of these samples are in the kernel, and one build has about twenty.
    for guest in 0..GUESTS.len() {
        let mut frames = calling.iter().flat_map(|build| build[guest].frames());
        assert!(frames.any(|it| it.is_in_kernel && it.name.contains("el0")));
    }
}

/// A stack with holes, a deep one, a PLT, and a frame that only frame pointers lead out of.
#[test]
fn awkward_stacks() {
    assert_leads_to("frameless-holes", &["main", "holes"]);
    assert_leads_to("frameless-deep", &[&["main"][..], &["descend"; 1100]].concat());
    assert_leads_to("signed-huge_frame", &["main", "huge_frame", "spin_outer"]);
    for profile in assert_leads_to("frameless-stubs", &["main", "stubs"]) {
        let mut stubs = profile.frames().filter(|frame| frame.name.contains("plt"));
        assert!(stubs.all(|frame| frame.name.ends_with("@plt")), "{profile}");
    }
}

/// Python's thread is found, although `pthread_self()` is not the thread pointer here.
#[test]
fn python() {
    let calls = [&["<module>"][..], &["descend"; 41], &["hot"]].concat();
    for guest in &*GUESTS {
        let burn = guest.output("python").burn();
        let profile = guest.profile("stacks").of(&burn);
        assert_99_percent_whole(&profile);
        let hot = profile.filter(|it| python_frames(it).map(|frame| &frame.name).eq(&calls));
        hot.assert_at_least(0.9, &burn);
    }
}

/// Generated code keeps its caller, with a frame or without, and a jitdump may count cycles.
#[test]
fn generated_code() {
    for run in ["map-leaf", "map-framed", "map-bare", "dump-monotonic", "dump-tsc"] {
        let name = if run.starts_with("map") { "from_map" } else { "from_dump" };
        for (profile, guest) in assert_leads_to(run, &["main"]).iter().zip(&*GUESTS) {
            profile.under(&["run_code", name]).assert_at_least(0.6, &guest.output(run).burn());
        }
    }
}

/// Stripped Go has its names, and whole stacks through C, callbacks, the vDSO and a growing stack.
#[test]
fn go_programs() {
    for guest in &*GUESTS {
        let profile = guest.profile("go").filter(|sample| sample.label("exe").contains("go_"));
        // These stacks are cut, and emulation makes the starting of threads a large part of a run.
        let starts_a_thread = |sample: &Sample| passes_through(sample, &["pthread_create"]);
        assert_99_percent_whole(&profile.filter(|sample| !starts_a_thread(sample)));
        let lowered = ["main.main", "stacks/lowered.Call", "stacks/lowered.spin"];
        let spinning = profile.under(&lowered[2..]);
        let led_to = spinning.filter(|sample| passes_through(sample, &lowered));
        assert!(led_to.time() > spinning.time().mul_f64(0.9), "{spinning}");
        for calls in [
            "main.main main.descend main.descend main.leaf",
            "main.main main.callC runtime.asmcgocall",
            "main.main main.readClock",
            "main.callBack runtime.asmcgocall runtime.cgocallback main.exported main.spin",
            "main.growStack runtime.morestack runtime.newstack",
        ] {
            let calls: Vec<_> = calls.split(' ').collect();
            let found = profile.filter(|sample| passes_through(sample, &calls));
            assert!(found.time() > Duration::ZERO, "no {calls:?} in\n{profile}");
        }
    }
}

/// Debian's own programs, OpenSSL's hand-written assembly among them.
#[test]
fn real_programs() {
    for guest in &*GUESTS {
        for name in ["xz", "perl", "sqlite", "aes-128-gcm", "chacha20-poly1305", "sha512", "rsa"] {
            // The guest's shell has no unwind tables.
            let is_debians = |sample: &Sample| !sample.label("exe").ends_with("busybox");
            assert_99_percent_whole(&guest.profile(name).filter(is_debians));
        }
    }
}

/// Until its first instruction a thread has its parent's registers, but none of its callers.
#[test]
fn a_new_thread_begins_in_clone() {
    for guest in &*GUESTS {
        let profile = guest.profile("threads");
        let new = profile.filter(|sample| passes_through(sample, &["clone", "ret_from_fork"]));
        assert!(!new.samples.is_empty(), "{profile}");
        assert!(new.samples.iter().all(|sample| sample.stack[0].name == "clone"), "{new}");
    }
}

/// Each architecture's `report` names the other's profile from a debug file.
#[test]
fn named_late_on_the_other_architecture() {
    let is_named = |profile: Profile, name: &str| {
        let hot = profile.under(&["outer", "middle", "hot"].map(|it| format!("{name}_{it}")));
        assert!(hot.time() > profile.time() / 2, "{profile}");
    };
    for guest in &*GUESTS {
        is_named(guest.profile("foreign"), "foreign");
        let (scene, [_, debug]) = (Scene::new(), Machine::Arm64.building(|| split("stripped")));
        let report =
            Cmd::nsprof("report -o named.pb.gz --symbols").arg(debug.path.with_file_name(""));
        scene.run(report.arg(guest.path("stripped.pb.gz"))).exited_with(0);
        is_named(Profile::read(&scene.path("named.pb.gz")), "stripped");
    }
}
