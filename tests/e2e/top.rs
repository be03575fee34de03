//! `nsprof top`, in tmux and without a terminal.

use nsprof_tests::{Cmd, Container, Program, Scene, Spin, Terminal};

use crate::jit::contained;
use crate::report::row;

fn top(flags: &str) -> Cmd {
    Cmd::nsprof("top -F 499").words(flags)
}

fn first_row(screen: &str) -> &str {
    screen.lines().nth(3).unwrap_or("")
}

/// From a process to its hottest function, and on to that function's callers and callees.
#[test]
fn from_a_process_to_its_calls() {
    let scene = Scene::new();
    let _busy =
        ["west", "east"].map(|name| scene.start(Spin::named(name).build().steps("burn 60000")));
    let terminal = Terminal::start(&scene, top(""));
    terminal
        .await_screen("both functions", |it| it.contains("west_hot") && it.contains("east_hot"));
    terminal.press("2 / east Enter");
    terminal
        .await_screen("one process", |it| first_row(it).ends_with("east") && !it.contains("west"));
    terminal.press("Enter");
    terminal.await_screen("its functions", |it| {
        first_row(it).ends_with("east_hot") && !it.contains("west")
    });
    terminal.press("/ MIDDLE Enter Enter");
    let screen = terminal.await_text("callees of east_middle");
    let calls = screen.lines().skip_while(|line| !line.contains("callers of east_middle")).nth(1);
    let names: Vec<_> =
        calls.unwrap().split_whitespace().filter(|word| !word.ends_with('%')).collect();
    assert_eq!(names, ["east_outer", "east_hot"], "{screen}");

    for (step, gone) in ["callers of", "/MIDDLE", "east_hot"].into_iter().enumerate() {
        terminal.press("Escape");
        terminal.await_screen(&format!("step {step} back"), |screen| !screen.contains(gone));
    }
    terminal.await_text(" west");
    terminal.tmux(Cmd::new("resize-window").words("-x 5 -y 2"));
    terminal.tmux(Cmd::new("resize-window").words("-x 80 -y 24"));
    terminal.await_text("q quit");
    terminal.press("q");
    assert!(!terminal.await_text("exited with 0").contains("q quit"));
}

/// A paused view takes in no new process, and has it once it goes on.
#[test]
fn pause() {
    let scene = Scene::new();
    let _first = scene.start(Spin::named("first").build().steps("burn 60000"));
    let terminal = Terminal::start(&scene, top(""));
    terminal.await_text("first_hot");
    terminal.press("p");
    let paused = terminal.await_text("PAUSED");
    scene.run(Spin::named("second").build().steps("burn 2000")).burn();
    assert_eq!(first_row(&terminal.screen()), first_row(&paused));
    terminal.press("p");
    terminal.await_text("second_hot");
    terminal.press("C-c");
    terminal.await_text("exited with 0");
}

/// Samples that were shown without a name move to it when it comes, though no more are taken.
#[test]
fn earlier_samples_move_to_a_late_name() {
    let scene = Scene::new();
    let runtime = Program::from_c("jit", &["jit.c", "burn.c"], "-fomit-frame-pointer");
    let terminal = Terminal::start(&scene, top("-d 2m --where comm=jit"));
    terminal.await_text("q quit");
    let mut running = scene
        .start_paused(contained("", runtime.steps("emit leaf burn 1500 pause line late pause")));
    let share = |screen: &str| first_row(screen).split('%').next()?.trim().parse::<f64>().ok();
    terminal
        .await_screen("unnamed code", |screen| first_row(screen).ends_with("[unknown] in [anon]"));
    running.resume();
    terminal.await_screen("all of it named", |screen| {
        first_row(screen).ends_with(" late")
            && share(screen) > Some(90.0)
            && !screen.contains("[anon]")
    });
}

/// A container is a row, and a name full of terminal codes is only text.
#[test]
fn containers_and_hostile_names() {
    let (scene, spin) = (Scene::new(), Spin::named("spin").flags("-static").build());
    let id = "c0ffee".repeat(11)[..64].to_owned();
    let mut container = Container::new(&scene).with_file(&spin.path, "/spin");
    container.config["linux"]["cgroupsPath"] = format!("docker-{id}.scope").into();
    let terminal = Terminal::start(&scene, top("-d 2m"));
    terminal.await_text("q quit");
    scene
        .run(container.running(Cmd::new("/spin").words("name \x1b[2J\x1b[Hx burn 700")))
        .exited_with(0);
    terminal.press("3 / c0ffee Enter");
    terminal.await_screen("the container", |screen| first_row(screen).ends_with(&id[..12]));
    terminal.press("Enter 2");
    terminal.await_screen("its process", |screen| {
        first_row(screen).contains(r"\u{1b}[2J\u{1b}[Hx")
            && first_row(screen).contains("PID 1 inside")
    });
}

/// The view stays when its command has ended, and the command's output does not spoil it.
#[test]
fn a_command_that_ends() {
    let scene = Scene::new();
    let terminal =
        Terminal::start(&scene, top("").on(Spin::named("spin").build().steps("burn 300")));
    let screen =
        terminal.await_screen("the end", |it| it.contains("ENDED") && it.contains("spin_hot"));
    assert!(!screen.contains("burned"), "{screen}");
    terminal.press("q");
    terminal.await_text("exited with 0");
}

/// Without a terminal there is one table, on stdout, with no terminal codes.
#[test]
fn without_a_terminal() {
    let scene = Scene::new();
    let busy = scene.start(Spin::named("spin").build().steps("burn 60000"));
    let table = scene.run(top(&format!("-d 0.5 -p {}", busy.pid()))).exited_with(0).stdout();
    assert!(first_row(&table).ends_with("spin_hot") && !table.contains('\x1b'), "{table}");
    assert!(row(&table, "main").starts_with("0.00s 0.0% 0."), "{table}");
    scene.run(top("-d 1h")).refused_with(2).said("at most 5m");
}
