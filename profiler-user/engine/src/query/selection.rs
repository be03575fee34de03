//! Which samples each side of a comparison gets. No sample is on both.

use std::ops::Range;

use crate::profile::Matcher;

/// In nanoseconds. A store's names round times down to a millisecond, and its windows adjoin.
const SLACK: i64 = 1_000_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Side {
    Current,
    /// What the current side is compared with.
    Base,
}

/// Nanoseconds since 1970.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct TimeRange {
    pub since: Option<i64>,
    pub until: Option<i64>,
}

#[derive(Clone, Default)]
pub struct Selection {
    pub range: TimeRange,
    pub conditions: Vec<Matcher>,
}

#[derive(Clone, Default)]
pub struct Sides {
    pub current: Selection,
    pub base: Option<Selection>,
    /// Whether the base has profiles of its own.
    pub are_apart: bool,
}

/// What a side gets of one profile.
#[derive(Clone, Copy, PartialEq)]
pub enum Claim {
    /// The profile is of another time.
    Nothing,
    /// The other side gets all that this one would.
    Yielded,
    /// The samples that meet its conditions, but for those that meet the other side's too.
    Shared,
    Whole,
}

impl TimeRange {
    /// A range that has begun ends now, unless it says otherwise: only a wrong clock dates a
    /// profile later.
    pub fn as_of(self, now: i64) -> Self {
        let until = self.until.or(self.since.filter(|&since| since <= now).map(|_| now));
        Self { until, ..self }
    }

    pub fn is_bounded(&self) -> bool {
        *self != Self::default()
    }

    fn contains(&self, other: &Self) -> bool {
        self.since <= other.since
            && self.until.is_none_or(|it| other.until.is_some_and(|end| end <= it))
    }

    /// Those of its ends that are within the span.
    fn cuts(self, span: &Range<i64>) -> impl Iterator<Item = i64> {
        let inner = span.start.saturating_add(SLACK + 1)..=span.end - SLACK;
        self.since.into_iter().chain(self.until).filter(move |time| inner.contains(time))
    }

    pub fn touches(&self, span: &Range<i64>) -> bool {
        self.since.is_none_or(|since| span.start >= since || span.end - SLACK >= since)
            && self.until.is_none_or(|until| {
                span.start.saturating_add(SLACK) < until
                    || (span.start < until && span.end <= until)
            })
    }
}

impl Selection {
    /// Whether every sample that the other's conditions keep, these keep too.
    fn keeps_all_of(&self, other: &Self) -> bool {
        self.conditions.iter().all(|condition| other.conditions.contains(condition))
    }
}

impl Sides {
    /// The base differs from the current side in what is given of it, and there is none if nothing is.
    /// With profiles or a period of its own it has all of that time, and else the current side's.
    pub fn new(current: Selection, given: Selection, are_apart: bool) -> Self {
        let Selection { range, conditions } = given;
        let has_own_time = are_apart || range.is_bounded();
        let base = (has_own_time || !conditions.is_empty()).then(|| Selection {
            range: if has_own_time { range } else { current.range },
            conditions: if conditions.is_empty() { current.conditions.clone() } else { conditions },
        });
        Self { current, base, are_apart }
    }

    /// The base of a saved comparison has the current side's selection.
    pub fn of(&self, side: Side) -> &Selection {
        self.base.as_ref().filter(|_| side == Side::Base).unwrap_or(&self.current)
    }

    pub fn rival_of(&self, side: Side) -> &Selection {
        self.of(if side == Side::Current { Side::Base } else { Side::Current })
    }

    pub fn conditions(&self) -> impl Iterator<Item = &Matcher> {
        [&self.current].into_iter().chain(&self.base).flat_map(|it| &it.conditions)
    }

    fn cuts(&self, span: &Range<i64>) -> impl Iterator<Item = i64> {
        [&self.current].into_iter().chain(&self.base).flat_map(|it| it.range.cuts(span))
    }

    /// Whether either side's range begins or ends within the span.
    pub fn cut(&self, span: &Range<i64>) -> bool {
        self.cuts(span).next().is_some()
    }

    pub fn differ_by_labels(&self) -> bool {
        let (ours, theirs) = (&self.current, self.of(Side::Base));
        !(ours.keeps_all_of(theirs) && theirs.keeps_all_of(ours))
    }

    /// The side that gives up what both select. That which asks for less has its way, and else the
    /// current one. Absent if both ask for the same.
    pub fn yielding(&self) -> Option<Side> {
        let (ours, theirs) = (&self.current, self.base.as_ref()?);
        let current_yields = match (ours.keeps_all_of(theirs), theirs.keeps_all_of(ours)) {
            _ if ours.range != theirs.range => ours.range.contains(&theirs.range),
            (true, true) => return None,
            (is_wider, _) => is_wider,
        };
        Some(if current_yields { Side::Current } else { Side::Base })
    }

    /// `yields` says that the other side has this profile too, and has its way.
    pub fn claim(&self, side: Side, span: &Range<i64>, yields: bool) -> Claim {
        let (own, rival) = (self.of(side), self.rival_of(side));
        match yields && rival.range.touches(span) {
            _ if !own.range.touches(span) => Claim::Nothing,
            true if rival.keeps_all_of(own) => Claim::Yielded,
            true => Claim::Shared,
            false => Claim::Whole,
        }
    }

    /// As [`Self::claim`], for each stretch of a profile that has its samples' times.
    pub(super) fn claims(
        &self,
        side: Side,
        span: &Range<i64>,
        yields: bool,
    ) -> Vec<(Claim, Range<i64>)> {
        let mut ends = Vec::from_iter(self.cuts(span).chain([span.end]));
        ends.sort_unstable();
        ends.dedup();
        let (mut claims, mut start) = (Vec::<(Claim, Range<i64>)>::new(), span.start);
        for end in ends {
            let stretch = std::mem::replace(&mut start, end)..end;
            match (self.claim(side, &stretch, yields), claims.last_mut()) {
                (claim, Some((last, longer))) if claim == *last => longer.end = end,
                (claim, _) => claims.push((claim, stretch)),
            }
        }
        claims
    }
}
