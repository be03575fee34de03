//! Any bytes as a JVM's memory and as a stack in it, for the fuzzer and the property test.

use super::known::{Known, Stamps};
use super::layout::{BlobLayout, MethodLayout};
use super::machine::Machine;
use super::reading::{Wanted, read_code, read_machine};
use super::tables::{Member, SYMBOLS, Tables};
use super::walk::{Markers, Walk};
use crate::model::Time;
use crate::unwind::{self, Code, Site, stack_at};

const CODE_CACHE: std::ops::Range<u64> = 0x100..0x1000;
const STACK: u64 = 0x7000;

/// Tables with all that the layouts ask for, and small members, which a fuzzer gets right sooner.
fn machine(major_version: u64) -> Machine {
    let mut tables = Tables::default();
    let (blobs, methods) = loop {
        let layouts = BlobLayout::of(&tables).and_then(|it| Ok((it, MethodLayout::of(&tables)?)));
        let missing = match layouts {
            Ok(layouts) => break layouts,
            Err(missing) => missing,
        };
        let is_byte =
            ["_used", "_length", "_index", "_size"].iter().any(|it| missing.ends_with(it));
        let member =
            Member::new(tables.members.len() as u64 * 2, if is_byte { "u1" } else { "short" });
        tables.sizes.insert(missing.clone(), 16);
        tables.members.insert(missing, member);
    };
    Machine {
        major_version,
        blobs,
        methods,
        code_cache: CODE_CACHE,
        heaps: vec![[CODE_CACHE.start, 0]],
        log2_segment_bytes: 7,
        interpreter: 0xf00..CODE_CACHE.end,
        interpreter_bytes: (0, Member::new(0, "int")),
        ..Machine::default()
    }
}

/// Returns the number of frames that were walked.
pub fn read_any_jvm(bytes: &[u8]) -> Option<usize> {
    let symbols: Vec<_> = (0..SYMBOLS.len() as u64).map(|it| it * 8).collect();
    let (&choice, memory) = bytes.split_first()?;
    if choice == 0 {
        return read_machine(&memory, &symbols, 0).ok().map(|_| 0);
    }
    let machine = machine([8, 17, 25][usize::from(choice) % 3]);
    let halves = memory.as_chunks().0.iter().rev().take(64);
    let words: Vec<u64> = halves.map(|&half| u16::from_le_bytes(half).into()).collect();
    let stack = stack_at(*words.first()?, STACK, *words.get(1)?, &words);
    let (markers, mut known) = (Markers::default(), Known::default());
    let mut frames = Vec::new();
    for is_final in [false, false, true] {
        let (stamps, mut wanted) = (Stamps::new(Time(0), &[]), Wanted::default());
        let walk = Walk {
            machine: &machine,
            known: &known,
            markers: &markers,
            stack: &stack,
            stamps,
            is_final,
        };
        let mut want = |need| wanted.add(need);
        walk.guess_needs(true, &mut want);
        unwind::unwind(&stack, &mut frames, &mut |site: Site| match walk
            .frame(site)
            .map_err(&mut want)
        {
            Ok((name, next)) => Code::Described(name, next),
            Err(()) => Code::Pending,
        });
        let mut reading = read_code(&memory, &machine, wanted)?;
        // The sample has no stamps, so any other count would leave all its frames in doubt.
        reading.moment.unloadings = 0;
        known.learn(reading);
    }
    known.shrink(0);
    Some(frames.len())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use crate::model::limits;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, ..crate::model::seeded() })]

        /// Small bytes make for pointers that lead somewhere.
        #[test]
        fn any_memory_gives_a_bounded_stack(choice in 1..4u8, memory in prop::collection::vec(0..16u8, 8..512)) {
            let frames = super::read_any_jvm(&[vec![choice], memory].concat());
            prop_assert!((Some(1)..=Some(limits::STACK_FRAMES)).contains(&frames), "{frames:?}");
        }
    }
}
