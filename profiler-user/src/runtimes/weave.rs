//! Puts an interpreter's frames among the native ones, in their true order.

use crate::model::{Address, Line, Uninterpreted, UserFrame, WalkEnd};
use crate::unwind::NativeFrame;

pub enum Call {
    Frame(Line),
    /// An address in the native frame that runs the frames since the last anchor.
    Anchor(Address),
}

pub type Calls = Vec<Call>;

pub struct Woven {
    /// Whether `frames` reach their root.
    pub is_whole: bool,
    /// Why some of the interpreter's frames are not among them.
    pub problem: Option<Uninterpreted>,
}

/// Frames take the place of the native frame that runs them, if `is_interpreter` says that it is the
/// interpreter's. Those that fit no native frame are left out: they are not this stack's.
pub fn weave(
    (native, is_native_whole): (&[NativeFrame], bool),
    (calls, end): (&[Call], WalkEnd),
    (module, is_interpreter): (&'static str, impl Fn(Address) -> bool),
    frames: &mut Vec<UserFrame>,
) -> Woven {
    let interpreted = |group: &[Call], frames: &mut Vec<UserFrame>| {
        frames.extend(group.iter().filter_map(|call| match call {
            Call::Frame(line) => Some(UserFrame::Interpreted(module, line.clone())),
            Call::Anchor(_) => None,
        }));
    };
    let plain = |natives: &[NativeFrame], frames: &mut Vec<UserFrame>| {
        frames.extend(natives.iter().map(|frame| UserFrame::Native(frame.address)));
    };
    let (mut rest, mut is_cut) = (native, false);
    let mut problem = (end == WalkEnd::Broken).then_some(Uninterpreted::Unreadable);
    let groups = calls.split_inclusive(|call| matches!(call, Call::Anchor(_)));
    for group in groups.filter(|group| matches!(group[0], Call::Frame(_))) {
        let Some(&Call::Anchor(anchor)) = group.last() else {
            // So deep that not even their anchor was reached: the native frames have no place.
            is_cut = end == WalkEnd::TooLong;
            match is_cut {
                true => interpreted(group, frames),
                false => problem = Some(Uninterpreted::Unreadable),
            }
            break;
        };
        let holds = |pair: &[NativeFrame]| {
            pair[0]
                .stack_pointer
                .zip(pair[1].stack_pointer)
                .is_some_and(|(low, high)| (low..high).contains(&anchor))
        };
        let lowest = || rest.iter().filter_map(|frame| frame.stack_pointer).next_back();
        let taken = match rest.windows(2).position(holds) {
            Some(position) => position + 1,
            // The native stack was cut below it.
            None if !is_native_whole && lowest().is_none_or(|lowest| lowest <= anchor) => {
                plain(std::mem::take(&mut rest), frames);
                0
            }
            None => {
                problem = Some(Uninterpreted::Unreadable);
                is_cut = false;
                break;
            }
        };
        let (callees, callers) = rest.split_at(taken);
        let replaced = callees.last().is_some_and(|runner| is_interpreter(runner.address));
        plain(&callees[..taken - usize::from(replaced)], frames);
        interpreted(group, frames);
        (rest, is_cut) = (callers, end == WalkEnd::TooLong);
    }
    if !is_cut {
        plain(rest, frames);
    }
    let never_began = end == WalkEnd::TooLong && calls.is_empty();
    Woven {
        is_whole: is_native_whole && !is_cut,
        problem: problem.or(never_began.then_some(Uninterpreted::TooManyThreads)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Function;

    /// Native frames are digits, 0x100 of stack apart, and the even ones are the interpreter's.
    /// Among the calls a letter is a frame, and a digit is an anchor in that native frame.
    fn woven(native: &str, is_whole: bool, calls: &str, end: WalkEnd) -> String {
        let number = |digit: char| digit.to_digit(10).map(u64::from);
        let frame = |digit| NativeFrame {
            address: Address(digit),
            stack_pointer: Some(Address(digit * 0x100)),
        };
        let native: Vec<_> = native.chars().filter_map(number).map(frame).collect();
        let call = |symbol| match number(symbol) {
            Some(digit) => Call::Anchor(Address(digit * 0x100 + 8)),
            None => Call::Frame(Function::called(symbol).into()),
        };
        let (calls, mut frames): (Vec<_>, _) = (calls.chars().map(call).collect(), Vec::new());
        let is_interpreter = |address: Address| address.0.is_multiple_of(2);
        let result = weave((&native, is_whole), (&calls, end), ("", is_interpreter), &mut frames);
        let symbol = |frame: &UserFrame| match frame {
            UserFrame::Native(address) => address.0.to_string(),
            UserFrame::Interpreted(_, line) => line.function.name.clone(),
        };
        let remarks = [(!result.is_whole).then_some(" cut"), result.problem.map(|_| " counted")];
        frames.iter().map(symbol).chain(remarks.into_iter().flatten().map(String::from)).collect()
    }

    /// Python calls C, which calls Python again; an anchor with no frames changes nothing.
    #[test]
    fn frames_replace_the_calls_that_run_them() {
        assert_eq!(woven("12345", true, "ab2c4", WalkEnd::Root), "1ab3c5");
        assert_eq!(woven("12345", true, "2c49", WalkEnd::Root), "123c5");
        assert_eq!(woven("12345", true, "a3", WalkEnd::Root), "123a45");
    }

    /// Frames whose anchor is in no native frame, or out of order, are left out and counted.
    #[test]
    fn frames_of_another_stack_are_refused() {
        assert_eq!(woven("12345", true, "a9", WalkEnd::Root), "12345 counted");
        assert_eq!(woven("12345", true, "a4b2", WalkEnd::Root), "123a5 counted");
        assert_eq!(woven("12345", true, "a2b", WalkEnd::Broken), "1a345 counted");
        assert_eq!(woven("345", false, "a1", WalkEnd::Root), "345 cut counted");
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
