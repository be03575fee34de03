//! Which samples a query wants, and what they add up to.

mod activity;
mod aggregate;
mod choice;
mod comparison;
mod coverage;
mod filter;
mod frames;
mod hold_ups;
mod identity;
mod label_values;
mod layers;
mod located;
mod moves;
mod options;
mod pattern;
mod pieces;
mod places;
mod processes;
mod questions;
mod rare_stacks;
mod search;
mod selection;
mod stack_table;
mod stalls;
mod steps;
mod times;
mod totals;
mod tracks;

pub use activity::{Activity, State};
pub use aggregate::{Aggregate, Memo, Survey};
pub use choice::{Choice, Columns, event_names, name_of};
pub use comparison::{Change, Judge, Scale, Scaling, Verdict, scaled};
pub use coverage::Coverage;
pub use frames::{FrameKind, Frames};
pub use hold_ups::{HoldUps, LONG_HOLD, Party, Role, Thread, Waits};
pub use label_values::LabelValues;
pub use layers::{Layer, Libraries, Library};
pub use options::{Need, Options};
pub use pattern::{Pattern, StackFilter};
pub use pieces::{Lack, Piece, Portion};
pub use places::Place;
pub use processes::{Lifetimes, Lived};
pub use questions::{SourceLine, Sources};
pub use rare_stacks::merge_rare_stacks;
pub use search::Search;
pub use selection::{Claim, Selection, Side, Sides, TimeRange};
pub use stack_table::StackTable;
pub use stalls::{Stall, Stalls};
pub use steps::{Stepping, Steps};
pub use times::{parse_length, parse_time};
pub use totals::{Amount, Cost, Group, Totals};
pub use tracks::Tracks;

use crate::profile::{Measure, Parsed, Sample};

/// A sample that has some of what is shown.
struct Shown<'a> {
    sample: &'a Sample,
    value: i64,
    /// A position in [`Aggregate::places`], if it has any.
    place: u32,
    activity: Activity,
}

impl<'a> Shown<'a> {
    fn all(profile: &'a Parsed, columns: &Columns, measure: &Measure) -> Vec<Self> {
        let activities = Activity::of_each(profile, measure);
        let values = profile.samples.iter().map(|sample| (sample, columns.value(profile, sample)));
        let shown = |(sample, value): (&'a Sample, _)| Self {
            sample,
            value,
            place: 0,
            activity: activities[sample.label_set as usize],
        };
        values.filter(|it| it.1 != 0).map(shown).collect()
    }
}

/// Adds to one side of a pair.
#[inline]
fn add_on(pair: &mut [i64; 2], side: Side, value: i64) {
    pair[side as usize] = pair[side as usize].saturating_add(value);
}

pub fn sum_of_pairs(pairs: impl Iterator<Item = [i64; 2]>) -> [i64; 2] {
    pairs.fold([0; 2], |sum, pair| [0, 1].map(|side| sum[side].saturating_add(pair[side])))
}
