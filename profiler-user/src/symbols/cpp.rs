//! C++ names, by `cpp_demangle`, with repairs where it parts from c++filt.

use std::borrow::Cow;

use cpp_demangle::{BorrowedSymbol, DemangleOptions, ParseOptions, Symbol};
use nix::sys::signal::{SigEvent, SigevNotify, Signal};
use nix::sys::timer::{Expiration, Timer, TimerSetTimeFlags};
use nix::time::ClockId;

use super::demangle::Bounded;
use crate::model::limits;

/// Levels of the grammar, of which a level of templates takes about four.
const DEPTH: u32 = 256;
/// The cast that stands in for `TYPE::NAME`: as it is mangled, and as it is printed.
const CAST: (&str, &str) = ("rc", "reinterpret_cast<");

/// What the library leaves of an empty parameter pack, and what belongs there.
const EMPTY_PACKS: [(&str, &str); 4] =
    [(", >", ">"), (", &&)", ")"), (", &)", ")"), (">(&&)", ">()")];

/// The name and parameters. If only the name can be read, `(...)` stands for the parameters.
pub fn demangled(symbol: &str) -> Option<String> {
    if symbol.contains("cv") && applied_parameters(symbol) > limits::AMBIGUOUS_TEMPLATES {
        return None;
    }
    let _deadline = end_process_if_endless();
    let mut spellings = vec![with_casts(symbol, false), with_casts(symbol, true), symbol.into()];
    spellings.dedup();
    let whole = spellings.iter().find_map(|spelling| {
        let name = constructor_template(spelling).or_else(|| print(&parse(spelling)?, bare()))?;
        if spelling == symbol { Some(name) } else { without_casts(name) }
    });
    let name = whole.or_else(|| {
        let name = print(&parse_start(symbol)?.0, bare().no_params())?;
        let suffix = symbol.find('.').and_then(|at| symbol.get(at..)).unwrap_or_default();
        Some(format!("{name}(...){suffix}"))
    })?;
    Some(EMPTY_PACKS.iter().fold(name, |name, (left, right)| name.replace(left, right)))
}

/// The library backtracks without bound and cannot be interrupted, so the worker has to go: the pool
/// takes SIGALRM for a file past its limits. If there is no timer to be had, the job's own limit holds.
fn end_process_if_endless() -> nix::Result<Timer> {
    let alarm = SigEvent::new(SigevNotify::SigevSignal { signal: Signal::SIGALRM, si_value: 0 });
    let mut timer = Timer::new(ClockId::CLOCK_THREAD_CPUTIME_ID, alarm)?;
    timer.set(Expiration::OneShot(limits::DEMANGLING.into()), TimerSetTimeFlags::empty())?;
    Ok(timer)
}

/// How often a template parameter has arguments of its own. In a conversion operator the library
/// parses those twice, so nesting them takes exponential time.
fn applied_parameters(symbol: &str) -> usize {
    let is_number = |letter: char| letter.is_ascii_digit() || letter == 'n';
    let is_applied = |rest: &&str| rest.trim_start_matches(is_number).starts_with("_I");
    symbol.split('T').skip(1).filter(is_applied).count()
}

fn parse(symbol: &str) -> Option<BorrowedSymbol<'_>> {
    parse_start(symbol).filter(|(_, rest)| rest.is_empty()).map(|(parsed, _)| parsed)
}

fn parse_start(symbol: &str) -> Option<(BorrowedSymbol<'_>, &[u8])> {
    Symbol::with_tail_and_options(symbol, &ParseOptions::default().recursion_limit(DEPTH)).ok()
}

fn bare() -> DemangleOptions {
    DemangleOptions::new().no_return_type()
}

fn print(symbol: &BorrowedSymbol, options: DemangleOptions) -> Option<String> {
    let mut name = Bounded::default();
    symbol.structured_demangle(&mut name, &options.recursion_limit(DEPTH)).ok()?;
    Some(name.0)
}

/// The library takes a constructor template's first parameter for a return type, and hides it. So
/// it is given a `void` to hide.
fn constructor_template(symbol: &str) -> Option<String> {
    let may_be_one = ["C1I", "C2I", "C3I", "C4I"].iter().any(|mark| symbol.contains(mark));
    let parsed = may_be_one.then(|| parse(symbol))??;
    if print(&parsed, DemangleOptions::new()) != print(&parsed, bare()) {
        return None;
    }
    // Without `_Z`, the name parses as a type, and the parameters are left over.
    let (_, parameters) = parse_start(symbol.strip_prefix("_Z")?)?;
    let (name, parameters) = symbol.split_at_checked(symbol.len() - parameters.len())?;
    let respelled = format!("{name}v{parameters}");
    print(&parse(&respelled)?, bare()).filter(|name| !name.contains("(void, "))
}

/// GCC mangles `TYPE::NAME` in an expression as `sr TYPE NAME`, for any type. The library knows only
/// the standard's form, which counts back-references in another way. A cast has GCC's very shape.
///
/// A type that starts with its length looks like the standard's form, so `unqualified` is a guess.
fn with_casts(symbol: &str, unqualified: bool) -> Cow<'_, str> {
    let mut respelled = Cow::from(symbol);
    let mut at = 0;
    while let Some(rest) = symbol.as_bytes().get(at..).filter(|rest| !rest.is_empty()) {
        if let [b's', b'r', next, ..] = rest
            && (matches!(next, b'S' | b'N') || (unqualified && next.is_ascii_digit()))
        {
            respelled.to_mut().replace_range(at..at + 2, CAST.0);
        }
        at = at.saturating_add(token_bytes(rest));
    }
    respelled
}

