//! Puts an interpreter's frames among the native ones, in their true order.

use super::{chains, pairing};
use crate::model::{Address, Line, Origin, Role, Uninterpreted, UserFrame, WalkEnd};

#[derive(Clone)]
pub enum Call {
    Frame(Line),
    /// An address in the native frame that runs the frames since the last anchor.
    Anchor(Address),
    /// In place of that: one call of the evaluator runs the frames since the last entry.
    Entry,
    /// The entry that follows may have no call of the evaluator just now.
    MayRest,
    /// The thread may have several chains of frames, in any order, and one of them ends here.
    EndOfChain,
}

pub type Calls = Vec<Call>;

#[derive(Clone, Copy)]
pub struct Stack<'a> {
    pub frames: &'a [UserFrame],
    /// Whether they reach their root.
    pub is_whole: bool,
}

pub struct Woven {
    /// Whether any of the interpreter's frames found a place.
    pub has_frames: bool,
    /// Whether `frames` reach their root.
    pub is_whole: bool,
    /// Why some of the interpreter's frames are not among them.
    pub problem: Option<Uninterpreted>,
}

/// Frames take the place of the native frame that runs them, if that is the
/// interpreter's. Those that fit no native frame are left out: they are not this stack's.
/// They keep its stack pointer, so that another interpreter's can be woven into the result.
pub fn weave(
    native: Stack,
    calls: &[Call],
    end: WalkEnd,
    mapping: &'static str,
    role: impl Fn(&UserFrame) -> Role,
    frames: &mut Vec<UserFrame>,
) -> Woven {
    let gave_up_search =
        end == WalkEnd::TooLong && matches!(calls.last(), None | Some(Call::EndOfChain));
    let is_evaluator =
        |frame: &UserFrame| matches!(role(frame), Role::Evaluator | Role::NamedEvaluator);
    let paired = pairing::pair(native, is_evaluator, calls, end);
    let (native, calls) =
        paired.as_ref().map_or((native, calls), |(native, calls)| (*native, calls));
    let merged = chains::merge(calls, end);
    let (calls, end) = merged.as_ref().map_or((calls, end), |(calls, end)| (calls, *end));
    let evaluators = |natives: &[UserFrame]| natives.iter().filter(|it| is_evaluator(it)).count();
    // The innermost call may be starting or returning, and then has no frames to miss. With
    // several chains it cannot be told from a call whose chain was not found.
    let mut excused = usize::from(merged.is_none());
    let (mut is_incomplete, mut has_frames) = (false, false);
    let mut interpreted = |group: &[Call], stack_pointer, frames: &mut Vec<UserFrame>| {
        has_frames = true;
        frames.extend(group.iter().filter_map(|call| {
            let Call::Frame(line) = call else { return None };
            let origin = Origin::Interpreted(mapping, line.clone());
            Some(UserFrame { address: Address(0), stack_pointer, origin })
        }));
    };
    let (mut rest, mut is_cut) = (native.frames, false);
    let mut problem = (end == WalkEnd::Broken).then_some(Uninterpreted::Unreadable);
    let groups = calls.split_inclusive(|call| matches!(call, Call::Anchor(_)));
    for group in groups.filter(|group| matches!(group[0], Call::Frame(_))) {
        let Some(&Call::Anchor(anchor)) = group.last() else {
            // So deep that not even their anchor was reached: the native frames have no place.
            is_cut = end == WalkEnd::TooLong;
            match is_cut {
                true => interpreted(group, None, frames),
                false => problem = Some(Uninterpreted::Unreadable),
            }
            break;
        };
        let holds = |pair: &[UserFrame]| {
            pair[0]
                .stack_pointer
                .zip(pair[1].stack_pointer)
                .is_some_and(|(low, high)| (low..high).contains(&anchor))
        };
        let lowest = || rest.iter().filter_map(|frame| frame.stack_pointer).next_back();
        let taken = match rest.windows(2).position(holds) {
            Some(position) => position + 1,
            // The native stack was cut below it.
            None if !native.is_whole && lowest().is_none_or(|lowest| lowest <= anchor) => {
                frames.extend_from_slice(std::mem::take(&mut rest));
                0
            }
            None => {
                problem = Some(Uninterpreted::Unreadable);
                is_cut = false;
                break;
            }
        };
        let (callees, callers) = rest.split_at(taken);
        let runner = callees.last();
        let replaced = runner.is_some_and(|it| matches!(role(it), Role::Own | Role::Evaluator));
        let kept = &callees[..taken - usize::from(replaced)];
        is_incomplete |= evaluators(kept) > std::mem::take(&mut excused);
        frames.extend_from_slice(kept);
        interpreted(group, runner.and_then(|it| it.stack_pointer), frames);
        (rest, is_cut) = (callers, end == WalkEnd::TooLong);
    }
    if !is_cut {
        is_incomplete |= evaluators(rest) > 0;
        frames.extend_from_slice(rest);
    }
    let missing = match gave_up_search {
        true => (is_incomplete || calls.is_empty()).then_some(Uninterpreted::TooManyThreads),
        false => is_incomplete.then_some(Uninterpreted::Unreadable),
    };
    Woven { has_frames, is_whole: native.is_whole && !is_cut, problem: problem.or(missing) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Function;

    fn symbol(frame: &UserFrame) -> String {
        match &frame.origin {
            Origin::Interpreted(_, line) => line.function.name.clone(),
            _ => frame.address.0.to_string(),
        }
    }

    /// Native frames are digits, 0x100 of stack apart, and the even ones are the evaluator's.
    /// Among the calls a letter is a frame, a digit is an anchor in that native frame, and a bar
    /// ends a chain. A full stop is an entry.
    fn woven(native: &str, is_whole: bool, calls: &str, end: WalkEnd) -> String {
        let number = |digit: char| digit.to_digit(10).map(u64::from);
        let frame = |digit| UserFrame {
            address: Address(digit),
            stack_pointer: Some(Address(digit * 0x100)),
            origin: Origin::File,
        };
        let native: Vec<_> = native.chars().filter_map(number).map(frame).collect();
        let call = |symbol| match number(symbol) {
            Some(digit) => Call::Anchor(Address(digit * 0x100 + 8)),
            None if symbol == '.' => Call::Entry,
            None if symbol == '|' => Call::EndOfChain,
            None => Call::Frame(Function::called(symbol).into()),
        };
        let (calls, mut frames): (Vec<_>, _) = (calls.chars().map(call).collect(), Vec::new());
        let role = |it: &UserFrame| [Role::Evaluator, Role::Foreign][it.address.0 as usize % 2];
        let result = weave(Stack { frames: &native, is_whole }, &calls, end, "", role, &mut frames);
        let remarks = [(!result.is_whole).then_some(" cut"), result.problem.map(|_| " counted")];
        frames.iter().map(symbol).chain(remarks.into_iter().flatten().map(String::from)).collect()
    }

    /// Python calls C, which calls Python again; an anchor with no frames changes nothing.
    #[test]
    fn frames_replace_the_calls_that_run_them() {
        assert_eq!(woven("12345", true, "ab2c4", WalkEnd::Root), "1ab3c5");
        assert_eq!(woven("12345", true, "2c49", WalkEnd::Root), "123c5");
        assert_eq!(woven("12345", true, "a3b4", WalkEnd::Root), "123ab5");
    }

    /// Each interpreter finds its own native frames among those that the other has left.
    #[test]
    fn two_interpreters_are_woven_in_either_order() {
        let frame = |at| UserFrame {
            address: Address(at),
            stack_pointer: Some(Address(at << 8)),
            origin: Origin::File,
        };
        for order in [[(2, 'a'), (3, 'b')], [(3, 'b'), (2, 'a')]] {
            let frames =
                order.into_iter().fold(Vec::from_iter((1..5).map(frame)), |native, (at, name)| {
                    let (call, mut frames) =
                        (Call::Frame(Function::called(name).into()), Vec::new());
                    let role = |it: &UserFrame| {
                        if it.address.0 == at { Role::Evaluator } else { Role::Foreign }
                    };
                    let (native, calls) = (
                        Stack { frames: &native, is_whole: true },
                        [call.clone(), call, Call::Entry],
                    );
                    assert_eq!(
                        weave(native, &calls, WalkEnd::Root, "", role, &mut frames).problem,
                        None
                    );
                    frames
                });
            assert_eq!(String::from_iter(frames.iter().map(symbol)), "1aabb4");
        }
    }

    /// Frames whose anchor is in no native frame, or out of order, are left out and counted.
    #[test]
    fn frames_of_another_stack_are_refused() {
        assert_eq!(woven("12345", true, "a9", WalkEnd::Root), "12345 counted");
        assert_eq!(woven("12345", true, "a4b2", WalkEnd::Root), "123a5 counted");
        assert_eq!(woven("12345", true, "a2b", WalkEnd::Broken), "1a345 counted");
        assert_eq!(woven("345", false, "a1", WalkEnd::Root), "345 cut counted");
    }

    /// A call of the evaluator that got no frames is counted, unless it may be just starting.
    #[test]
    fn calls_without_frames_are_counted() {
        assert_eq!(woven("12345", true, "a2", WalkEnd::Root), "1a345 counted");
        assert_eq!(woven("12345", true, "", WalkEnd::Root), "12345 counted");
        assert_eq!(woven("1234567", true, "a6", WalkEnd::Root), "12345a7 counted");
        assert_eq!(woven("12345", true, "a4", WalkEnd::Root), "123a5");
        assert_eq!(woven("12345", true, "a4|", WalkEnd::Root), "123a5 counted");
    }

    /// Whichever side has the innermost call and the other not yet, the outer ones are right.
    #[test]
    fn entries_are_paired_from_the_root() {
        assert_eq!(woven("12345", true, "ab.c.", WalkEnd::Root), "1ab3c5");
        assert_eq!(woven("12345", true, "c.", WalkEnd::Root), "123c5");
        assert_eq!(woven("12345", true, "a.b.c.", WalkEnd::Root), "1ab3c5");
        assert_eq!(woven("12345", true, "a.b.c", WalkEnd::Root), "1a3bc5");
        assert_eq!(woven("135", true, "a", WalkEnd::Root), "135");
    }

    /// Where either side has no root, or they disagree by more, they are paired from the leaf.
    #[test]
    fn entries_are_paired_from_the_leaf() {
        assert_eq!(woven("123", false, "a.b.c.", WalkEnd::Root), "1a3bc cut");
        assert_eq!(woven("1234", false, "a.b.c.", WalkEnd::Root), "1a3bc cut");
        assert_eq!(woven("1234567", true, "a.bc", WalkEnd::TooLong), "1a3bc cut");
        assert_eq!(woven("1234567", true, "a.b", WalkEnd::Broken), "1a34567 counted");
        assert_eq!(woven("1234567", true, "a.", WalkEnd::Root), "1a34567 counted");
    }

    /// Chains come in any order, and one may be inside another.
    #[test]
    fn chains_are_merged() {
        assert_eq!(woven("12345", true, "ab2|c4|", WalkEnd::Root), "1ab3c5");
        assert_eq!(woven("12345", true, "c40|ab29|", WalkEnd::Root), "1ab3c5");
        assert_eq!(woven("1234567", true, "b4|a2c6|", WalkEnd::Root), "1a3b5c7");
    }

    /// No outer chain is joined to an inner one across frames that were left out.
    #[test]
    fn the_last_chain_may_be_unfinished() {
        assert_eq!(woven("1234567", true, "c6|a2|b4", WalkEnd::TooLong), "1a3b cut");
        assert_eq!(woven("12345", true, "a2|bc", WalkEnd::TooLong), "1a345 counted");
        assert_eq!(woven("12345", true, "c4|a", WalkEnd::Broken), "123c5 counted");
        assert_eq!(woven("12345", true, "a2|", WalkEnd::TooLong), "1a345 counted");
        assert_eq!(woven("12345", true, "a2|b4|", WalkEnd::TooLong), "1a3b5");
    }

    /// Whichever side is cut, what stays is in order, and the stack says that it is cut.
    #[test]
    fn either_side_may_be_cut() {
        assert_eq!(woven("123", false, "a2b6c8", WalkEnd::Root), "1a3bc cut");
        assert_eq!(woven("12345", true, "ab2", WalkEnd::TooLong), "1ab cut");
        assert_eq!(woven("12345", true, "a2bc", WalkEnd::TooLong), "1abc cut");
        assert_eq!(woven("12345", true, "", WalkEnd::TooLong), "12345 counted");
    }
}
