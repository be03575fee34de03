//! Which PHP a file holds, and where that one keeps what we read.

use super::layouts::LAYOUTS;
use super::x86_64;
use crate::binary::Elf;
use crate::model::{ElfAddress, Readable, Recognised, Uninterpreted};
use crate::runtimes::evaluators::Functions;
use crate::walkers::php::abi::Layout;

/// No symbol has the version, but every build has this header to send.
const HEADER: &[u8] = b"X-Powered-By: PHP/";
/// Neither Debian nor conda-forge has this release, so these are counted from its `zend_compile.h`.
const IN_8_3: ((u8, u8), Layout) = (
    (8, 3),
    Layout {
        current_frame: 488,
        instruction_count: 76,
        instructions: 80,
        file: 144,
        first_line: 152,
    },
);

pub fn recognise(file: &Elf) -> Option<Recognised> {
    let evaluator = file.exported("execute_ex")?;
    let globals = file.exported("executor_globals");
    if globals.is_none() {
        file.exported("executor_globals_offset")?;
    }
    let [major, minor, patch] = version(file).unwrap_or_default();
    let layout = LAYOUTS.iter().chain([&IN_8_3]).find(|(release, _)| *release == (major, minor));
    let readable = layout.ok_or(Uninterpreted::UnknownVersion).and_then(|(_, layout)| {
        let functions = Functions::of(file);
        let found = globals.zip(functions.at(evaluator));
        let (globals, evaluator) = found.ok_or(Uninterpreted::UnknownBuild)?;
        let generated_frames = x86_64::compiled_frames(functions.code(&evaluator));
        Ok(Readable {
            base: ElfAddress(globals),
            settings: bytemuck::bytes_of(layout).to_vec(),
            evaluator: Some(functions.with_cold_part(evaluator)),
            generated_frames,
            ..Readable::default()
        })
    });
    let kind = if globals.is_none() { ", thread-safe" } else { "" };
    Some(Recognised { title: format!("PHP {major}.{minor}.{patch}{kind}"), readable })
}

fn version(file: &Elf) -> Option<[u8; 3]> {
    let (_, constants) = file.section(".rodata").ok()?;
    let after = &constants[memchr::memmem::find(&constants, HEADER)? + HEADER.len()..];
    let parts = after.get(..12).unwrap_or(after).split(|byte| !byte.is_ascii_digit());
    let numbers = parts.take(3).map(|digits| str::from_utf8(digits).ok()?.parse().ok());
    numbers.collect::<Option<Vec<u8>>>()?.try_into().ok()
}
