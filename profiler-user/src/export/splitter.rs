//! How one window is cut into requests.
//!
//! Series stay whole for as long as a request has several. A series is cut only by halving, so a
//! retry, even after a restart, has the same samples and timestamp as the try before it, and a
//! server that kept the first knows the second for its twin.

use std::ops::Range;

/// After so many, the server is taken to refuse everything, and is spared a request a sample.
const MOST_OVERSIZED_SAMPLES: u32 = 4;

/// Some samples of the series that has this index in its window.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Piece {
    pub series: usize,
    pub samples: Range<usize>,
}

#[derive(Default)]
pub struct Splitter {
    /// How many series each of the coming requests may have. The last goes next.
    group_sizes: Vec<usize>,
    /// The length of a piece that was too large by itself.
    too_long: Option<usize>,
    oversized_samples: u32,
}

impl Splitter {
    /// `waiting` runs to the end of each series. The result is empty only if that is.
    pub fn next_part(&self, waiting: &[Piece]) -> Vec<Piece> {
        let most = self.group_sizes.last().copied().unwrap_or(usize::MAX);
        let whole = waiting.iter().take(most).take_while(|piece| piece.samples.start == 0);
        let group: Vec<_> = whole.cloned().collect();
        match waiting.first() {
            Some(first) if group.len() <= 1 || self.too_long.is_some() => {
                let samples = first_half(&first.samples, self.too_long.unwrap_or(usize::MAX));
                vec![Piece { series: first.series, samples }]
            }
            _ => group,
        }
    }

    /// Makes the next part half of this one, unless this is a single sample.
    pub fn halve(&mut self, part: &[Piece]) -> bool {
        if let [piece] = part {
            self.too_long = Some(piece.samples.len());
            self.oversized_samples += u32::from(piece.samples.len() == 1);
            return piece.samples.len() > 1;
        }
        self.group_sizes.pop();
        self.group_sizes.extend([part.len().div_ceil(2), part.len() / 2]);
        true
    }

    /// The last part is out of the way. `has_rest` if its series has more to send now.
    pub fn go_on(&mut self, has_rest: bool) {
        self.too_long = None;
        if !has_rest {
            self.group_sizes.pop();
        }
    }

    pub fn is_hopeless(&self) -> bool {
        self.oversized_samples >= MOST_OVERSIZED_SAMPLES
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
