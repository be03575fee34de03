//! A comparison as one profile: the base's samples are negative and labelled, as `pprof -diff_base`
//! has them.

use serde::{Deserialize, Serialize};

use super::Parsed;

pub const BASE_LABEL: &str = "pprof::base";
const COMMENT: &str = "#base ";

/// What a sum of the two sides would lose of the base.
#[derive(Serialize, Deserialize)]
struct SavedBase {
    start: i64,
    duration: i64,
    factor: f64,
    comments: Vec<String>,
}

impl Parsed {
    /// Readies a base to be added to the other side. Returns a comment for their sum.
    pub fn negate_as_base(&mut self, factor: f64) -> serde_json::Result<String> {
        self.scale(-factor);
        self.label_all(BASE_LABEL, "true");
        let mut comments = std::mem::take(&mut self.comments);
        comments.retain(|comment| super::Runs::is_comment(comment));
        let start = std::mem::take(&mut self.start);
        let saved = SavedBase { start, duration: self.duration, factor, comments };
        Ok(format!("{COMMENT}{}", serde_json::to_string(&saved)?))
    }

    /// Takes the base out of a saved comparison, as it was before it was scaled by this factor.
    pub fn split_off_base(&mut self) -> Option<(Self, f64)> {
        let is_base = self.label_sets.iter().map(|set| self.label(set, BASE_LABEL) == "true");
        let is_base: Vec<_> = is_base.collect();
        is_base.contains(&true).then_some(())?;
        let saved = self
            .comments
            .iter()
            .find_map(|it| serde_json::from_str(it.strip_prefix(COMMENT)?).ok());
        let SavedBase { start, duration, factor, comments } = saved
            .filter(|it: &SavedBase| it.factor.is_normal() && it.start >= 0 && it.duration >= 0)
            .unwrap_or(SavedBase { start: 0, duration: 0, factor: 1.0, comments: Vec::new() });
        let mut base = Self { start, duration, comments, ..self.clone() };
        self.samples.retain(|sample| !is_base[sample.label_set as usize]);
        base.samples.retain(|sample| is_base[sample.label_set as usize]);
        base.scale(-1.0 / factor);
        for set in &mut base.label_sets {
            set.retain(|label| self.string(label.key) != BASE_LABEL);
        }
        Some((base, factor))
    }
}
