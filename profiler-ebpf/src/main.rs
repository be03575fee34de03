//! The BPF programs of nsprof. `cargo xtask build-ebpf` builds them; for any other target this
//! crate is empty, so that workspace-wide commands work.
#![cfg_attr(target_arch = "bpf", no_std, no_main, feature(asm_experimental_arch))]
#![allow(unsafe_code, reason = "every BPF helper is an unsafe call")]

#[cfg(target_arch = "bpf")]
mod bpf;

#[cfg(not(target_arch = "bpf"))]
fn main() {}
