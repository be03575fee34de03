//! Fills a store with a large host's week. Hours count from 0, and each is drawn in a folder of its own.

use std::fs::{self, File};
use std::ops::Range;
use std::time::UNIX_EPOCH;

use anyhow::{Context, Result, ensure};
use nsprof_tests::{Cmd, Scene, paths};

use super::accuracy::Figures;
use crate::bench::table::{Table, Target};

pub const CPUS: u64 = 64;
pub const HOURS: u64 = 7 * 24;
pub const WINDOWS_OF_AN_HOUR: u64 = 360;
pub const RECORDING: &str = "recording.pb.gz";
pub const MIB: f64 = 1024.0 * 1024.0;
const COARSEST_HOUR: &str = "coarsest.pb.gz";
const SECONDS_OF_A_WINDOW: u64 = 10;
/// What an agent lends of the default `--max-memory`, less a large host's rings.
const HEAP: u64 = 160 << 20;
/// Each grade, and how many files of the one before make a file of it.
const GRADES: [(&str, usize); 7] = [
    ("whole", 60),
    ("no-times", 1),
    ("no-threads", 1),
    ("no-lines", 6),
    ("ten-minutes", 1),
    ("hours", 1),
    ("common-stacks", 1),
];

pub struct Host<'a> {
    pub scene: &'a Scene,
    /// In seconds since 1970.
    start: u64,
}

impl<'a> Host<'a> {
    pub fn ending_now(scene: &'a Scene) -> Result<Self> {
        fs::create_dir(scene.path("store"))?;
        Ok(Self { scene, start: UNIX_EPOCH.elapsed()?.as_secs() - HOURS * 3600 })
    }

    /// In seconds since 1970.
    pub fn time_after(&self, windows: u64) -> u64 {
        self.start + windows * SECONDS_OF_A_WINDOW
    }

    /// The last stays as pprof files.
    pub fn add_whole_hours(&self, hours: Range<u64>) -> Result<()> {
        for hour in hours.clone() {
            let is_last = hour + 1 == hours.end;
            let folder = self.draw(RECORDING, hour..hour + 1, 1, is_last)?;
            if !is_last {
                self.coarsen(&folder, GRADES[0])?;
            }
            self.move_into_store(&folder)?;
        }
        Ok(())
    }

    /// Returns the CPU time that an hour's coarsening takes, in seconds.
    pub fn add_older_hours(&self, hours: u64, table: &mut Table) -> Result<f64> {
        let folder = self.draw(RECORDING, hours - 1..hours, 1, false)?;
        let (truth, mut seconds) = (Figures::of(self.scene, &folder)?, 0.0);
        for step @ (grade, _) in GRADES {
            seconds += self.coarsen(&folder, step)?;
            let bytes: u64 = self.sizes(&folder, "")?.iter().sum();
            table.row(format!("an hour at the grade {grade}"), bytes as f64 / MIB, "MiB");
        }
        let error = Figures::of(self.scene, &folder)?.error_against(&truth);
        table
            .row("  services with another total", error.services as f64, "")
            .target(Target::AtMost(0.0));
        table.row("  worst error of a function's self", error.own, "%").target(Target::AtMost(0.1));
        table.row("  of its total", error.total, "%").target(Target::AtMost(0.1));
        table.note(format!(
            "The errors are of {} functions with 1% of a service.\n",
            error.functions
        ));
        self.scene.run(Cmd::nsprof(&format!("report {folder} -o {COARSEST_HOUR}"))).exited_with(0);
        self.move_into_store(&folder)?;

        let folder = self.draw(COARSEST_HOUR, 0..hours - 1, WINDOWS_OF_AN_HOUR, false)?;
        // Their rare stacks have been merged already, and a second time would make them too small.
        self.coarsen(&folder, ("hours", 1))?;
        for name in self.names(&folder)? {
            let to = self.scene.path("store").join(name.replace(".hours.", ".common-stacks."));
            fs::rename(self.scene.path(&folder).join(name), to)?;
        }
        Ok(seconds)
    }

    /// On the disk, of the files whose names have this part.
    pub fn sizes(&self, folder: &str, part: &str) -> Result<Vec<u64>> {
        let chosen = self.names(folder)?.into_iter().filter(|name| name.contains(part));
        let found = chosen.flat_map(|name| self.scene.path(folder).join(name).metadata());
        Ok(found.map(|status| status.len().next_multiple_of(4096)).collect())
    }

    /// As files of this many windows. Returns their folder.
    fn draw(&self, pool: &str, hours: Range<u64>, windows: u64, is_tight: bool) -> Result<String> {
        let (folder, before) = (format!("hour-{}", hours.start), hours.start * WINDOWS_OF_AN_HOUR);
        let (first, start) = (before + 1, self.time_after(before));
        let files = (hours.end - hours.start) * WINDOWS_OF_AN_HOUR / windows;
        let packing = if is_tight { "tight" } else { "" };
        let words = format!("{pool} {folder} {CPUS} {first} {start} {files} {windows} {packing}");
        let draw = Cmd::new(paths::target_dir().join("release/examples/draw")).words(&words);
        let status = draw.to_command().current_dir(self.scene.path("")).status()?;
        ensure!(status.success(), "cannot draw {folder}: {status}");
        Ok(folder)
    }

    /// Returns the CPU time in seconds.
    fn coarsen(&self, folder: &str, (grade, parts): (&str, usize)) -> Result<f64> {
        let (path, mut seconds) = (self.scene.path(folder), 0.0);
        for parts in self.names(folder)?.chunks(parts) {
            let name = history_of(parts, grade).context("a stored file's name")?;
            let sum = Cmd::nsprof(&format!("sum --most-heap={HEAP} --grade={grade} ."));
            let timed = Cmd::new("/usr/bin/time").arg("--format=%U %S").then(sum);
            let mut command = timed.to_command();
            command.args(parts).current_dir(&path).stdout(File::create(path.join(&name))?);
            let output = command.output()?;
            let said = String::from_utf8_lossy(&output.stderr);
            ensure!(output.status.success(), "cannot make {name}: {said}");
            seconds += said.split_whitespace().map(str::parse::<f64>).sum::<Result<f64, _>>()?;
            parts.iter().try_for_each(|part| fs::remove_file(path.join(part)))?;
        }
        Ok(seconds)
    }

    fn move_into_store(&self, folder: &str) -> Result<()> {
        let [from, to] = [folder, "store"].map(|it| self.scene.path(it));
        Ok(self.names(folder)?.iter().try_for_each(|it| fs::rename(from.join(it), to.join(it)))?)
    }

    fn names(&self, folder: &str) -> Result<Vec<String>> {
        let files = fs::read_dir(self.scene.path(folder))?.flatten();
        let mut names: Vec<_> = files.flat_map(|file| file.file_name().into_string()).collect();
        names.sort();
        Ok(names)
    }
}

/// `FIRST-LAST_START_END.GRADE.history`.
fn history_of(parts: &[String], grade: &str) -> Option<String> {
    let fields = |name: &String| {
        let (numbers, times) = name.split_once('_')?;
        let ((first, last), (start, rest)) = (numbers.split_once('-')?, times.split_once('_')?);
        Some([first, last, start, &rest[..=rest.find('Z')?]].map(String::from))
    };
    let ([first, _, start, _], [_, last, _, end]) =
        (fields(parts.first()?)?, fields(parts.last()?)?);
    Some(format!("{first}-{last}_{start}_{end}.{grade}.history"))
}
