//! Waits and growth have each runtime's frames, also for a thread that has not run since nsprof began.
//!
//! Each program blocks in `stuck` until a line comes, sleeps in `nap`, takes 64 MiB in `grow`, and
//! blocks again in `done`: a runtime that has ended can no longer be asked for names.

use std::time::{Duration, Instant};

use nsprof_tests::java::java;
use nsprof_tests::{Cmd, Program, Scene, conda, node, oldest_and_newest, paths, perl, php};

use crate::growth::{MIB, assert_grew};
use crate::stacks::is_whole;
use crate::waits::assert_waited;

#[track_caller]
fn assert_has_frames(program: Cmd, prefix: &str) {
    eprintln!("{program}");
    let [stuck, nap, grow] = ["stuck", "nap", "grow"].map(|name| [format!("{prefix}{name}")]);
    let scene = Scene::new();
    let mut program = scene.start_paused(program);
    scene.run(Cmd::record(&format!("-e wait -d 1 -p {}", program.pid()))).exited_with(0);
    let parked = scene.profile();
    assert_waited(&parked.filter(is_whole).under(&stuck), parked.duration);

    let profiler = scene.start_recording(&format!("-e wait,memory -p {}", program.pid()));
    // For the runtime to be found.
    std::thread::sleep(Duration::from_secs(1));
    let resumed = Instant::now();
    program.resume();
    program.await_pauses(2);
    let longest = resumed.elapsed();
    profiler.interrupt();
    program.finish().exited_with(0);
    let running = scene.profile().filter(is_whole);
    // A hypervisor's pause makes a sleep longer than was asked for.
    let napped = running.under(&nap).labelled("state", "sleeping");
    assert_waited(&napped, napped.wait().clamp(Duration::from_millis(500), longest));
    assert_grew(&running.under(&grow), 64 * MIB);
}

#[test]
fn python() {
    let script = "import sys, time
def stuck(): print('paused', flush=True); sys.stdin.readline()
def nap(): time.sleep(0.5)
def grow(): return b'x' * (64 << 20)
def done(): print('paused', flush=True); sys.stdin.readline()
stuck(); nap(); kept = grow(); done()";
    for python in crate::python::interpreters(..) {
        assert_has_frames(Cmd::new(python).arg("-c").arg(script), "");
    }
}

#[test]
fn jvm() {
    for home in crate::jvm::jdks() {
        assert_has_frames(java(&home, "").arg("Events"), "Events.");
    }
}

#[test]
fn node() {
    let script = "const fs = require('fs');
function stuck() { fs.writeSync(1, 'paused\\n'); fs.readSync(0, Buffer.alloc(1)); }
function nap(time) { Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, time); }
function grow() { return Buffer.alloc(64 << 20, 1); }
function done() { fs.writeSync(1, 'paused\\n'); fs.readSync(0, Buffer.alloc(1)); }
stuck(); nap(500); const kept = grow(); done();";
    for major in oldest_and_newest("Node", ["18", "26"]) {
        assert_has_frames(Cmd::new(node::official(major)).arg("-e").arg(script), "");
    }
}

#[test]
fn ruby() {
    let script = "def stuck; puts 'paused'; $stdout.flush; $stdin.gets; end
def nap = sleep(0.5)
def grow = 'x' * (64 << 20)
def done; puts 'paused'; $stdout.flush; $stdin.gets; end
stuck; nap; kept = grow; done";
    assert_has_frames(Cmd::new(conda::ruby("3.4")).arg("-e").arg(script), "Object#");
}

#[test]
fn php() {
    let script = "function stuck() { echo \"paused\\n\"; fgets(STDIN); }
function nap() { usleep(500000); }
function grow() { return str_repeat('x', 64 << 20); }
function done() { echo \"paused\\n\"; fgets(STDIN); }
stuck(); nap(); $kept = grow(); done();";
    let php = Cmd::new(php::conda_prefix("8.5").join("bin/php"));
    assert_has_frames(php.words("-n -r").arg(script), "");
}

/// It all happens in a second thread, whose interpreter has to be looked for.
#[test]
fn perl() {
    let script = "use threads; $| = 1;
sub stuck { print qq(paused\n); <STDIN> }
sub nap { select undef, undef, undef, 0.5 }
sub grow { vec($kept, (64 << 20) - 1, 8) = 1 }
sub done { print qq(paused\n); <STDIN> }
async { stuck(); nap(); grow(); done() }->join";
    assert_has_frames(Cmd::new(perl::INSTALLED).arg("-e").arg(script), "main::");
}

#[test]
fn go() {
    let build = Cmd::new("go").words("build -C").arg(paths::workload_sources().join("go_events"));
    let program =
        Program::built_by("go_events", build.arg("-buildvcs=false").arg("-ldflags=-s -w"));
    assert_has_frames(program.steps(""), "main.");
}
