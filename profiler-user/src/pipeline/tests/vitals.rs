//! Each count goes to one window, under the labels that its process came to have.

use super::script::{APP, Script, region};
use crate::model::{Census, Ending, Input, Pid, Reading, ThreadReading, Time};
use crate::profile::vitals::Service;
use crate::profile::{Parsed, SERVICE_NAME};

fn thread(pid: u32, task: u64, started: Time, waited: u64) -> ThreadReading {
    ThreadReading { pid: Pid(pid), task, started, waited }
}

/// Closes a window in which these threads and their processes are alive, and gives one service's part.
fn close(script: &mut Script, threads: &[ThreadReading], service: &str) -> Service {
    let mut pids: Vec<_> = threads.iter().map(|it| it.pid.0).collect();
    pids.dedup();
    script.pass(10);
    let processes = pids.into_iter().map(|pid| script.reading(pid, None)).collect();
    script.pipeline.count_living(&Census { threads: threads.to_vec(), processes });
    let vitals = Parsed::of(&script.last_window().profile).unwrap().facts.vitals;
    let mut services = vitals.services().filter(|it| it.0.get(SERVICE_NAME) == service);
    services.next().map(|it| it.1.clone()).unwrap_or_default()
}

fn end(script: &mut Script, last: ThreadReading, ending: Ending) {
    let process = script.reading(last.pid.0, Some(ending));
    script.pipeline.push(Input::Reading(&Reading::ProcessEnded(last, process)));
}

/// An exiting thread is in no census, and two threads can both report their process's end.
#[test]
fn waits_and_ends_count_once() {
    let mut script = Script::new();
    script.pass(10);
    script.launch(7, "app");
    let born = script.now();
    let [first, second, third] = [1, 2, 3].map(|task| move |waited| thread(7, task, born, waited));
    script.pipeline.push(Input::Reading(&Reading::ThreadEnded(third(1))));
    let total = close(&mut script, &[first(10), second(100)], "app").figures;
    assert_eq!([total.starts, total.ends, total.waited], [1, 0, 111]);
    let total = close(&mut script, &[first(30)], "app").figures;
    assert_eq!([total.starts, total.ends, total.waited], [0, 0, 20]);
    end(&mut script, first(35), Ending::default());
    end(&mut script, second(400), Ending::default());
    let total = close(&mut script, &[], "app").figures;
    assert_eq!([total.starts, total.ends, total.waited], [0, 1, 305]);
}

/// The process is older than the recording, and is never sampled.
#[test]
fn labels_that_come_late_are_taken() {
    let mut script = Script::new();
    let old = |waited| [thread(5, 1, Time(0), waited)];
    assert_eq!(close(&mut script, &old(900), "").figures.waited, 0);
    script.proc_shows(5, &[region(APP, "daemon")]);
    script.pass(100);
    let total = close(&mut script, &old(999), "daemon").figures;
    assert_eq!([total.starts, total.waited], [0, 99]);
}

/// A storm of deaths is counted whole, and hides neither an OOM kill nor the main process's end.
#[test]
fn a_storm_hides_no_oom_kill() {
    const STORM: u32 = 20_000;
    let mut script = Script::new();
    script.pass(10);
    script.launch(7, "app");
    script.pass(2000);
    for child in 8..8 + STORM {
        script.fork(7, child);
        let is_for_memory = child == 15_000;
        let last = thread(child, child.into(), script.now(), 1);
        end(&mut script, last, Ending { status: 0, signal: 9, is_for_memory });
    }
    end(&mut script, thread(7, 7, Time(0), 0), Ending { status: 1, ..Ending::default() });
    let service = close(&mut script, &[], "app");
    let (total, storm) = (service.figures, u64::from(STORM));
    assert_eq!(
        [total.starts, total.kills, total.waited, total.oom_kills],
        [storm + 1, storm, storm, 1]
    );
    let notable = service.events.iter().filter(|it| it.is_main || it.is_oom_kill);
    let notable: Vec<_> = notable.map(|it| (it.pid, it.is_main, it.ended.is_some())).collect();
    assert_eq!(notable, [(7, true, false), (7, true, true), (15_000, false, true)]);
}
