//! What Perl's machine code shows.

use iced_x86::FlowControl;

use crate::arch::Code;

/// Where its direct calls and jumps lead.
pub fn targets(code: Code) -> impl Iterator<Item = u64> {
    code.sweep(code.start).map(|it| it.near_branch_target()).filter(|&target| target != 0)
}

/// Whether it calls a function that it has been given, and not only those of other files.
pub fn calls_a_pointer(code: Code) -> bool {
    let mut calls =
        code.sweep(code.start).filter(|it| it.flow_control() == FlowControl::IndirectCall);
    calls.any(|it| !it.is_ip_rel_memory_operand())
}
