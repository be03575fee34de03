//! How much detail stored windows have given up for room.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{CodeKept, Detail, LabelsKept, Slicing};

/// Each lacks what those before it lack. Files hold these numbers, and their names these words.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
)]
#[strum(serialize_all = "kebab-case")]
pub enum Grade {
    #[default]
    Whole = 0,
    NoTimes = 1,
    /// Without the [`super::FLEETING_LABELS`].
    NoThreads = 2,
    NoLines = 3,
    TenMinutes = 4,
    Hours = 5,
    /// Rare stacks have been merged with their neighbours.
    CommonStacks = 6,
}

impl Grade {
    pub const ALL: [Self; 7] = [
        Self::Whole,
        Self::NoTimes,
        Self::NoThreads,
        Self::NoLines,
        Self::TenMinutes,
        Self::Hours,
        Self::CommonStacks,
    ];

    /// Absent where each window stands by itself.
    pub fn step(self) -> Option<Duration> {
        let minutes = if self == Self::TenMinutes { 10 } else { 60 };
        (self >= Self::TenMinutes).then_some(Duration::from_mins(minutes))
    }

    pub(super) fn detail(self) -> Detail {
        Detail {
            labels: if self < Self::NoThreads { LabelsKept::All } else { LabelsKept::Lasting },
            code: if self < Self::NoLines { CodeKept::Lines } else { CodeKept::Functions },
            slicing: self.step().map_or(Slicing::Each, Slicing::Steps),
            keeps_times: self < Self::NoTimes,
        }
    }
}
