//! What makes the BPF programs take a sample: a file or a folder for each event, here and in the BPF crate.

pub mod cpu;
pub mod memory;
pub mod wait;

use crate::model::EventKind;

/// By the numbers in [`crate::abi::event`].
pub const BY_NUMBER: [EventKind; crate::abi::event::COUNT] =
    [EventKind::Cpu, EventKind::Wait, EventKind::Memory, EventKind::Wait];
