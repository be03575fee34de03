//! Who calls it, which line, and whose: `report`'s questions.

use std::fs;

use nsprof_tests::{Cmd, Program, Scene, Written, line_of, paths};

use crate::comparisons::job;
use crate::report::{TWO_O_CLOCK, WINDOW, incident, report, row};

fn pprof(scene: &Scene, flags: &str) -> String {
    let flags = format!("tool pprof -symbolize=none -unit=ms -nodefraction=0 {flags}");
    Cmd::new("go").words(&flags).arg(scene.path("profile.pb.gz")).run_tool()
}

/// Stacks are kept and dropped, and calls counted once for a sample, as pprof does.
#[test]
fn figures_are_pprofs() {
    let scene = Scene::without_namespaces();
    let mut profile = Written::new(TWO_O_CLOCK, WINDOW);
    profile.add(&["main", "load", "parse", "lex", "parse", "lex"], &[], 300);
    profile.add(&["main", "serve", "parse", "parse"], &[], 200).add(
        &["main", "serve", "send"],
        &[],
        150,
    );
    profile.save(&scene.path("profile.pb.gz"));
    let ours = |flags| report(&scene, &format!("profile.pb.gz {flags}")).exited_with(0).stdout();
    for (flags, theirs, total) in [
        ("--focus pars", "-focus=pars", 5),
        ("--focus serve --ignore ^send$", "-focus=serve -ignore=^send$", 2),
    ] {
        assert_eq!(row(&ours(flags), "main"), format!("0.00s 0.0% {total}.00s 100.0%"));
        assert!(
            row(&pprof(&scene, &format!("-top {theirs}")), "main")
                .contains(&format!(" {total}000ms"))
        );
    }
    let (calls, peek) = (ours("--callers ^parse$"), pprof(&scene, "-peek=^parse$"));
    let (callers, callees) = calls.split_once("callees").expect("both lists");
    for (list, name, seconds) in
        [(callers, "load", 3), (callers, "lex", 3), (callers, "serve", 2), (callees, "lex", 3)]
    {
        assert!(row(list, name).starts_with(&format!("{seconds}.00s")), "{calls}");
        assert!(row(&peek, name).starts_with(&format!("{seconds}000ms")), "{peek}");
    }
    assert_eq!([row(callers, "total"), row(callers, "self")], ["5.00s 76.9%", "2.00s 30.8%"]);
    assert!(ours("--sort total").lines().nth(3).is_some_and(|row| row.ends_with("  main")));
    report(&scene, "profile.pb.gz --focus operator<<(").refused_with(2).said("regular expression");
    assert!(ours("--callers nothing").contains("No function matches"));
}

/// The hot line has the time and its text, also when the source has moved.
#[test]
fn time_by_source_line() {
    let scene = Scene::new();
    let flags = format!("-fdebug-prefix-map={}=/build/src", paths::workload_sources().display());
    scene.record("", Program::from_c("job", &["job.c"], &flags).steps("500 100"));
    let line = format!(" {}", line_of("job.c", "parse's loop"));
    let bare = report(&scene, "profile.pb.gz --list ^parse$").exited_with(0).stdout();
    assert!(
        bare.contains("/build/src/job.c (not found") && bare.contains(&format!("{line}\n")),
        "{bare}"
    );
    let list =
        Cmd::nsprof("report profile.pb.gz --list ^parse$ --source").arg(paths::workload_sources());
    let listing = scene.run(list).exited_with(0).stdout();
    let hot = listing.lines().find(|row| row.ends_with("parse's loop")).expect(&listing);
    let share: f64 = hot.split_whitespace().nth(1).unwrap().trim_end_matches('%').parse().unwrap();
    assert!(hot.contains(&line) && share > 60.0, "{listing}");
}

