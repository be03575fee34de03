//! `draw POOL FOLDER CPUS FIRST START FILES WINDOWS [tight]`: draws files of 10-second windows for the
//! benchmark `week`, which needs this optimised.
//!
//! The first window has the number `FIRST`, and begins `START` seconds after 1970.

use std::time::Duration;
use std::{env, fs};

use nsprof_tests::{Draw, Pool};

const WINDOW: u64 = 10;

fn main() {
    let words: Vec<_> = env::args().skip(1).collect();
    let [cpus, first, start, files, windows] =
        [2, 3, 4, 5, 6].map(|at| words[at].parse::<u64>().expect("a number"));
    let pool = Pool::new(&fs::read(&words[0]).expect("the pool"));
    for before in (0..files).map(|file| file * windows) {
        let draw = Draw {
            numbers: first + before..=first + before + windows - 1,
            start: Duration::from_secs(start + before * WINDOW),
            length: Duration::from_secs(windows * WINDOW),
            cpus: cpus as u32,
            is_tight: words.len() > 7,
        };
        pool.store(&draw, words[1].as_ref());
    }
}
