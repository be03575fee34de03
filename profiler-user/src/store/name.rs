//! A stored file's name, which says what it holds without opening it.

use std::fmt;
use std::ops::{Range, RangeInclusive};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::profile::{Grade, Profile};

const PPROF: &str = ".pb.gz";
const HISTORY: &str = ".history";
/// Windows further apart than this have a restart or a step of the clock between them.
pub const SEAM: Duration = Duration::from_secs(1);

/// `FIRST-LAST_START_END.pb.gz` or `FIRST-LAST_START_END.GRADE.history`: sequence numbers, then UTC times to the millisecond.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Name {
    pub first: u64,
    pub last: u64,
    pub start: SystemTime,
    pub end: SystemTime,
    /// Absent for a pprof file.
    pub grade: Option<Grade>,
}

impl Name {
    pub fn of(profile: &Profile, first: u64, last: u64) -> Self {
        let time = |nanos: i64| UNIX_EPOCH + Duration::from_millis(nanos.max(0) as u64 / 1_000_000);
        let end = profile.time_nanos.saturating_add(profile.duration_nanos);
        Self { first, last, start: time(profile.time_nanos), end: time(end), grade: None }
    }

    /// Only what we would have written ourselves, so that no other file passes for ours.
    pub fn parse(text: &str) -> Option<Self> {
        let (stem, grade) = match text.strip_suffix(HISTORY) {
            Some(stem) => stem.rsplit_once('.').map(|(stem, grade)| (stem, grade.parse().ok()))?,
            None => (text.strip_suffix(PPROF)?, None),
        };
        let (sequences, times) = stem.split_once('_')?;
        let ((first, last), (start, end)) = (sequences.split_once('-')?, times.split_once('_')?);
        let name = Self {
            first: first.parse().ok()?,
            last: last.parse().ok()?,
            start: parse_time(start)?,
            end: parse_time(end)?,
            grade,
        };
        ((1..=name.last).contains(&name.first) && name.to_string() == text).then_some(name)
    }

    /// Sorts before every name whose first number is `first` or more.
    pub fn least(first: u64) -> Self {
        Self { first, last: 0, start: UNIX_EPOCH, end: UNIX_EPOCH, grade: None }
    }

    /// Whether the numbers and the times allow `part` to have been merged into this file.
    pub fn contains(&self, part: &Self) -> bool {
        // A merged pprof file's end is its start plus its parts' lengths, without the seams.
        let latest = self.end + SEAM * (self.last - self.first).min(3600) as u32;
        (self.first <= part.first && part.last <= self.last)
            && (self.start..=latest).contains(&part.start)
    }

    pub fn numbers(&self) -> RangeInclusive<u64> {
        self.first..=self.last
    }

    pub fn is_merged(&self) -> bool {
        self.first != self.last || self.grade.is_some()
    }

    /// In nanoseconds since 1970.
    pub fn span(&self) -> Range<i64> {
        let [start, end] = [self.start, self.end].map(|time| {
            let since = time.duration_since(UNIX_EPOCH).unwrap_or_default();
            since.as_nanos().try_into().unwrap_or(i64::MAX)
        });
        start..end
    }
}

impl fmt::Display for Name {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        // scp and pprof take a name with a colon for a host's.
        let [start, end] = [self.start, self.end]
            .map(|time| humantime::format_rfc3339_millis(time).to_string().replace(':', ""));
        write!(formatter, "{:012}-{:012}_{start}_{end}", self.first, self.last)?;
        match self.grade {
            Some(grade) => write!(formatter, ".{grade}{HISTORY}"),
            None => formatter.write_str(PPROF),
        }
    }
}

fn parse_time(text: &str) -> Option<SystemTime> {
    let (to_hour, minute, rest) = (text.get(..13)?, text.get(13..15)?, text.get(15..)?);
    humantime::parse_rfc3339(&format!("{to_hour}:{minute}:{rest}")).ok()
}
