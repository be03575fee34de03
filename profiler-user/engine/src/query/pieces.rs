//! What a side takes of a profile or of a sum's slices, and what those lack of the detail that the query asks for.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Aggregate, Claim, Need, Side};
use crate::profile::{CodeKept, Grade, Parsed, Slicing, Sum, Summed, is_fleeting};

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

/// What a side takes of a profile.
#[derive(Clone)]
pub struct Portion {
    /// [`Claim::Whole`] or [`Claim::Shared`].
    pub claim: Claim,
    /// Absent for all of its time.
    pub time: Option<Range<i64>>,
}

/// What a side takes of some slices.
pub struct Piece {
    pub slices: Vec<usize>,
    pub portion: Portion,
    needs_times: bool,
}

impl Piece {
    pub fn whole(slices: Vec<usize>) -> Self {
        Self { slices, portion: Portion { claim: Claim::Whole, time: None }, needs_times: true }
    }

    pub fn of<'a>(&self, sum: &'a mut Sum) -> &'a mut Parsed {
        if self.needs_times { sum.piece(&self.slices) } else { sum.untimed_piece(&self.slices) }
    }
}

impl Aggregate {
    /// Of a profile with this span, which stands for this many. Without its samples' times, it counts
    /// whole or not at all. See [`super::Sides::claim`].
    pub fn portions(
        &mut self,
        (span, profiles): (&Range<i64>, usize),
        has_times: bool,
        side: Side,
        yields: bool,
    ) -> Vec<Portion> {
        let claims = match has_times {
            true => self.options.sides.claims(side, span, yields),
            false => vec![(self.options.sides.claim(side, span, yields), span.clone())],
        };
        let taken = claims.iter().filter(|it| matches!(it.0, Claim::Whole | Claim::Shared));
        let portion = |(claim, time): &(Claim, Range<i64>)| Portion {
            claim: *claim,
            time: (claims.len() > 1).then(|| time.clone()),
        };
        let portions: Vec<_> = taken.map(portion).collect();
        if portions.is_empty() && claims.iter().any(|it| it.0 == Claim::Yielded) {
            self.survey.yielded[side as usize] += profiles;
        }
        portions
    }

    pub fn pieces(&mut self, sum: &Sum, side: Side, yields: bool) -> Vec<Piece> {
        let follows_time = self.options.has(|need| match need {
            Need::Archive(detail) => detail.slicing != Slicing::AtMost(1),
            need => matches!(need, Need::Tracks | Need::Steps(_) | Need::Stalls(_)),
        });
        // A table of waits has their counts. A sum that has no such event is refused when it is added.
        self.choice.offer(sum.tables()).ok();
        let needs_times =
            self.options.has(Need::has_times) || (self.has_waits() && self.totals.is_some());
        let together = |claim| Piece {
            slices: Vec::new(),
            portion: Portion { claim, time: None },
            needs_times,
        };
        let mut pieces = vec![together(Claim::Whole), together(Claim::Shared)];
        for (position, slice) in sum.slices.iter().enumerate() {
            let (span, has_times) = (self.span_of(&slice.summed, side), slice.has_times());
            let portions = self.portions((&span, slice.summed.profiles), has_times, side, yields);
            let is_cut = !has_times && self.options.sides.cut(&span);
            if portions.is_empty() {
                self.survey.note_available(side, &span);
            } else if self.admits(&slice.summed, is_cut) {
                for portion in portions {
                    let needs_times = needs_times || portion.time.is_some();
                    match follows_time || is_cut || portion.time.is_some() {
                        true => pieces.push(Piece { slices: vec![position], portion, needs_times }),
                        false => pieces[usize::from(portion.claim == Claim::Shared)]
                            .slices
                            .push(position),
                    }
                }
            }
        }
        pieces.retain(|piece| !piece.slices.is_empty());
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
            self.survey.note_lack(lack, &span);
        }
        !is_left_out
    }
}
