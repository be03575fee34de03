//! The walk, on stacks written out as arrays.

use proptest::prelude::*;

use super::*;
use crate::arch::x86_64::registers::SP;
use crate::model::{
    Address, CfiSection, ElfAddress, FileInfo, FileOffset, FrameShape, Segment, UnwindTables,
    UserFrame, UserStack, limits,
};

const TOP: u64 = 0x7000_0000;
/// Code is laid out by rule: each 0x100 bytes from 0x1000 on have the next one.
const FRAMELESS: u64 = 0x1010;
const LINKED: u64 = 0x1110;
const ROOT: u64 = 0x1210;
const NO_RULE: u64 = 0x1310;
const SIGNAL: u64 = 0x1410;

fn code(Site { address, .. }: Site) -> Code {
    let frameless = Rule::Simple(SimpleRule {
        cfa_register: SP,
        cfa_offset: 8,
        return_address: 1,
        saved: [0; _],
    });
    let rules =
        [frameless, Rule::Shape(FrameShape::Linked), Rule::ROOT, Rule::UNKNOWN, Rule::Signal];
    let rule = rules.get((address.0 / 0x100).wrapping_sub(0x10) as usize);
    rule.cloned().map_or(Code::Unmapped, Code::Mapped)
}

struct WithShortCut;

impl Source for WithShortCut {
    fn code(&mut self, site: Site) -> Code {
        code(site)
    }

    fn simple_rule(&self, address: Address) -> Option<SimpleRule> {
        let Code::Mapped(Rule::Simple(rule)) = code(Site { address, ..Site::default() }) else {
            return None;
        };
        Some(rule)
    }
}

/// The short cut must change nothing.
fn walk(stack: &UserStack) -> (Vec<u64>, End) {
    let (mut frames, mut by_short_cut) = (Vec::new(), Vec::new());
    let end = unwind(stack, &mut frames, &mut code);
    assert_eq!(unwind(stack, &mut by_short_cut, &mut WithShortCut), end);
    let places = |frames: &[UserFrame]| {
        frames.iter().map(|it| (it.address, it.stack_pointer)).collect::<Vec<_>>()
    };
    assert_eq!(places(&by_short_cut), places(&frames));
    (frames.iter().map(|frame| frame.address.0).collect(), end)
}

/// A leaf that sets up no frame keeps its caller, and callers point inside their calls.
#[test]
fn a_frameless_leaf_keeps_its_caller() {
    let stack = stack_at(FRAMELESS, TOP, TOP + 16, &[LINKED, 0xdead, 0, ROOT]);
    assert_eq!(walk(&stack), (vec![FRAMELESS, LINKED - 1, ROOT - 1], End::Root));
}

/// Data where a return address should be ends the stack, and does not become a frame.
#[test]
fn no_frame_is_invented() {
    assert_eq!(walk(&stack_at(FRAMELESS, TOP, 0, &[0xdead])), (vec![FRAMELESS], End::Truncated));
    assert_eq!(walk(&stack_at(NO_RULE, TOP, 0, &[ROOT, ROOT])), (vec![NO_RULE], End::Truncated));
}

/// The zeros that stand for an unreadable page are not taken for the end of the stack.
#[test]
fn a_hole_is_not_read() {
    let mut stack = stack_at(FRAMELESS, TOP, 0, &[0]);
    stack.memory[0].holes = 1;
    assert_eq!(walk(&stack), (vec![FRAMELESS], End::Truncated));
}

/// The interrupted code's address is exact, whether or not the trampoline has unwind information.
#[test]
fn signal_frames_are_crossed() {
    for trampoline in [SIGNAL, NO_RULE] {
        let mut context = [0; 24];
        (context[0], context[5 + 15], context[5 + 16], context[5 + 18]) =
            (7, TOP + 25 * 8, FRAMELESS, 0x2b << 48 | 0x33);
        let stack = stack_at(FRAMELESS, TOP, 0, &[&[trampoline][..], &context, &[ROOT]].concat());
        assert_eq!(walk(&stack), (vec![FRAMELESS, trampoline, FRAMELESS, ROOT - 1], End::Root));
    }
}

