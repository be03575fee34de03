//! Anchors for an interpreter that leaves none on the native stack: each of its entries is paired with
//! a native call of the evaluator, in order.

use super::weave::{Call, Calls, Stack};
use crate::model::{Address, UserFrame, WalkEnd};

/// Beyond the end of a native stack that is cut.
const FARTHEST: Address = Address(u64::MAX);

/// `None` if the calls have anchors of their own.
///
/// The innermost call may be starting or returning, and then one side has it and the other does not.
/// So where both reach their root they are paired from there. The frames' own order is right
/// whichever way: only their place among the native ones depends on it.
pub fn pair<'a>(
    Stack { frames: mut native, is_whole: mut is_native_whole }: Stack<'a>,
    is_evaluator: impl Fn(&UserFrame) -> bool,
    calls: &[Call],
    end: WalkEnd,
) -> Option<(Stack<'a>, Calls)> {
    let has_anchors = |call: &Call| matches!(call, Call::Anchor(_) | Call::EndOfChain);
    if calls.is_empty() || calls.iter().any(has_anchors) {
        return None;
    }
    // A frame is told by its stack pointer and its caller's, and those end with the snapshot.
    let bounded = native.partition_point(|it| it.stack_pointer.is_some()).saturating_sub(1);
    if let Some(first) = native[bounded..].iter().position(&is_evaluator) {
        (native, is_native_whole) = (&native[..bounded + first], false);
    }
    let evaluators = native[..native.len().saturating_sub(1)].iter().filter(|it| is_evaluator(it));
    let evaluators: Vec<_> = evaluators.filter_map(|it| it.stack_pointer).collect();
    let entries = calls.iter().filter(|call| matches!(call, Call::Entry)).count();
    let is_from_root = is_native_whole && end == WalkEnd::Root && evaluators.len() <= entries + 1;
    let (mut unpaired, idle) = match is_from_root {
        true => {
            (entries.saturating_sub(evaluators.len()), evaluators.len().saturating_sub(entries))
        }
        false => (0, 0),
    };
    let mut anchors = evaluators[idle..].iter().copied().chain(std::iter::repeat(FARTHEST));
    let mut paired = Calls::with_capacity(calls.len() + 1);
    for call in calls {
        match call {
            Call::Entry if unpaired > 0 => unpaired -= 1,
            Call::Entry => paired.push(Call::Anchor(anchors.next()?)),
            _ => paired.push(call.clone()),
        }
    }
    if end == WalkEnd::TooLong && matches!(calls.last(), Some(Call::Frame(_))) {
        paired.push(Call::Anchor(anchors.next()?));
    }
    // What is left was called by C alone, or by no evaluator yet.
    if end == WalkEnd::Root {
        let anchored = paired.iter().rposition(|call| matches!(call, Call::Anchor(_)));
        match anchored {
            Some(last) => paired[last..].rotate_left(1),
            None => paired.clear(),
        }
    }
    Some((Stack { frames: native, is_whole: is_native_whole }, paired))
}
