//! Builds of a small HTTP service, under the same load for each worker.

use std::time::Duration;

use crate::{Cmd, Output, Program};

/// One build of `workloads/shop.c`.
pub struct Shop {
    program: Program,
    customers: Program,
}

impl Shop {
    /// A release, one that differs only in its build ID, and one whose requests cost 20% more.
    pub fn builds() -> [Self; 3] {
        let customers = Program::from_c("customers", &["customers.c"], "");
        [(2000, "a1"), (2000, "b2"), (2400, "c3")].map(|(cost, id)| {
            let flags = format!("-DMICROSECONDS={cost} -Wl,--build-id=0x{}", id.repeat(20));
            let program = Program::from_c("shop", &["shop.c"], &flags);
            Self { program, customers: customers.clone() }
        })
    }

    /// It runs at nice -10, so that it keeps up with its load on a busy machine.
    pub fn serving(&self, workers: u32, time: Duration) -> Cmd {
        let customers = Cmd::new("nice").words("-n -10").arg(&self.customers).arg(&self.program);
        customers.words(&format!("{workers} {}", time.as_millis()))
    }

    /// For `--where`.
    pub fn condition(&self) -> String {
        format!("build_id={}", self.program.build_id())
    }

    /// The seconds of CPU and of life of a run's workers together, by their own clocks.
    #[track_caller]
    pub fn clocks(run: &Output) -> [f64; 2] {
        let stdout = run.stdout();
        [1, 2].map(|column| {
            let figure = |line: &str| line.split(' ').nth(column)?.parse::<f64>().ok();
            stdout.lines().map(|line| figure(line).expect("a worker's clocks") / 1e9).sum()
        })
    }
}
