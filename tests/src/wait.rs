//! Waiting for a condition, where a fixed sleep would be slow or flaky.

use std::thread::sleep;
use std::time::{Duration, Instant};

/// Only there to turn a hang into a failure. The longest workloads take a minute on a busy machine.
const PATIENCE: Duration = Duration::from_secs(240);

/// Whether `condition` came to hold.
pub fn eventually(mut condition: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !condition() {
        if start.elapsed() > PATIENCE {
            return false;
        }
        sleep(Duration::from_millis(5));
    }
    true
}
