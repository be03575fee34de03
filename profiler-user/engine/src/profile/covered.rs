//! The time during which some profile was being taken.

use std::ops::Range;

use rangemap::RangeSet;

/// In nanoseconds. Between two windows the wall clock may be adjusted by less.
const SHORTEST_GAP: i64 = 50_000_000;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Covered {
    /// Nanoseconds since 1970. It is a set, so that hosts which ran side by side count their time once.
    spans: RangeSet<i64>,
    /// The length of the profiles that do not say when they were taken.
    undated: i64,
    /// The moments of those that have no length, from the first to the last.
    moments: Option<Range<i64>>,
}

type Listed = (Vec<Range<i64>>, i64, Option<Range<i64>>);

impl From<Covered> for Listed {
    fn from(Covered { spans, undated, moments }: Covered) -> Self {
        (spans.into_iter().collect(), undated, moments)
    }
}

impl From<Listed> for Covered {
    fn from((spans, undated, moments): Listed) -> Self {
        let spans = spans.into_iter().filter(|it| it.start > 0 && !it.is_empty()).collect();
        let moments = moments.filter(|it| 0 < it.start && it.start <= it.end);
        Self { spans, undated: undated.max(0), moments }
    }
}

/// The shortest span that holds both.
pub fn hull(one: &Range<i64>, other: &Range<i64>) -> Range<i64> {
    one.start.min(other.start)..one.end.max(other.end)
}

impl Covered {
    /// A span that begins at 0 is undated.
    pub fn of(span: Range<i64>, gaps: &[Range<i64>]) -> Self {
        let mut covered = Self::default();
        match span.start {
            ..=0 => covered.undated = span.end.max(0),
            _ if span.is_empty() => covered.moments = Some(span.start..span.start),
            _ => covered.spans.insert(span),
        }
        gaps.iter().filter(|gap| !gap.is_empty()).for_each(|gap| covered.spans.remove(gap.clone()));
        covered
    }

    pub fn add(&mut self, other: &Self) {
        self.spans.extend(other.spans.iter().cloned());
        self.undated = self.undated.saturating_add(other.undated);
        let moments = self.moments.take().into_iter().chain(other.moments.clone());
        self.moments = moments.reduce(|one, other| hull(&one, &other));
    }

    pub fn nanoseconds(&self) -> i64 {
        self.spans.iter().map(|span| span.end - span.start).fold(self.undated, i64::saturating_add)
    }

    /// How much of a span is covered.
    pub fn within(&self, span: &Range<i64>) -> i64 {
        if span.is_empty() {
            return 0;
        }
        let overlap = |it: &Range<i64>| it.end.min(span.end) - it.start.max(span.start);
        self.spans.overlapping(span).map(overlap).sum()
    }

    pub fn part(&self, span: &Range<i64>) -> Self {
        let inside = |it: &Range<i64>| it.start.max(span.start)..it.end.min(span.end);
        let spans = self.spans.iter().map(inside).filter(|it| !it.is_empty());
        Self { spans: spans.collect(), ..Self::default() }
    }

    /// In order.
    pub fn spans(&self) -> impl Iterator<Item = &Range<i64>> {
        self.spans.iter()
    }

    /// From the first start to the last end, of the profiles that have a date and a length.
    pub fn span(&self) -> Option<Range<i64>> {
        Some(self.spans.first()?.start..self.spans.last()?.end)
    }

    /// As a profile's own start and end would say it.
    pub fn extent(&self) -> Range<i64> {
        self.span().or_else(|| self.moments.clone()).unwrap_or(0..self.undated)
    }

    /// Every stretch between two profiles, in order.
    pub fn gaps(&self) -> Vec<Range<i64>> {
        self.span().map_or_else(Vec::new, |span| self.spans.gaps(&span).collect())
    }

    /// The gaps that are more than an adjustment of the clock.
    pub fn outages(&self) -> Vec<Range<i64>> {
        self.gaps().into_iter().filter(|gap| gap.end - gap.start >= SHORTEST_GAP).collect()
    }
}
