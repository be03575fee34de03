//! CRuby 3.1 to 4.0.

#[allow(dead_code, reason = "shared with the BPF program, which uses the rest")]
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

pub struct Ruby;

impl Runtime for Ruby {
    fn recognise(&self, file: &Elf) -> Option<Recognised> {
        build::recognise(file)
    }

    fn instance(&self, _: Pid, _: Attachment) -> Rc<dyn Instance> {
        Rc::new(Self)
    }
}

impl Instance for Ruby {
    fn frames(&self, bytes: &[u8], calls: &mut Calls) -> Option<()> {
        READER.with_borrow_mut(|reader| reader.read(bytes, calls))
    }

    fn module(&self) -> &'static str {
        profile::RUBY
    }
}

/// As Ruby's own backtraces have it from 3.4 on. A label is a method's name, after any such words as
/// `block (2 levels) in`.
fn name(Parts { name: label, owner, is_singleton }: Parts) -> Option<String> {
    let mut method = label;
    while let Some((within, rest)) = method.split_once(" in ")
        && ["block", "rescue", "ensure"].iter().any(|word| within.starts_with(word))
    {
        method = rest;
    }
    // `<main>` and `<class:Cart>` are no methods, but `<<` and `<=>` are. An anonymous class has a
    // name with its address, which would differ from run to run.
    let is_body = method.strip_prefix('<').is_some_and(|it| it.starts_with(char::is_alphabetic));
    if is_body || owner.is_empty() || owner.starts_with('#') {
        return (!label.is_empty()).then(|| label.into());
    }
    let (within, sign) =
        (&label[..label.len() - method.len()], if is_singleton { '.' } else { '#' });
    Some(format!("{within}{owner}{sign}{method}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_class_stands_before_the_method() {
        for (label, owner, is_singleton, expected) in [
            ("total", "Cart", false, "Cart#total"),
            ("<<", "Shop::Cart", true, "Shop::Cart.<<"),
            (
                "rescue in block (2 levels) in total",
                "Cart",
                false,
                "rescue in block (2 levels) in Cart#total",
            ),
            ("block in <class:Cart>", "Cart", false, "block in <class:Cart>"),
            ("sold in May", "Cart", false, "Cart#sold in May"),
            ("total", "#<Module:0x7f00>::Cart", false, "total"),
        ] {
            assert_eq!(name(Parts { name: label, owner, is_singleton }).unwrap(), expected);
        }
    }
}
