//! One address, different code at different times.

use nsprof_tests::{Program, Scene, Spin};

/// Two programs that one process runs in turn, at one address, each get their own names and labels.
#[test]
fn each_program_gets_its_own_names() {
    let scene = Scene::new();
    let programs @ [early, later] = &linked_at_the_same_address();
    let run = scene.record("", early.steps("burn 300 exec").arg(later).words("burn 400"));
    for (program, burn) in programs.iter().zip(run.burns::<2>()) {
        let profile = scene.profile().labelled("comm", &program.name);
        let profile = profile.labelled("exe", program.path.display());
        profile.labelled("build_id", program.build_id()).assert_named(program, &burn);
        scene.profile().assert_named(program, &burn);
    }
}

/// The same holds when the first program is older than the profiler.
#[test]
fn first_program_is_older_than_the_profiler() {
    let scene = Scene::new();
    let programs @ [early, later] = &linked_at_the_same_address();
    let running =
        scene.start_paused(early.steps("pause burn 300 exec").arg(later).words("burn 400"));
    let profiler = scene.start_recording("");
    let burns = running.finish().burns::<2>();
    profiler.interrupt();
    for (program, burn) in programs.iter().zip(burns) {
        scene.profile().assert_named(program, &burn);
    }
}

/// A stripped program neither borrows its successor's names nor leaves their addresses unknown.
#[test]
fn stripped_program_execs_one_with_symbols() {
    let scene = Scene::new();
    let stripped = Spin::named("early").flags("-no-pie -s").build();
    let later = Spin::named("later").flags("-no-pie").build();
    let run = scene.record("", stripped.steps("burn 300 exec").arg(&later).words("burn 400"));
    let ([unnamed, named], profile) = (run.burns(), scene.profile());
    profile.assert_named(&later, &named);
    profile.of(&unnamed).assert_amounts_to(&unnamed);
    profile.of(&unnamed).assert_no_wrong_name(&stripped);
    assert!(profile.counted("frames unnamed") > 0, "{profile}");
}

/// Code that was first sampled in anonymous memory is named once a file is mapped there.
#[test]
fn unresolved_address_is_named_once_it_can_be() {
    let scene = Scene::new();
    let spin = Spin::named("spin").build();
    let steps = "anonymous-text pause burn 300 file-text name mapped burn 400";
    let running = scene.start_paused(spin.steps(steps));
    let profiler = scene.start_recording("");
    let [anonymous, mapped] = running.finish().burns();
    profiler.interrupt();
    scene.profile().of(&anonymous).assert_amounts_to(&anonymous);
    scene.profile().assert_named(&spin, &mapped);
}

fn linked_at_the_same_address() -> [Program; 2] {
    let programs = ["early", "later"].map(|name| Spin::named(name).flags("-no-pie").build());
    assert_eq!(programs[0].hot_address(), programs[1].hot_address());
    programs
}
