//! A comparison as one profile: the base's samples are negative and labelled, as `pprof -diff_base`
//! has them.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Facts, Parsed, proto};

pub const BASE_LABEL: &str = "pprof::base";

/// What a sum of the two sides would lose of the base.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SavedBase {
    start: i64,
    duration: i64,
    factor: f64,
    comments: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    gaps: Vec<Range<i64>>,
}

impl Parsed {
    /// Readies a base to be added to the other side. Returns the facts that their sum must have too.
    pub fn negate_as_base(&mut self, factor: f64) -> Facts {
        self.scale(-factor);
        self.label_all(BASE_LABEL, "true");
        let Facts { runs, gaps, .. } = std::mem::take(&mut self.facts);
        let comments = Facts { runs, ..Facts::default() }.comments();
        let [start, duration] = [&mut self.start, &mut self.duration].map(std::mem::take);
        Facts {
            base: Some(SavedBase { start, duration, factor, comments, gaps }),
            ..Facts::default()
        }
    }

    /// Takes the base out of a saved comparison, as it was before it was scaled by this factor.
    pub fn split_off_base(&mut self) -> Option<(Self, f64)> {
        let is_base = self.label_sets.iter().map(|set| self.label(set, BASE_LABEL) == "true");
        let is_base: Vec<_> = is_base.collect();
        is_base.contains(&true).then_some(())?;
        let SavedBase { start, duration, factor, comments, gaps } = (self.facts.base.take())
            .filter(|it| it.factor.is_normal() && it.start >= 0 && it.duration >= 0)
            .unwrap_or(SavedBase { factor: 1.0, ..SavedBase::default() });
        let facts = Facts::read(comments.iter().map(String::as_str), proto::Own::default());
        let mut base = Self { start, duration, facts: Facts { gaps, ..facts }, ..self.clone() };
        self.samples.retain(|sample| !is_base[sample.label_set as usize]);
        base.samples.retain(|sample| is_base[sample.label_set as usize]);
        base.scale(-1.0 / factor);
        for set in &mut base.label_sets {
            set.retain(|label| self.string(label.key) != BASE_LABEL);
        }
        Some((base, factor))
    }
}