/// Past the snapshot, the kernel's walk is used for as long as frames keep their links.
#[test]
fn the_kernels_walk_continues_a_snapshot() {
    let with_chain = |chain: &[u64]| UserStack {
        chain: chain.into(),
        ..stack_at(LINKED, TOP, TOP, &[TOP + 0x10_0000, LINKED + 2])
    };
    assert_eq!(
        walk(&with_chain(&[LINKED, LINKED + 2, LINKED + 4, ROOT])),
        (vec![LINKED, LINKED + 1, LINKED + 3, ROOT - 1], End::Root)
    );
    assert_eq!(
        walk(&with_chain(&[LINKED, LINKED + 2, FRAMELESS, ROOT])),
        (vec![LINKED, LINKED + 1, FRAMELESS - 1], End::Truncated)
    );
}

/// The limit on frames is above 1,024, and a deeper stack says that it was cut.
#[test]
fn depth_is_limited() {
    let of_depth = |depth: usize| {
        walk(&stack_at(FRAMELESS, TOP, 0, &[vec![FRAMELESS; depth], vec![ROOT]].concat()))
    };
    assert_eq!(of_depth(1500).1, End::Root);
    let (frames, end) = of_depth(5000);
    assert_eq!((frames.len(), end), (limits::STACK_FRAMES, End::Truncated));
}

proptest! {
    #![proptest_config(crate::model::seeded())]

    /// Whatever a stack holds, the walk ends, and every caller is in mapped code.
    #[test]
    fn hostile_stacks_yield_only_code(
        words in prop::collection::vec(prop_oneof![0x1000..0x1500u64, (0..64u64).prop_map(|word| TOP + word * 8), any::<u64>()], 0..64),
        leaf in 0x1000..0x1500u64,
        fp in prop_oneof![Just(TOP), any::<u64>()],
    ) {
        let (frames, _) = walk(&stack_at(leaf, TOP, fp, &words));
        prop_assert!(frames.iter().all(|frame| (0x1000..=0x1500).contains(frame)));
    }

    /// Whatever instructions a function's unwind entry holds, the walk keeps its leaf and ends.
    #[test]
    fn hostile_unwind_instructions_are_survived(instructions in prop::collection::vec(prop_oneof![0u8..0x18, any::<u8>()], 0..48)) {
        // Version 1, no augmentation, alignments 1 and -8, then "the CFA is rsp + 8, rip below it".
        let common = [&[14, 0, 0, 0, 0, 0, 0, 0][..], &[1, 0, 1, 0x78, 16, 0x0c, 7, 8, 0x90, 1]].concat();
        let length = 20 + instructions.len() as u32;
        let entry = [&length.to_le_bytes()[..], &22u32.to_le_bytes(), &0x1000u64.to_le_bytes(), &0x100u64.to_le_bytes(), &instructions].concat();
        let eh_frame = CfiSection { address: ElfAddress(0), bytes: [common, entry].concat().into(), index: vec![(0x1000, 18)] };
        let mut unwinder = FileUnwinder::new(UnwindTables { eh_frame, ..UnwindTables::default() });
        let file = FileInfo { segments: vec![Segment { offset: FileOffset(0), address: ElfAddress(0), size: 0x2000 }], ..FileInfo::default() };
        let mut frames = Vec::new();
        unwind(&stack_at(0x1010, TOP, 1, &[0x1020; 4]), &mut frames, &mut |site: Site| {
            let (Answer::Rule(rule) | Answer::Unproven(rule, _)) = unwinder.rule(&file, FileOffset(site.address.0), site);
            Code::Mapped(rule)
        });
        prop_assert_eq!(frames.first().map(|frame| frame.address), Some(Address(0x1010)));
        prop_assert!(!instructions.iter().all(|&byte| byte == 0) || frames.len() == 5);
    }
}
