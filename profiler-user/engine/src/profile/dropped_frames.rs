//! A file's `drop_frames` and `keep_frames`, by which an allocator's own frames give their values
//! to its caller.

use anyhow::{Result, bail, ensure};
use foldhash::HashMap;
use regex::bytes::{Regex, RegexBuilder};

use super::Parsed;
use crate::model::limits;

/// An expression is compiled within the first of these powers of two, in bytes, that has room for it.
const SIZES: std::ops::RangeInclusive<u32> = 10..=18;
/// At worst a match takes as long as the expression's size times the name's length.
const MOST_WORK: u64 = 1 << 36;

#[derive(Clone, Copy, PartialEq)]
enum Cut {
    Nothing,
    /// Some inlined calls are gone, and so is whatever they called.
    Callees,
    Whole,
}

impl Parsed {
    /// Takes the expressions as indices of strings. As in pprof, one that is malformed drops nothing.
    pub(super) fn drop_frames(&mut self, dropped: i64, kept: i64) -> Result<()> {
        let [dropped, kept] = [dropped, kept].map(|index| self.string(index));
        if dropped.is_empty() {
            return Ok(());
        }
        let (Some((dropped, one)), Some((kept, other))) = (compiled(dropped)?, compiled(kept)?)
        else {
            return Ok(());
        };
        let names = self.functions.iter().map(|it| (it.name, bare(self.string(it.name))));
        let names: HashMap<_, _> = names.filter(|(_, name)| !name.is_empty()).collect();
        let bytes: u64 = names.values().map(|name| name.len() as u64).sum();
        ensure!(
            bytes.saturating_mul(one + other) <= MOST_WORK,
            "its drop_frames and keep_frames are too large to try on {bytes} bytes of names"
        );
        let is_dropped = |name: &[u8]| dropped.is_match(name) && !kept.is_match(name);
        let verdicts: HashMap<_, _> =
            names.into_iter().map(|(index, name)| (index, is_dropped(name.as_bytes()))).collect();

        let mut cuts = Vec::with_capacity(self.locations.len());
        for location in &mut self.locations {
            let lines = &self.lines[location.lines.start as usize..location.lines.end as usize];
            let outermost = lines.iter().rposition(|&(function, _)| {
                verdicts.get(&self.functions[function as usize].name) == Some(&true)
            });
            cuts.push(match outermost {
                None => Cut::Nothing,
                Some(at) if at + 1 == lines.len() => Cut::Whole,
                Some(at) => {
                    location.lines.start += at as u32 + 1;
                    Cut::Callees
                }
            });
        }
        for sample in &mut self.samples {
            let from_root =
                sample.stack.clone().rev().map(|at| (at, cuts[self.stacks[at as usize] as usize]));
            // Frames at the root stay, or nothing would be left.
            let mut inner = from_root.skip_while(|(_, cut)| *cut != Cut::Nothing);
            if let Some((at, cut)) = inner.find(|(_, cut)| *cut != Cut::Nothing) {
                sample.stack.start = at + u32::from(cut == Cut::Whole);
            }
        }
        Ok(())
    }
}

/// An expression for whole names, and a bound on its size. Classes are ASCII's, as Go's are.
fn compiled(expression: &str) -> Result<Option<(Regex, u64)>> {
    // A longer string was cut when it was read.
    if expression.len() < limits::NAME_BYTES {
        let mut builder = RegexBuilder::new(&format!("^({expression})$"));
        for power in SIZES {
            match builder.unicode(false).size_limit(1 << power).build() {
                Ok(regex) => return Ok(Some((regex, 1 << power))),
                Err(regex::Error::CompiledTooBig(_)) => {}
                Err(_) => return Ok(None),
            }
        }
    }
    bail!("its drop_frames or keep_frames is too large an expression")
}

/// A name without its parameters, and without the dot that PowerPC puts before it.
fn bare(name: &str) -> &str {
    let name = name.strip_prefix('.').unwrap_or(name);
    let parameters =
        name.match_indices('(').map(|(at, _)| name.split_at(at)).find(|(before, rest)| {
            let is_operator = before.ends_with("operator") && rest.starts_with("()");
            !is_operator && !rest.starts_with("(anonymous namespace)")
        });
    parameters.map_or(name, |(before, _)| before)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::profile::example;

    /// The stack that is left. A `+` joins a function to one that is inlined in it.
    fn left(stack: &str, dropped: &str, kept: &str) -> Result<String> {
        let mut profile = example::profile(0, 1, &[(&stack.replace('+', ";"), "", 1)]);
        let (mut ids, mut joined) = (profile.sample[0].location_id.clone(), Vec::new());
        for frame in stack.split(';') {
            let inlined = ids.split_off(ids.len() - frame.split('+').count());
            let lines = inlined.iter().map(|&id| profile.location[id as usize - 1].line[0].clone());
            profile.location[inlined[0] as usize - 1].line = lines.collect();
            joined.insert(0, inlined[0]);
        }
        profile.sample[0].location_id = joined;
        let mut parsed = Parsed::of(&profile)?;
        let [dropped, kept] = [dropped, kept].map(|it| parsed.strings.push(it.as_bytes()));
        parsed.drop_frames(dropped, kept)?;
        let locations = parsed.stack(&parsed.samples[0]).iter();
        let lines = locations.flat_map(|&it| parsed.lines(&parsed.locations[it as usize]));
        let names = lines.rev().map(|it| parsed.string(parsed.functions[it.0 as usize].name));
        Ok(names.collect::<Vec<_>>().join(";"))
    }

    #[test]
    fn a_dropped_frame_takes_its_callees_with_it() {
        for (stack, dropped, kept, expected) in [
            ("main;xmalloc;malloc(int);brk", "malloc|free", "", "main;xmalloc"),
            ("main;a1;a2;b", "a.", "a1", "main;a1"),
            ("main;f+new+g;brk", "new", "", "main;f"),
            ("a1;main;a2", "a.", "", "a1;main"),
            ("main;(anonymous namespace)::A::operator()(int)", r".*A::operator\(\)", "", "main"),
            ("main;f", "f|[", "", "main;f"),
        ] {
            assert_eq!(left(stack, dropped, kept).unwrap(), expected, "{dropped}");
        }
    }

    #[test]
    fn an_expression_may_cost_only_so_much() {
        let fault = |stack: &str, dropped: &str| left(stack, dropped, "").unwrap_err().to_string();
        assert!(fault("main", "(a{999}){999}").contains("too large an expression"));
        assert!(fault("main", &"|".repeat(limits::NAME_BYTES)).contains("too large an expression"));
        let long: Vec<_> = (0..99).map(|it| format!("{it:a<16000}")).collect();
        assert!(fault(&long.join(";"), ".*a(.{40}){40}").contains("too large to try"));
    }

    proptest! {
        #![proptest_config(crate::model::seeded())]

        #[test]
        fn the_root_always_stays(stack in "[ab](;[abc]){0,5}", dropped in "[abc.*|()]{0,5}", kept in "[abc]?") {
            let left = left(&stack, &dropped, &kept).unwrap();
            prop_assert!(!left.is_empty() && stack.starts_with(&left));
        }
    }
}
