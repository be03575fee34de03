#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    assert!(nsprof::fuzzing::parked(bytes));
});
