//! Any bytes as V8's heap, and as the stamps of a stack, for the fuzzer and the property test.

use super::functions::FunctionId;
use super::known::Known;
use super::layout::Layout;
use super::reading::{Wanted, read_twice};
use super::walk::{Markers, Stamps, Walk};
use crate::model::Time;
use crate::unwind::{self, Code, Site, stack_at};

/// Returns the number of frames that were walked.
pub fn read_any_heap(bytes: &[u8]) -> Option<usize> {
    let (&choice, memory) = bytes.split_first()?;
    // Every type has the number 0, which is also a string's, so that most objects pass for any.
    let major_version = 10 + u32::from(choice % 5);
    let layout = Layout { major_version, shared_scope: 16, ..Layout::default() };
    let stamps = Stamps::new(memory);
    let wanted = Wanted {
        scripts_root: Some(0),
        functions: (0..4).map(|literal| (FunctionId { script: 0, literal }, 1)).collect(),
        addresses: [0x100].into(),
        compilations: [0x100].into(),
        ..Wanted::default()
    };
    let mut known = Known::default();
    known.learn(read_twice(&memory, &layout, &wanted));
    let words: Vec<u64> = memory.as_chunks().0.iter().map(|&it| u64::from_le_bytes(it)).collect();
    let stack = stack_at(*words.first()?, 0, *words.get(1)?, &words);
    let markers = Markers::default();
    let walk = Walk {
        layout: &layout,
        known: &known,
        markers: &markers,
        stack: &stack,
        stamps,
        time: Time::default(),
        may_ask: &|_| false,
    };
    let mut frames = Vec::new();
    unwind::unwind(&stack, &mut frames, &mut |site: Site| {
        let code =
            if site.address.0 & 0x200 == 0 { walk.generated(site) } else { walk.builtin(site) };
        code.unwrap_or(Code::Pending)
    });
    known.shrink(0);
    Some(frames.len())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use crate::model::limits;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 32, ..crate::model::seeded() })]

        /// Words that are small pointers and small integers lead somewhere.
        #[test]
        fn any_heap_gives_a_bounded_stack(choice: u8, words in prop::collection::vec((0..64u64, any::<bool>()), 2..64)) {
            let word = |(number, is_pointer)| if is_pointer { number * 8 + 1 } else { number << 32 };
            let memory = words.into_iter().map(word).flat_map(u64::to_le_bytes);
            let frames = super::read_any_heap(&Vec::from_iter([choice].into_iter().chain(memory)));
            prop_assert!((Some(1)..=Some(limits::STACK_FRAMES)).contains(&frames));
        }
    }
}
