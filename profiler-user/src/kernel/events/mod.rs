//! What makes the BPF programs take a sample: a file for each event, here and in the BPF crate.

pub mod cpu;

use crate::model::EventKind;

/// By the numbers in [`super::abi::event`].
pub const BY_NUMBER: [EventKind; 1] = [EventKind::Cpu];
