//! A Go program is an ELF file. What sets this target apart is its seeds.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    nsprof::fuzzing::elf(bytes);
});
