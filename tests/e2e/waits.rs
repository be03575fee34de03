//! Time off the CPU adds up, whatever the waits' lengths, and whether or not they end.

use std::time::Duration;

use nsprof_tests::{Cmd, Output, Profile, Program, Scene, Share, Signal};

use crate::stacks::is_whole;

const SECOND: Duration = Duration::from_secs(1);

pub fn waits() -> Program {
    Program::from_c("waits", &["waits.c"], "-pthread -fomit-frame-pointer")
}

/// Each thread's name, how long it lived, and its CPU time.
pub fn lives(run: &Output) -> Vec<(String, Duration, Duration)> {
    let time = |text: &str| Duration::from_nanos(text.parse().unwrap());
    let life = |line: &str| match line.split(' ').collect::<Vec<_>>()[..] {
        ["lived", name, life, cpu] => Some((name.to_owned(), time(life), time(cpu))),
        _ => None,
    };
    let lives: Vec<_> = run.stdout().lines().filter_map(life).collect();
    assert!(!lives.is_empty(), "{run}");
    lives
}

/// The whole of this profile waited for that long, within 10%.
#[track_caller]
pub fn assert_waited(profile: &Profile, truth: Duration) {
    let share = profile.wait().div_duration_f64(truth);
    assert!((0.9..=1.1).contains(&share), "{share:.3} of {truth:?} in\n{}", profile.or_original());
}

/// For each thread, CPU plus wait is its life within 5%.
#[track_caller]
pub fn assert_lives_add_up(profile: &Profile, run: &Output) {
    for (name, life, _) in lives(run) {
        let own = profile.labelled("thread", &name);
        let found = own.time() + own.wait();
        Share { found, sampled: found, burned: life }.assert_within(0.95..=1.05, &name, &own);
    }
}

/// Rare long waits, many tiny ones and work between them all add up, under their own stacks and states.
#[test]
fn cpu_plus_wait_is_the_life() {
    let scene = Scene::new();
    let run = scene.record("-e cpu,wait", waits().steps("once often two both disk"));
    let profile = scene.profile();
    assert_lives_add_up(&profile, &run);
    let whole = profile.filter(is_whole);
    assert_waited(&whole.under(&["wait_once"]).labelled("state", "sleeping"), SECOND);
    assert_waited(
        &whole.under(&["wait_uninterruptibly"]).labelled("state", "uninterruptible"),
        SECOND,
    );
    let (_, life, cpu) = lives(&run).into_iter().find(|it| it.0 == "often0").unwrap();
    // A thread's CPU clock starts when an idle CPU is told to run it, so the truth is between these two.
    let often = whole.under(&["wait_often"]);
    assert_waited(&often, often.wait().clamp(life - cpu, life));
    for sample in whole.labelled("state", "sleeping").under(&["wait_once"]).samples {
        assert_eq!(
            sample.stack.last().unwrap().name,
            "do_nanosleep",
            "the hook's frames are left out"
        );
    }
}

/// With far more waits than stacks, each thread's total still holds, and so do the stacks' shares.
#[test]
fn budget_holds_without_bias() {
    let scene = Scene::new();
    let run =
        scene.run(Cmd::nsprof("record -e wait,cpu").on(waits().steps("two:100"))).exited_with(0);
    let profile = scene.profile();
    assert_lives_add_up(&profile, &run);
    let [brief, longer] = ["wait_briefly", "wait_longer"]
        .map(|it| profile.under(&[it]).labelled("state", "sleeping").wait().as_secs_f64());
    // Half of the waits are brief, and a tenth of their time.
    assert!((0.07..0.18).contains(&(brief / (brief + longer))), "{brief} and {longer}");
    // A wait has up to two samples, one for each state. Each CPU also has some to find its threshold with.
    let cpus = std::thread::available_parallelism().unwrap().get() as f64;
    let budget = cpus * (4.0 * 99.0 * profile.duration.as_secs_f64() + 500.0);
    assert!((profile.counted("samples taken") as f64) < 2.0 * budget, "{profile}");
}

/// Within the budget every wait is kept, whichever task its thread takes a CPU from.
#[test]
fn no_wait_goes_missing() {
    let (scene, script) = (Scene::new(), "import time\nfor _ in range(800): time.sleep(0.008)");
    scene.record("-e wait", Cmd::new("/usr/bin/python3").arg("-c").arg(script));
    let table = crate::report::report(&scene, "profile.pb.gz -e wait --where wait_kind=timer");
    let table = table.exited_with(0).stdout();
    let row = table.lines().find(|it| it.contains(": timer in ")).unwrap_or_default();
    assert_eq!(row.split_whitespace().nth(2), Some("800"), "{table}");
}