/// Enough of the grammar to step over identifiers, and over numbers that are no identifier's length.
fn token_bytes(rest: &[u8]) -> usize {
    let run = |from: usize, is_part: fn(&u8) -> bool| {
        from + rest.iter().skip(from).take(8).take_while(|byte| is_part(byte)).count()
    };
    let closed = |end: usize, by: u8| if rest.get(end) == Some(&by) { end + 1 } else { 1 };
    match rest {
        [b'S', ..] => closed(run(1, |it| it.is_ascii_digit() || it.is_ascii_uppercase()), b'_'),
        [b'T' | b'A', ..] => closed(run(1, u8::is_ascii_digit), b'_'),
        [b'f', b'p', ..] | [b'U', b't', ..] => closed(run(2, u8::is_ascii_digit), b'_'),
        [b'L', b'a'..=b'z', ..] => rest.iter().position(|&byte| byte == b'E').unwrap_or(1),
        [b'C' | b'D', b'0'..=b'5', ..] => 2,
        // The value of an enumerator, and the number of a lambda.
        [b'0'..=b'9', b'E', b'A'..=b'Z', ..] | [b'0'..=b'9', b'_', b'A'..=b'Z', ..] => 1,
        [b'1'..=b'9', ..] => {
            let digits = run(0, u8::is_ascii_digit);
            let length =
                rest.iter().take(digits).fold(0, |sum, it| sum * 10 + usize::from(it - b'0'));
            digits + length
        }
        _ => 1,
    }
}

/// Turns each `reinterpret_cast<TYPE>(NAME)` back into `TYPE::NAME`.
fn without_casts(mut name: String) -> Option<String> {
    while let Some((before, cast)) = name.rsplit_once(CAST.1) {
        let (scope, rest) = split_at_closing(cast, ['<', '>'])?;
        let (member, after) = split_at_closing(rest.strip_prefix('(')?, ['(', ')'])?;
        name = format!("{before}{}::{member}{after}", scope.trim_end());
    }
    Some(name)
}

/// The text before and after the bracket that closes one which is already open.
fn split_at_closing(text: &str, [open, close]: [char; 2]) -> Option<(&str, &str)> {
    let mut depth = 1;
    text.split_once(|letter| {
        depth += i32::from(letter == open) - i32::from(letter == close);
        depth == 0
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const CASES: [(&str, &str); 7] = [
        (
            "_ZSt9__fill_a1IPbbEN9__gnu_cxx11__enable_ifIXsrSt11__is_scalarIT0_E7__valueEvE6__typeET_S8_RKS4_",
            "std::__fill_a1<bool*, bool>(bool*, bool*, bool const&)",
        ),
        (
            "_Z5srSetIiEv4FlagIXsrSt7is_enumIT_E5valueEES2_",
            "srSet<int>(Flag<std::is_enum<int>::value>, int)",
        ),
        (
            "_ZNSaIPlEC1IlEERKSaIT_E",
            "std::allocator<long*>::allocator<long>(std::allocator<long> const&)",
        ),
        ("_ZN3BoxC1IiEEv", "Box::Box<int>()"),
        ("_ZN4AC1I3getEi", "AC1I::get(int)"),
        ("_Z4makeIiJEEvT_DpOT0_", "make<int>(int)"),
        ("_ZN2ns3hotEi?", "ns::hot(...)"),
    ];

    /// But for the last, these are c++filt's readings without the return type.
    #[test]
    fn what_the_library_misreads_is_repaired() {
        for (symbol, name) in CASES {
            assert_eq!(demangled(symbol).as_deref(), Some(name));
        }
    }

    #[test]
    fn deep_templates_are_read_and_endless_ones_are_not() {
        let nested = |depth| format!("_Z1f{}i{}", "1AI".repeat(depth), "E".repeat(depth));
        // Names are read on a main thread, which has more stack than a test gets.
        let as_main = std::thread::Builder::new().stack_size(8 << 20);
        let read = as_main.spawn(move || [30, 4000].map(|depth| demangled(&nested(depth))));
        let [deep, endless] = read.unwrap().join().unwrap();
        assert_eq!((deep.unwrap().matches("A<").count(), endless), (30, None));
        assert_eq!(demangled(&format!("_Z1f{}", "N1AcvT_I".repeat(60))), None);
    }

    proptest! {
        #![proptest_config(crate::model::seeded())]

        #[test]
        fn damaged_symbols_are_survived(case in 0..CASES.len(), at in 2..100usize, junk in "(sr|S|_|E|I|9|L|é|C1I){0,12}") {
            let mut symbol = CASES[case].0.to_owned();
            symbol.insert_str(at.min(symbol.len()), &junk);
            prop_assert_eq!(with_casts(&symbol, true).len(), symbol.len());
            prop_assert!(demangled(&symbol).is_none_or(|name| !name.contains(CAST.1)));
        }
    }
}
