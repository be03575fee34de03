//! x86-64.

pub mod epilogue;
mod go;
#[cfg(target_arch = "x86_64")]
pub(super) mod host;
mod prologue;
pub mod registers;
mod stubs;

use super::Processor;

pub static PROCESSOR: Processor = Processor {
    fp: registers::FP,
    sp: registers::SP,
    ip: registers::IP,
    link: None,
    runtime_register: 13,
    callee_saved: &[3, registers::FP, 12, 13, 14, 15],
    in_pt_regs: &registers::IN_PT_REGS,
    user_mode: (17, 0xffff, registers::USER_CS),
    at_entry: registers::AT_ENTRY,
    dwarf_vendor: gimli::Vendor::Default,
    has_signatures: false,
    is_new_thread: |_| false,
    signal_slot: registers::signal_slot,
    is_signal_frame: registers::is_signal_frame,
    go_frame: go::frame,
    go_saved_for_c: go::saved_for_c,
    tracer: || Box::new(prologue::Tracer::new()),
    begins_with_system_call: prologue::begins_with_system_call,
    self_contained: prologue::self_contained,
    trace_to_return: epilogue::trace,
    stubs: stubs::FORMAT,
    stub_shapes: stubs::stub_shapes,
};
