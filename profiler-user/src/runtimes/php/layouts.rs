//! Written by `cargo xtask layouts`.

use super::abi::Layout;

pub const LAYOUTS: [((u8, u8), Layout); 5] = [
    ((8, 0), Layout { current_frame: 488, instruction_count: 68, instructions: 72, file: 144, first_line: 152 }),
    ((8, 1), Layout { current_frame: 488, instruction_count: 68, instructions: 72, file: 144, first_line: 152 }),
    ((8, 2), Layout { current_frame: 488, instruction_count: 80, instructions: 88, file: 152, first_line: 160 }),
    ((8, 4), Layout { current_frame: 488, instruction_count: 96, instructions: 104, file: 168, first_line: 176 }),
    ((8, 5), Layout { current_frame: 512, instruction_count: 96, instructions: 104, file: 168, first_line: 176 }),
];
