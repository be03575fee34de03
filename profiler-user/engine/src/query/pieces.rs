//! Which slices of a sum a side takes, and what they lack of the detail that the query asks for.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Aggregate, Claim, Need, Side};
use crate::profile::{CodeKept, Grade, Slicing, Sum, Summed, hull, is_fleeting};

/// What a query asked for, and old data has given up.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Lack {
    Times,
    /// A condition goes by a fleeting label, so that time is left out.
    LabelsToChooseBy,
    LabelsToGroupBy,
    Lines,
    /// A range ends within a slice of this grade, which counts whole.
    Resolution(Grade),
    RareCallers,
}

impl Aggregate {
    /// The slices that a side takes, in groups for [`Sum::piece`]. See [`super::Sides::claim`].
    pub fn pieces(&mut self, sum: &Sum, side: Side, yields: bool) -> Vec<(Claim, Vec<usize>)> {
        let follows_time = self.options.has(|need| match need {
            Need::Archive(detail) => detail.slicing != Slicing::AtMost(1),
            need => matches!(need, Need::Tracks),
        });
        let mut pieces = vec![(Claim::Whole, Vec::new()), (Claim::Shared, Vec::new())];
        for (position, slice) in sum.slices.iter().enumerate() {
            let (span, sides) = (self.span_of(&slice.summed, side), &self.options.sides);
            let (claim, is_cut) = (sides.claim(side, &span, yields), sides.cut(&span));
            match claim {
                Claim::Nothing => self.survey.note_available(side, &span),
                Claim::Yielded => self.survey.yielded[side as usize] += slice.summed.profiles,
                _ if !self.admits(&slice.summed, is_cut) => {}
                _ if follows_time || is_cut => pieces.push((claim, vec![position])),
                _ => pieces[usize::from(claim == Claim::Shared)].1.push(position),
            }
        }
        pieces.retain(|(_, slices)| !slices.is_empty());
        pieces
    }

    /// A step of the clock has the windows that began in it, so it is up to a window late. A range
    /// of whole hours is not to take one more for that.
    fn span_of(&self, summed: &Summed, side: Side) -> Range<i64> {
        let (span, range) = (summed.time.extent(), self.options.sides.of(side).range);
        let window = summed.time.nanoseconds() / summed.profiles.max(1) as i64;
        let asked = range.until.zip(range.since).map_or(i64::MAX, |(until, since)| until - since);
        let has_margins =
            summed.grade.step().is_some() && summed.profiles > 2 && asked / 2 > window;
        if has_margins { span.start + window..span.end - window } else { span }
    }

    /// Notes what a slice lacks, and says whether it can count all the same.
    fn admits(&mut self, summed: &Summed, is_cut: bool) -> bool {
        let (options, grade) = (&self.options, summed.grade);
        if grade == Grade::Whole {
            return true;
        }
        let lacks_labels = grade >= Grade::NoThreads;
        let is_left_out = lacks_labels && options.sides.conditions().any(|it| is_fleeting(&it.key));
        let is_grouped = options.by.iter().any(|key| is_fleeting(key))
            || options.has(|it| matches!(it, Need::Tracks));
        let lacks = [
            (Lack::Times, options.has(|it| matches!(it, Need::Tracks))),
            (Lack::LabelsToGroupBy, lacks_labels && is_grouped),
            (
                Lack::Lines,
                grade >= Grade::NoLines && options.has(|it| it.code() == CodeKept::Lines),
            ),
            (Lack::Resolution(grade.min(Grade::Hours)), is_cut),
            (Lack::RareCallers, grade == Grade::CommonStacks && options.has_functions()),
        ];
        let lacks = lacks.into_iter().filter(|it| it.1 && !is_left_out).map(|it| it.0);
        let span = summed.time.extent();
        for lack in lacks.chain(is_left_out.then_some(Lack::LabelsToChooseBy)) {
            let known = self.survey.lacks.entry(lack).or_insert(span.clone());
            *known = hull(known, &span);
        }
        !is_left_out
    }
}
