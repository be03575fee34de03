//! How far one window has come: which of its samples the server has yet to answer for.

use std::ops::Range;

use super::verdict::Verdict;

const MOST_UNCLEAR_ANSWERS: u32 = 3;
/// After so many, the server is taken to refuse everything, and is spared a request a sample.
const MOST_OVERSIZED_SAMPLES: u32 = 4;

pub struct Delivery {
    /// Positions among the chosen samples. The last part goes next.
    parts: Vec<Range<usize>>,
    unclear_answers: u32,
    oversized_samples: u32,
    /// Why some part was given up, if one was.
    pub refusal: Option<String>,
}

impl Delivery {
    pub fn of(samples: usize) -> Self {
        let parts = std::iter::once(0..samples).collect();
        Self { parts, unclear_answers: 0, oversized_samples: 0, refusal: None }
    }

    pub fn next_part(&self) -> Option<&Range<usize>> {
        self.parts.last()
    }

    /// Takes the verdict on the next part, and says whether that part must be tried again.
    pub fn must_repeat(&mut self, verdict: Verdict, reason: &str) -> bool {
        self.unclear_answers += u32::from(verdict == Verdict::Unclear);
        match verdict {
            Verdict::Later(_) => return true,
            Verdict::Unclear if self.unclear_answers < MOST_UNCLEAR_ANSWERS => return true,
            _ => self.unclear_answers = 0,
        }
        let Some(part) = self.parts.pop() else { return false };
        if verdict == Verdict::TooLarge && part.len() > 1 {
            let middle = part.start.midpoint(part.end);
            self.parts.extend([middle..part.end, part.start..middle]);
        } else if verdict != Verdict::Accepted {
            self.refusal = Some(reason.to_owned());
            self.oversized_samples += u32::from(verdict == Verdict::TooLarge);
            if self.oversized_samples == MOST_OVERSIZED_SAMPLES {
                self.parts.clear();
            }
        }
        false
    }
}