/// Labels can be listed, and grouped by together. A key that no sample has gets a warning.
#[test]
fn labels_and_groups() {
    let scene = incident();
    let labels = report(&scene, "store --labels").exited_with(0).stdout();
    assert!(
        labels.contains("\nservice_name\n") && row(&labels, "db") == "138.00s 28.4%",
        "{labels}"
    );
    let totals = report(&scene, "store --by node,service_name -n 0").exited_with(0).stdout();
    assert!(row(&totals, "one, db") == "138.00s 28.4%" && !totals.contains("main"), "{totals}");
    report(&scene, "store --by node --by service_name -o by.folded").exited_with(0);
    let folded = fs::read_to_string(scene.path("by.folded")).unwrap();
    assert!(folded.starts_with("node=one;service_name=db;main;"), "{folded}");
    for flags in ["--where service=db", "--by service"] {
        report(&scene, &format!("store {flags}"))
            .exited_with(0)
            .said("the nearest is `service_name`");
    }
    for condition in ["service_name==db", "service_name=\"db\"", "service_name!= shop"] {
        let table = scene.run(Cmd::nsprof("report store --where").arg(condition)).stdout();
        assert!(table.starts_with("138.00s"), "{condition}: {table}");
    }
}

/// Each function of a stripped program has a row, at the address that its symbol would have.
#[test]
fn a_stripped_programs_functions_are_told_apart() {
    let (scene, job) = (Scene::new(), job());
    Cmd::new("strip").arg("-o").arg(scene.path("bare")).arg(&job.path).run_tool();
    scene.record("", Cmd::new("./bare").words("600 200")).said("--symbols https://debuginfod.");
    let symbols = Cmd::new("nm").arg(&job.path).run_tool();
    let name = |function| {
        let address = symbols.lines().find_map(|line| line.strip_suffix(&format!(" t {function}")));
        format!("bare+0x{}", address.unwrap().trim_start_matches('0'))
    };
    report(&scene, "profile.pb.gz -o merged.pb.gz -o all.folded").exited_with(0);
    let run = report(&scene, "merged.pb.gz").exited_with(0).said("is unnamed in bare (stripped)");
    let table = run.said("--symbols https://debuginfod.").stdout();
    let first: Vec<_> =
        table.lines().skip(3).take(2).filter_map(|row| row.rsplit(' ').next()).collect();
    assert_eq!(first, [name("parse"), name("encode")], "{table}");
    assert!(scene.profile().frames().all(|it| !it.module.ends_with("/bare") || it.name.is_empty()));
    assert!(fs::read_to_string(scene.path("all.folded")).unwrap().contains(";[unknown] in bare "));
}

/// The first mapping is the program's though the kernel is its leaf, and a bare `report` finds the file.
#[test]
fn a_fresh_profile_opens_without_more_words() {
    let scene = Scene::new();
    scene.record("", Cmd::shell("/usr/bin/dd if=/dev/urandom of=/dev/null bs=1M count=100; true"));
    let no_store = r#"mount -t tmpfs none /var/lib && exec "$@""#;
    let bare = Cmd::shell(no_store).arg("sh").then(Cmd::nsprof("report -o merged.pb.gz"));
    scene.run(bare).exited_with(0).said("reading profile.pb.gz");
    for _ in ["recorded", "merged"] {
        assert!(pprof(&scene, "-top").starts_with("File: dd\n"));
        fs::copy(scene.path("merged.pb.gz"), scene.path("profile.pb.gz")).unwrap();
    }
}

/// On a terminal, two methods of one long template each show their own name.
#[test]
fn long_names_fold_their_arguments() {
    let scene = Scene::without_namespaces();
    let table = format!("std::_Hashtable<{}int>", "std::pair<std::string const, long>, ".repeat(9));
    let mut profile = Written::new(TWO_O_CLOCK, WINDOW);
    profile.add(&[format!("{table}::find(int)")], &[], 2).add(
        &[format!("{table}::erase(int)")],
        &[],
        1,
    );
    profile.save(&scene.path("long.pb.gz"));
    let screen = scene.run(Cmd::nsprof("report long.pb.gz").on_terminal()).exited_with(0).stdout();
    assert!(
        screen.contains("_Hashtable<…>::find(int)") && screen.contains("<…>::erase(int)"),
        "{screen}"
    );
}
