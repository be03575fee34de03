//! Gives each of Perl's entries one native call of the evaluator.

use crate::model::WalkEnd;
use crate::runtimes::interpreter::Sides;
use crate::runtimes::weave::{Call, Calls};

pub fn reconcile(sides: Sides) {
    let Sides { native, is_native_whole, calls, end, is_evaluator, runs_program } = sides;
    // Under a call from C, the first `eval` goes on in an evaluator of its own, to the end of that call.
    native.dedup_by(|outer, inner| is_evaluator(outer) && is_evaluator(inner));
    let evaluators = native.iter().filter(|it| is_evaluator(it)).count();
    let is_running = native.iter().any(runs_program);
    if evaluators == 0 && (is_native_whole || is_running) {
        // A program that runs without the evaluator has a module that replaces it.
        *end = if is_running { WalkEnd::Broken } else { WalkEnd::Root };
        return calls.clear();
    }
    if *end == WalkEnd::Root {
        // Threads, `BEGIN` and `END` blocks and an embedder's calls are not under the main program.
        if !is_running {
            calls.truncate(calls.len().saturating_sub(2));
            calls.extend((!is_native_whole).then_some(Call::Entry));
        }
        if is_native_whole || is_running {
            match_count(calls, evaluators);
        }
    }
    calls.retain(|call| !matches!(call, Call::MayRest));
}

fn match_count(calls: &mut Calls, evaluators: usize) {
    let entries = calls.iter().filter(|call| matches!(call, Call::Entry)).count();
    // The innermost evaluator is returning.
    if evaluators == entries + 1 {
        calls.insert(0, Call::Entry);
    }
    // `sort` and XS keep a callback's frame while they do their own work.
    for _ in evaluators..entries {
        let rests = |&at: &usize| {
            let is_alone = at == 0 || matches!(calls[at - 1], Call::Entry);
            is_alone && matches!(calls[at..], [Call::Frame(_), Call::MayRest, Call::Entry, ..])
        };
        let Some(at) = (0..calls.len()).find(rests) else { return };
        calls.drain(at..at + 3);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Address, Function, Origin, UserFrame};

    /// Innermost first. Natively `E` is the evaluator, `R` runs the program and `~` is a cut. Among
    /// the calls a letter is a frame, a full stop is an entry, and a question mark lets it rest.
    fn reconciled(native: &str, calls: &str) -> String {
        let frame = |letter| UserFrame {
            address: Address(u64::from(letter)),
            stack_pointer: None,
            origin: Origin::File,
        };
        let call = |symbol| match symbol {
            '.' => Call::Entry,
            '?' => Call::MayRest,
            _ => Call::Frame(Function::called(symbol).into()),
        };
        let (mut calls, mut end) = (calls.chars().map(call).collect(), WalkEnd::Root);
        reconcile(Sides {
            native: &mut native.bytes().map(frame).collect(),
            is_native_whole: !native.ends_with('~'),
            calls: &mut calls,
            end: &mut end,
            is_evaluator: &|it| it.address.0 == u64::from(b'E'),
            runs_program: &|it| it.address.0 == u64::from(b'R'),
        });
        let symbol = |call: &Call| match call {
            Call::Frame(line) => line.function.name.clone(),
            _ => ".".into(),
        };
        calls.iter().map(symbol).chain((end == WalkEnd::Broken).then(|| "broken".into())).collect()
    }

    #[test]
    fn a_callback_at_rest_is_left_out() {
        assert_eq!(reconciled("ExER", "b?.am."), "b.am.");
        assert_eq!(reconciled("xER", "b?.am."), "am.");
        assert_eq!(reconciled("ExxER", "d.b?.am."), "d.am.");
        assert_eq!(reconciled("xER~", "b?.am."), "am.");
    }

    #[test]
    fn an_evaluator_may_have_no_entry_of_its_own() {
        assert_eq!(reconciled("EExER", "b.am."), "b.am.");
        assert_eq!(reconciled("ExER~", "am."), ".am.");
    }

    #[test]
    fn the_main_program_needs_its_runner() {
        assert_eq!(reconciled("Ex", "b.m."), "b.");
        assert_eq!(reconciled("Ex~", "b.am."), "b.a.");
        assert_eq!(reconciled("x", "m."), "");
        assert_eq!(reconciled("xR", "am."), "broken");
    }
}