/// Threads that share one CPU wait for it, and that is not taken for sleep.
#[test]
fn waiting_for_a_cpu() {
    let scene = Scene::new();
    let crowded = Cmd::new("taskset").words("-c 0").then(waits().steps("busy:3"));
    let run = scene.record("-e wait,cpu", crowded);
    let working = scene.profile().under(&["work"]);
    assert_lives_add_up(&scene.profile(), &run);
    // A page of the program may have to be read again.
    let paging = working.labelled("wait_kind", "disk").wait();
    let runnable = working.labelled("state", "runnable").wait();
    assert!(runnable > 3 * SECOND && runnable + paging == working.wait(), "{working}");
}

/// A new thread's wait for its first turn on a CPU is part of its life.
#[test]
fn a_thread_for_each_request() {
    let (scene, requests) =
        (Scene::new(), Program::from_c("requests", &["requests.c"], "-pthread"));
    let run = scene.record("-e wait,cpu", Cmd::new("taskset").words("-c 0").arg(&requests));
    let threads = scene.profile().filter(|sample| sample.label("tid") != sample.label("pid"));
    assert_waited(&threads.labelled("state", "runnable"), lives(&run)[0].1 - threads.time());
    let first = threads.labelled("state", "runnable").under(&["schedule_tail"]);
    assert!(first.wait() > threads.wait() / 20, "{threads}");
    assert!(first.samples.iter().all(|it| it.stack[0].name.contains("clone")), "{first}");
}

/// Threads that blocked before the agent began, and never wake, fill each window under their stacks.
#[test]
fn deadlock_is_in_every_window() {
    let scene = Scene::new();
    let stuck = scene.start_paused(waits().steps("locked pool:200"));
    let agent = scene.start_agent(&format!("-e wait --interval 1s -p {}", stuck.pid()));
    agent.await_windows(3);
    agent.stop();
    for window in &scene.windows()[..3] {
        let profile = window.profile.filter(is_whole).labelled("idle", "true");
        assert_waited(
            &profile.under(&["wait_for_own_lock"]).under(&["futex_wait"]),
            profile.duration,
        );
        assert_waited(&profile.under(&["wait_for_work"]), profile.duration * 200);
    }
}

/// A wait that spans windows and then ends is counted once.
#[test]
fn long_wait_is_counted_once() {
    let scene = Scene::new();
    let agent = scene.start_agent("-e wait --interval 200ms");
    let run = scene.run(waits().steps("once:20"));
    agent.stop();
    let stored = scene.stored();
    for (name, life, _) in lives(&run) {
        let wait = stored.labelled("thread", &name).under(&["wait_once"]).wait();
        assert!(wait.abs_diff(life) < life / 50, "{name}: {wait:?} of {life:?} in\n{stored}");
    }
}

/// A stopped process and one that is killed while it waits both have their time up to the end.
#[test]
fn stopped_and_killed() {
    let scene = Scene::new();
    let [stopped, killed] = [(); 2].map(|()| scene.start_paused(waits().steps("locked")));
    stopped.signal(Signal::STOP);
    let pids = [stopped.pid(), killed.pid()];
    let mut profiler = scene.start_recording(&format!("-e wait -d 2 -p {},{}", pids[0], pids[1]));
    std::thread::sleep(SECOND);
    killed.signal(Signal::KILL);
    profiler.await_exit().exited_with(0).said("was killed by SIGKILL\n");
    let profile = scene.profile().filter(is_whole).under(&["wait_for_own_lock"]);
    let [stopped, killed] = pids.map(|pid| profile.labelled("pid", pid));
    assert_waited(&stopped, profile.duration);
    assert!((SECOND * 9 / 10..profile.duration).contains(&killed.wait()), "{killed}");
}

/// A command that is ended at the deadline, while its stack is being read, still has that stack.
#[test]
fn asleep_at_the_deadline() {
    let scene = Scene::new();
    scene.record("-e wait -d 1", waits().steps("locked"));
    assert_waited(&scene.profile().filter(is_whole).under(&["wait_for_own_lock"]), SECOND);
}

/// Only the target's threads count, and `--where` can choose a state.
#[test]
fn targets_and_conditions() {
    let scene = Scene::new();
    let _bystander = scene.start_paused(waits().steps("pool"));
    scene.record("-e wait --where state=uninterruptible", waits().steps("disk once"));
    assert_waited(&scene.profile(), SECOND);
    scene.record("-e wait", waits().steps("once"));
    assert!(scene.profile().under(&["wait_for_work"]).samples.is_empty());
}

/// A CPU profile of a target that mostly slept points to `-e wait`, and one of a busy target does not.
#[test]
fn idle_target_gets_advice() {
    let scene = Scene::new();
    scene.record("", waits().steps("once")).said("mostly not running").said("-e wait");
    for (flags, steps) in [("", "busy:2"), ("-e cpu,wait", "once")] {
        let run = scene.record(flags, waits().steps(steps));
        assert!(!run.stderr.contains("-e wait"), "{run}");
    }
}
