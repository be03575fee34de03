//! CPython 3.8 to 3.15.

#[allow(dead_code, reason = "shared with the BPF program, which uses the rest")]
mod abi;
mod build;
#[rustfmt::skip]
mod layouts;
mod lines;
mod reader;

use std::cell::RefCell;
use std::rc::Rc;

use super::{Calls, Instance, Runtime};
use crate::binary::Elf;
use crate::model::{Attachment, Pid, Recognised};
use crate::profile;

thread_local! {
    /// Its caches go by content, so all processes share them.
    static READER: RefCell<reader::FrameReader> = RefCell::default();
}

pub struct Python;

impl Runtime for Python {
    fn recognise(&self, file: &Elf) -> Option<Recognised> {
        build::recognise(file)
    }

    fn instance(&self, _: Pid, attachment: Attachment) -> Rc<dyn Instance> {
        let layout = bytemuck::try_pod_read_unaligned::<abi::Layout>(&attachment.settings);
        Rc::new(Release(layout.map_or(0, |it| it.offsets[abi::Field::Minor as usize])))
    }
}

/// By its minor number.
struct Release(u32);

impl Instance for Release {
    fn frames(&self, bytes: &[u8], calls: &mut Calls) -> Option<()> {
        READER.with_borrow_mut(|reader| reader.read(self.0, bytes, calls))
    }

    fn module(&self) -> &'static str {
        profile::PYTHON
    }
}
