//! Written by `cargo xtask layouts`.

use super::abi::Layout;

/// Each holds from its release to the next one's, within a series.
pub const LAYOUTS: [([u8; 3], Layout); 5] = [
    ([3, 1, 0], Layout { context_thread: 48, thread_context: 40, frame_size: 64, location: 64, line_table: 120, first_line_shift: 1, definition_name: 32, last_operator: 169, singleton_flag: 4096, embedded_text: 16, class_form: 0, class_name: 0, class_attached: 0, thread_vm: 32, vm_shapes: 0, unused: 0 }),
    ([3, 2, 0], Layout { context_thread: 48, thread_context: 48, frame_size: 64, location: 64, line_table: 112, first_line_shift: 0, definition_name: 32, last_operator: 169, singleton_flag: 4096, embedded_text: 24, class_form: 1, class_name: 0, class_attached: 0, thread_vm: 32, vm_shapes: 376, unused: 0 }),
    ([3, 3, 0], Layout { context_thread: 48, thread_context: 48, frame_size: 56, location: 64, line_table: 112, first_line_shift: 0, definition_name: 32, last_operator: 169, singleton_flag: 4096, embedded_text: 24, class_form: 2, class_name: 152, class_attached: 128, thread_vm: 32, vm_shapes: 0, unused: 0 }),
    ([3, 4, 0], Layout { context_thread: 48, thread_context: 48, frame_size: 56, location: 64, line_table: 112, first_line_shift: 0, definition_name: 32, last_operator: 170, singleton_flag: 8192, embedded_text: 24, class_form: 2, class_name: 152, class_attached: 128, thread_vm: 32, vm_shapes: 0, unused: 0 }),
    ([4, 0, 0], Layout { context_thread: 48, thread_context: 48, frame_size: 56, location: 64, line_table: 112, first_line_shift: 0, definition_name: 32, last_operator: 171, singleton_flag: 8192, embedded_text: 24, class_form: 2, class_name: 152, class_attached: 136, thread_vm: 32, vm_shapes: 0, unused: 0 }),
];
