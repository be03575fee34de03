//! How one window is cut into requests.
//!
//! Pyroscope stores the series of a request that fit its limits, and fails the request for the rest
//! without saying which those are. So a request has one series, unless the server is known to take
//! all of a request or nothing.
//!
//! A series is cut only by halving, so a retry, even after a restart, has the same samples and
//! timestamp as the try before it, and a server that kept the first knows the second for its twin.

use std::ops::Range;

use foldhash::HashMap;

/// After so many, the server is taken to refuse the series, and is spared a request a sample.
const MOST_OVERSIZED_SAMPLES: u32 = 4;

/// Some samples of the series that has this index in its window.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Piece {
    pub series: usize,
    pub samples: Range<usize>,
}

/// What is left of a series in this window.
pub struct Rest {
    /// It runs to the series' end.
    pub piece: Piece,
    /// The length of a piece that the server did not take.
    pub too_long: Option<usize>,
    pub is_held: bool,
}

pub struct Splitter {
    joins_series: bool,
    /// By series.
    oversized_samples: HashMap<usize, u32>,
}

impl Splitter {
    pub fn new(joins_series: bool) -> Self {
        Self { joins_series, oversized_samples: HashMap::default() }
    }

    /// The next piece of each series, request by request. Held series go last.
    pub fn parts(&self, mut waiting: Vec<Rest>) -> Vec<Vec<Piece>> {
        let is_joined = |rest: &mut Rest| {
            self.joins_series
                && !rest.is_held
                && rest.too_long.is_none()
                && rest.piece.samples.start == 0
        };
        let joined: Vec<_> = waiting.extract_if(.., is_joined).map(|rest| rest.piece).collect();
        waiting.sort_by_key(|rest| rest.is_held);
        let alone = waiting.into_iter().map(|Rest { piece, too_long, .. }| {
            let samples = first_half(&piece.samples, too_long.unwrap_or(usize::MAX));
            vec![Piece { samples, ..piece }]
        });
        [joined].into_iter().filter(|part| !part.is_empty()).chain(alone).collect()
    }

    /// Gives each series a request of its own from now on.
    pub fn separate(&mut self) {
        self.joins_series = false;
    }

    /// Counts a sample that is too large by itself, and says whether to give its series up.
    pub fn count_oversized(&mut self, series: usize) -> bool {
        let count = self.oversized_samples.entry(series).or_default();
        *count += 1;
        *count >= MOST_OVERSIZED_SAMPLES
    }
}

/// Of the ranges that halving `0..rest.end` over and over gives, the longest that begins where
/// `rest` does and is shorter than `too_long`.
fn first_half(rest: &Range<usize>, too_long: usize) -> Range<usize> {
    let mut half = 0..rest.end;
    while half.len() > 1 && (half.start != rest.start || half.len() >= too_long) {
        let middle = half.start.midpoint(half.end);
        half = if rest.start < middle { half.start..middle } else { middle..half.end };
    }
    half
}
