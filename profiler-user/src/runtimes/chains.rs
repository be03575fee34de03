//! Makes one chain of frames out of the several that a thread has when interpreters call each other.

use super::weave::{Call, Calls};
use crate::model::{Address, WalkEnd};

/// The calls in the order of their anchors on the stack, and how that chain ends. `end` is of the
/// whole walk, and so of the last chain. `None` if there is nothing to merge.
pub fn merge(calls: &[Call], end: WalkEnd) -> Option<(Calls, WalkEnd)> {
    let is_end = |call: &Call| matches!(call, Call::EndOfChain);
    calls.iter().position(is_end)?;
    let mut groups: Vec<_> = calls
        .split(is_end)
        .flat_map(|chain| chain.split_inclusive(|call| matches!(call, Call::Anchor(_))))
        .filter_map(|group| Some((anchor(group)?, group)))
        .collect();
    groups.sort_by_key(|&(anchor, _)| anchor);
    let end = match (end, calls.last()?) {
        (WalkEnd::TooLong, Call::EndOfChain) => WalkEnd::Root,
        (WalkEnd::TooLong, &Call::Anchor(cut)) => {
            groups.retain(|&(anchor, _)| anchor <= cut);
            WalkEnd::TooLong
        }
        // Frames without an anchor have no place among those of other chains.
        (_, Call::Frame(_)) => WalkEnd::Broken,
        (end, _) => end,
    };
    Some((groups.into_iter().flat_map(|(_, group)| group).cloned().collect(), end))
}

fn anchor(group: &[Call]) -> Option<Address> {
    match group.last()? {
        Call::Anchor(address) => Some(*address),
        _ => None,
    }
}
