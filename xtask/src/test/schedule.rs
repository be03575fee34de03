//! Which modules of end-to-end tests run side by side, and in what order.

use std::sync::Mutex;
use std::thread;

/// Most tests keep one CPU busy. More at a time would starve the profiler that they judge.
const BUSY_LANES: usize = 2;
/// These wait for timeouts and windows, and use at most a third of a CPU. They have a lane of their own.
const MOSTLY_ASLEEP: [&str; 6] =
    ["agent_http", "export_faults", "incidents", "page_limits", "wait_stories", "waits"];
/// These are long, and a crowded machine only slows them. So they go first, beside that lane.
const FIRST: [&str; 6] =
    ["page_firefox", "page_live", "summaries", "page_functions", "page", "install"];
/// An emulated CPU misses ticks when its host is busy, and at 19 Hz a thread that shares its CPU can
/// have no sample in a tenth of a second. So these have the machine to themselves.
const ALONE: [&str; 3] = ["matrix", "memory_guest", "moments"];

/// The tests of one module.
type Module<'a> = &'a [String];

pub fn name_of(module: Module<'_>) -> &str {
    module_of(&module[0])
}

fn module_of(test: &str) -> &str {
    test.split_once("::").map_or(test, |(module, _)| module)
}

/// `tests` has each module's tests together.
pub fn modules(tests: &[String]) -> impl Iterator<Item = Module<'_>> {
    tests.chunk_by(|one, next| module_of(one) == module_of(next))
}

/// Calls `run` once for each module, on several threads.
pub fn side_by_side<T: Send>(tests: &[String], run: impl Fn(Module) -> T + Sync) -> Vec<T> {
    let (alone, others): (Vec<_>, Vec<_>) =
        modules(tests).partition(|it| ALONE.contains(&name_of(it)));
    let (asleep, mut busy): (Vec<_>, Vec<_>) =
        others.into_iter().partition(|it| MOSTLY_ASLEEP.contains(&name_of(it)));
    busy.sort_by_key(|it| FIRST.iter().position(|&name| name == name_of(it)).unwrap_or(usize::MAX));

    let [asleep, busy] = [asleep, busy].map(|modules| Mutex::new(modules.into_iter()));
    let mut outcomes: Vec<T> = thread::scope(|scope| {
        let queues = [&busy; BUSY_LANES].into_iter().chain([&asleep]);
        let lanes = Vec::from_iter(queues.map(|queue| {
            let next = move || queue.lock().expect("no holder panics").next();
            let lane = std::iter::from_fn(next).map(&run);
            scope.spawn(move || Vec::from_iter(lane))
        }));
        lanes.into_iter().flat_map(|lane| lane.join().expect("no lane panics")).collect()
    });
    outcomes.extend(alone.into_iter().map(run));
    outcomes
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every kind of module runs once and whole, and a guest starts after all others have ended.
    #[test]
    fn no_test_is_left_out_and_guests_come_last() {
        let tests =
            ["agent_http::a", "exec::a", "exec::b", "matrix::a", "matrix::b::c", "page_live::a"];
        let ended = Mutex::new(Vec::new());
        let mut sizes = side_by_side(&tests.map(String::from), |module| {
            ended.lock().unwrap().push(name_of(module).to_owned());
            (name_of(module).to_owned(), module.len())
        });
        sizes.sort();
        let expected = [("agent_http", 1), ("exec", 2), ("matrix", 2), ("page_live", 1)];
        assert_eq!(sizes, expected.map(|(name, size)| (name.to_owned(), size)));
        assert_eq!(ended.into_inner().unwrap().last().unwrap(), "matrix");
    }
}
