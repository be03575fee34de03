mod arch;
mod cgroups;
mod description;
mod events;
mod hooks;
mod identity;
mod launches;
mod losses;
mod memory;
mod modules;
mod record;
mod run_queue;
mod runtimes;
mod sample;
mod settings;
mod stack_ids;
mod symbols;
mod target;
mod user_memory;
mod vitals;

/// The helpers that read memory and walk stacks are for GPL-compatible programs only.
#[unsafe(link_section = "license")]
#[unsafe(no_mangle)]
static LICENSE: [u8; 13] = *b"Dual MIT/GPL\0";

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // The verifier refuses a program that can get here.
    loop {}
}
