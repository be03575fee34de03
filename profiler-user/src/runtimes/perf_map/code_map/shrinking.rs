//! Gets a map that is past its limit well below it, a slice at a time.

use std::ops::Range;

use foldhash::HashSet;

use super::past::Key;
use super::{CodeMap, Entry, SLICE};
use crate::model::Address;

/// What a pass over the map keeps. Each is tried in turn until the rest fits.
#[derive(Clone, Copy, PartialEq)]
enum Keep {
    LiveOrSampled,
    Sampled,
    Nothing,
}

#[derive(Clone, Copy)]
enum Next {
    Past(Key),
    Live(Address),
}

pub struct Shrinking {
    limit: usize,
    keep: Keep,
    next: Next,
    kept_bytes: usize,
    /// A block that has been split is in the map more than once.
    counted_runs: HashSet<*const ()>,
}

impl Shrinking {
    fn new(limit: usize, keep: Keep) -> Self {
        let next = Next::Past(Key::default());
        Self { limit, keep, next, kept_bytes: 0, counted_runs: HashSet::default() }
    }
}

impl CodeMap {
    /// Has [`Self::work`] get well below `limit` bytes.
    pub fn shrink(&mut self, limit: usize) {
        self.shrinking.get_or_insert_with(|| Shrinking::new(limit, Keep::LiveOrSampled));
    }

    /// Has [`Self::work`] drop everything.
    pub fn clear(&mut self) {
        (self.shrinking, self.is_cut) = (Some(Shrinking::new(0, Keep::Nothing)), true);
    }

    pub(super) fn is_being_cleared(&self) -> bool {
        self.shrinking.as_ref().is_some_and(|pass| pass.keep == Keep::Nothing)
    }

    pub(super) fn shrink_some(&mut self, is_sampled: impl Fn(&Range<Address>) -> bool) {
        let Some(mut pass) = self.shrinking.take() else { return };
        let keep = pass.keep;
        let is_needed = |range: &Range<Address>| keep != Keep::Nothing && is_sampled(range);
        let next = match pass.next {
            Next::Past(first) => {
                let next = self.past.retain_some(first, SLICE, |range, _, placed| {
                    let is_kept = is_needed(range);
                    pass.kept_bytes += if is_kept { placed.size } else { 0 };
                    is_kept
                });
                Some(next.map_or(Next::Live(Address(0)), Next::Past))
            }
            Next::Live(first) => self.shrink_live(&mut pass, first, is_needed).map(Next::Live),
        };
        if let Some(next) = next {
            self.shrinking = Some(Shrinking { next, ..pass });
            return;
        }
        self.bytes = pass.kept_bytes;
        if self.bytes > pass.limit / 4 * 3 {
            let keep = if keep == Keep::LiveOrSampled { Keep::Sampled } else { Keep::Nothing };
            (self.shrinking, self.is_cut) = (Some(Shrinking::new(pass.limit, keep)), true);
        }
    }

    /// Returns where to go on.
    fn shrink_live(
        &mut self,
        pass: &mut Shrinking,
        mut next: Address,
        is_needed: impl Fn(&Range<Address>) -> bool,
    ) -> Option<Address> {
        let mut touched = 0;
        while touched < SLICE && next.0 < u64::MAX {
            let (range, entry) = self.live.overlapping(next..Address(u64::MAX)).next()?;
            let (range, entry, keeps_all) =
                (range.clone(), entry.clone(), pass.keep == Keep::LiveOrSampled);
            (next, touched) = (range.end, touched + 1);
            match &entry {
                Entry::One(placed) if keeps_all || is_needed(&range) => {
                    pass.kept_bytes += placed.size
                }
                Entry::One(_) => self.live.remove(range),
                Entry::Many(block) if keeps_all => {
                    let is_new = pass.counted_runs.insert(entry.identity());
                    pass.kept_bytes += if is_new { block.size() } else { 0 };
                }
                Entry::Many(block) => {
                    self.live.remove(range.clone());
                    for (range, placed) in block.within(range, &is_needed) {
                        pass.kept_bytes += placed.size;
                        self.live.insert(range, Entry::One(placed));
                    }
                    touched += block.lines();
                }
            }
        }
        Some(next).filter(|next| next.0 < u64::MAX)
    }
}
