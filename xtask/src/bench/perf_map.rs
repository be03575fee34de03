//! What a perf map of a million lines costs.
//!
//! A program runs generated code whose line is the map's last. For nsprof, the figure is all of its
//! CPU time with that map, less that with a map of one line; for perf, the same of `perf report`.
//! A third run appends 1% more lines after a pause, to show that a later read costs only those:
//! nsprof reads what is new each second, and when a window closes.

use std::fmt::Write;
use std::fs;

use anyhow::{Result, ensure};
use nsprof_tests::{Cmd, Program};

use super::meter::Meter;
use super::rounds::interleave;
use super::table::{Table, Target};
use super::{Options, peers};

const LINES: u64 = 1_000_000;

#[derive(Clone, Copy)]
enum Reader {
    Nsprof { appends: u32 },
    Perf,
}

pub fn measure(options: &Options) -> Result<Table> {
    use Reader::{Nsprof, Perf};
    let runtime = Program::from_c("jit", &["jit.c", "burn.c"], "");
    let runs = [
        (Nsprof { appends: 0 }, 0),
        (Nsprof { appends: 0 }, LINES),
        (Nsprof { appends: 3 }, LINES),
        (Perf, 0),
        (Perf, LINES),
    ];
    let [ours_empty, ours, appending, perf_empty, perf] =
        interleave(options.rounds, runs, |&(reader, lines)| milliseconds(&runtime, reader, lines))?;
    let [ours_empty, loaded, perf_empty] =
        [&ours_empty, &ours, &perf_empty].map(|series| series.median(|time| *time));

    let mut table = Table::default();
    table.median("loading, perf report", &perf, |time| time - perf_empty, "ms");
    table
        .median("loading, nsprof", &ours, |time| time - ours_empty, "ms")
        .against("perf report", perf.median(|time| time - perf_empty))
        .target(Target::AtMost(2.0));
    table
        .median("each later read of 1% more", &appending, |time| (time - loaded) / 3.0, "ms")
        .against("loading", loaded - ours_empty)
        .target(Target::AtMost(0.1));
    Ok(table)
}

fn lines(numbers: std::ops::Range<u64>) -> String {
    numbers.fold(String::new(), |mut map, number| {
        writeln!(
            map,
            "{:x} 40 JS:*function_{number} /srv/app/module_{}.js:{}",
            0x2000_0000 + number * 64,
            number / 100,
            number % 100
        )
        .ok();
        map
    })
}

fn milliseconds(runtime: &Program, reader: Reader, count: u64) -> Result<f64> {
    let meter = Meter::new();
    fs::write(meter.scene.path("map"), lines(0..count))?;
    fs::write(meter.scene.path("more"), lines(count..count + LINES / 100))?;
    let appends = if let Reader::Nsprof { appends } = reader { appends } else { 0 };
    // perf looks in its own /tmp, by the scene's PID; the link is how the map is removed afterwards.
    let script = format!(
        r#"cp map /tmp/perf-$$.map; ln -s /tmp/perf-$$.map written
        (for _ in $(seq {appends}); do sleep 1.1; cat more >>written; done) &
        exec "$0" emit leaf line generated burn 4000"#
    );
    let workload = meter.workload(Cmd::shell(&script).arg(runtime));
    let (usage, is_named) = match reader {
        Reader::Nsprof { .. } => {
            let usage = meter.run(Cmd::nsprof("record").on(workload))?;
            (usage, meter.scene.profile().frames().any(|frame| frame.name == "generated"))
        }
        Reader::Perf => {
            meter.run(peers::perf_record("").on(workload))?;
            let usage = meter.run(Cmd::new("perf").words("report -i perf.data --stdio"))?;
            let is_named = usage.output.stdout().contains("generated");
            (usage, is_named)
        }
    };
    fs::remove_file(fs::read_link(meter.scene.path("written"))?)?;
    ensure!(is_named, "the generated code got no name: {}", usage.output);
    Ok(usage.cpu.as_secs_f64() * 1e3)
}
