//! What `nsprof report` reads: other tools' files, bad files, and files that lack names.

use std::collections::BTreeMap;
use std::fs;

use nsprof_tests::{Cmd, Profile, Program, Scene, Split, paths};

use crate::report::{TWO_O_CLOCK, report, row, store_incident};

fn go_profiles() -> Scene {
    let build = Cmd::shell(r#"cd "$0" && exec go build -buildvcs=false "$@""#);
    let source = paths::workload_sources().join("goprofiled");
    let scene = Scene::without_namespaces();
    scene.run(Program::built_by("goprofiled", build.arg(source)).steps("")).exited_with(0);
    scene
}

fn pprof_top(scene: &Scene, flags: &str, files: &[&str]) -> String {
    let pprof =
        Cmd::new("go").words("tool pprof -top -symbolize=none -nodefraction=0").words(flags);
    files.iter().fold(pprof, |pprof, file| pprof.arg(scene.path(file))).run_tool()
}

/// Self and total by function, from the columns at these places. The name follows the last.
fn figures(table: &str, [own, total, last]: [usize; 3]) -> BTreeMap<String, [String; 2]> {
    let rows =
        table.lines().skip_while(|line| !line.contains("flat%") && !line.ends_with("function"));
    let figure =
        |word: &str| format!("{:.2}", word.trim_end_matches(['s', 'B']).parse::<f64>().unwrap());
    let entry = |line: &str| {
        let words: Vec<_> =
            line.split_whitespace().filter(|word| !word.ends_with("inline)")).collect();
        (words[last + 1..].join(" "), [figure(words[own]), figure(words[total])])
    };
    rows.skip(1).map(entry).collect()
}

/// On a CPU profile of Go's runtime, gzipped or not, each function's figures are `go tool pprof`'s.
#[test]
fn agrees_with_go_tool_pprof() {
    let scene = go_profiles();
    scene.run(Cmd::shell("zcat <cpu.pprof >plain")).exited_with(0);
    for (ours, theirs, files) in [
        ("cpu.pprof", "", &["cpu.pprof"][..]),
        ("plain cpu.pprof", "", &["plain", "cpu.pprof"]),
        ("cpu.pprof --where tenant=south", "-tagfocus=tenant=south", &["cpu.pprof"]),
    ] {
        let ours = figures(&report(&scene, ours).exited_with(0).stdout(), [0, 2, 3]);
        let theirs = figures(&pprof_top(&scene, &format!("-unit=s {theirs}"), files), [0, 3, 4]);
        assert!(ours.contains_key("main.descend"), "{ours:?}");
        assert_eq!(ours, theirs);
    }
    let piped = Cmd::shell(r#"cat plain | "$0" "$@""#).then(Cmd::nsprof("report -"));
    assert_eq!(scene.run(piped).stdout(), report(&scene, "cpu.pprof").stdout());
}

/// A merged heap profile has all four of its columns, and is never added to a CPU profile.
#[test]
fn other_kinds_of_profile() {
    let scene = go_profiles();
    report(&scene, "heap.pprof heap.pprof -o merged.pb.gz").exited_with(0).said("of alloc_space");
    for column in ["", "-sample_index=alloc_objects", "-sample_index=inuse_space"] {
        let top =
            |files| figures(&pprof_top(&scene, &format!("-unit=B {column}"), files), [0, 3, 4]);
        assert_eq!(top(&["merged.pb.gz"]), top(&["heap.pprof", "heap.pprof"]), "{column}");
    }
    report(&scene, "heap.pprof -o default.pgo").refused_with(1).said("needs CPU profiles");
    let mixed = report(&scene, "cpu.pprof heap.pprof").refused_with(1);
    mixed.said("heap.pprof: it measures alloc_space/bytes, and the others cpu/nanoseconds");
}

/// A bad file that is named is an error. In a store it is a warning, and the rest are read.
#[test]
fn bad_files_are_named() {
    let scene = Scene::without_namespaces();
    store_incident(&scene.path("store"), "one", TWO_O_CLOCK);
    let script = r#"set -- store/*; head -c 100 "$1" >cut.pb.gz; cp cut.pb.gz "$1"; echo "$1"
        echo 'some notes' >text.pb.gz; : >empty.pb.gz; truncate -s 1T sparse.pb.gz
        head -c 64M /dev/zero | gzip -1 >part; for _ in $(seq 1000); do cat part; done >bomb.pb.gz
        mkfifo store/pipe.pb.gz; echo notes >store/README; mkdir nothing newer; echo 3 >newer/nsprof-format"#;
    let spoilt = scene.run(Cmd::shell(script)).exited_with(0).stdout();
    for (name, cause) in [
        ("cut.pb.gz", "cut short"),
        ("text.pb.gz", "neither a pprof profile nor folded stacks: line 1"),
        ("empty.pb.gz", "empty"),
        ("sparse.pb.gz", "more than"),
        ("bomb.pb.gz", "more than"),
        ("absent.pb.gz", "no such file"),
        ("nothing", "no profiles"),
        ("newer", "format 3"),
    ] {
        report(&scene, &format!("{name} -o out.folded")).refused_with(1).said(name).said(cause);
    }
    assert!(!scene.path("out.folded").exists());
    let table = report(&scene, "store").exited_with(0).said(spoilt.trim()).said("cut short");
    assert_eq!(row(&table.stdout(), "parse").split(' ').next(), Some("177.00s"));
    assert_eq!(table.stderr.matches("warning").count(), 1, "{table}");
}

/// A few KiB can unpack to tens of millions of entries, of any kind. Under a limit of 1 GiB each
/// such file is refused with its cause, and aborts nothing.
#[test]
fn a_file_may_cost_only_so_much_memory() {
    let scene = Scene::without_namespaces();
    // An empty sample type, sample, mapping, location, function and string.
    for tag in [0x0a, 0x12, 0x1a, 0x22, 0x2a, 0x32] {
        fs::write(scene.path("part"), [tag, 0].repeat(1 << 20)).unwrap();
        let pack = "gzip -f part && for _ in $(seq 31); do cat part.gz; done >many.pb.gz";
        scene.run(Cmd::shell(pack)).exited_with(0);
        let limited = Cmd::new("prlimit").arg("--as=1073741824");
        let run = scene.run(limited.then(Cmd::nsprof("report many.pb.gz")));
        run.refused_with(1).said("many.pb.gz").said("MiB of memory");
    }
}

/// Frames of a stripped program get names, lines and inlined calls from a debug file that comes
/// later, however the program was linked, and never from another program's.
#[test]
fn names_from_later_debug_files() {
    for flags in ["", "-no-pie -Wl,-z,noseparate-code", "-fuse-ld=lld", "-static"] {
        let (scene, app) = (Scene::new(), Program::inlined("app", flags));
        let split = Split::of(&scene, &app);
        let burn = scene.record("", Cmd::new(&split.stripped)).burn();
        let named_with = |folder: &str| {
            report(&scene, &format!("profile.pb.gz -o named.pb.gz --symbols {folder}"))
                .exited_with(0);
            Profile::read(&scene.path("named.pb.gz"))
        };
        named_with("aside").assert_described(&app, &burn);

        let foe = Split::of(&scene, &Program::inlined("foe", flags));
        foe.install_debug_file(&scene.path("planted").join(app.build_id_path()));
        named_with("planted").assert_unnamed(&split.stripped, "stripped", &burn);

        fs::create_dir(scene.path("whole")).unwrap();
        fs::copy(&app.path, scene.path("whole/anything")).unwrap();
        named_with("whole").assert_described(&app, &burn);
    }
}
