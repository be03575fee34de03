//! CPython 3.11 to 3.15.

#[allow(dead_code, reason = "shared with the BPF program, which uses the rest")]
mod abi;
mod build;
#[rustfmt::skip]
mod layouts;
mod lines;
mod reader;

use super::{Reader, Runtime};
use crate::binary::Elf;
use crate::model::Recognised;

pub struct Python;

impl Runtime for Python {
    fn recognise(&self, file: &Elf) -> Option<Recognised> {
        build::recognise(file)
    }

    fn reader(&self) -> Box<dyn Reader> {
        Box::<reader::FrameReader>::default()
    }
}
