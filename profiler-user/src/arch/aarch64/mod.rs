//! arm64.

mod decode;
mod epilogue;
mod go;
#[cfg(target_arch = "aarch64")]
pub(super) mod host;
mod prologue;
mod registers;
mod stubs;
#[cfg(test)]
mod tests;

use super::Processor;

pub static PROCESSOR: Processor = Processor {
    fp: registers::FP,
    sp: registers::SP,
    ip: registers::IP,
    link: Some(registers::LR),
    runtime_register: 26,
    callee_saved: &[19, 20, 21, 22, 23, 24, 25, 26, 27, 28, registers::FP],
    in_pt_regs: &registers::IN_PT_REGS,
    user_mode: (33, 0x1f, 0),
    at_entry: registers::AT_ENTRY,
    dwarf_vendor: gimli::Vendor::AArch64,
    has_signatures: true,
    is_new_thread: registers::is_new_thread,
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

/// Pointer authentication signs a return address in bits that depend on the kernel's build, and the
/// processor knows which.
#[cfg(target_arch = "aarch64")]
#[allow(unsafe_code, reason = "one instruction")]
#[inline]
pub fn without_signature(mut return_address: u64) -> u64 {
    // SAFETY: this is `xpaclri`, which does nothing on a processor that has no signatures.
    unsafe {
        std::arch::asm!("hint #7", inout("lr") return_address, options(pure, nomem, nostack))
    };
    return_address
}

/// A capture is of a kernel with 48-bit addresses.
#[cfg(not(target_arch = "aarch64"))]
pub fn without_signature(return_address: u64) -> u64 {
    return_address & u64::MAX >> 16
}
