//! PHP 8.

mod abi;
mod build;
#[rustfmt::skip]
mod layouts;

use std::cell::RefCell;
use std::rc::Rc;

use super::script::{FrameReader, Parts};
use super::{Calls, Instance, Runtime};
use crate::binary::Elf;
use crate::model::{Attachment, Pid, Recognised};
use crate::profile;

thread_local! {
    /// Its cache goes by content, so all processes share it.
    static READER: RefCell<FrameReader> = RefCell::new(FrameReader::new(name));
}

pub struct Php;

impl Runtime for Php {
    fn recognise(&self, file: &Elf) -> Option<Recognised> {
        build::recognise(file)
    }

    fn instance(&self, _: Pid, _: Attachment) -> Rc<dyn Instance> {
        Rc::new(Self)
    }
}

impl Instance for Php {
    fn frames(&self, bytes: &[u8], calls: &mut Calls) -> Option<()> {
        READER.with_borrow_mut(|reader| reader.read(bytes, calls))
    }

    fn module(&self) -> &'static str {
        profile::PHP
    }
}

fn name(Parts { name, owner, .. }: Parts) -> Option<String> {
    Some(match (owner, name) {
        (_, "") => "{main}".into(),
        // From 8.4 on, a closure's own name says where it is.
        (owner, name) if owner.is_empty() || name.starts_with("{closure:") => name.into(),
        // Before that it has its namespace, which the class has too.
        (owner, name) => format!("{owner}::{}", name.rsplit('\\').next()?),
    })
}
