//! CRuby 3.1 to 4.0.

mod build;
mod launch;
#[rustfmt::skip]
mod layouts;
mod waits;
mod x86_64;

use super::interpreter::{GeneratedFrame, Interpreter, OwnedCode};
use super::plugin::Advice;
use super::script::{self, Parts};
use super::{Frames, Library, Runtime};
use crate::launch::Launcher;
use crate::model::{Architecture, Role};
use crate::walkers::ruby::abi;

pub const RUNTIME: Runtime = Runtime {
    mapping: "[ruby]",
    architectures: &[Architecture::X86_64],
    recognise: build::recognise,
    frames: Frames::Woven(Interpreter {
        read: |_, bytes, names, calls| script::read(name, bytes, names, calls),
        claim,
        reconcile: None,
    }),
    launcher: Launcher::new(&["ruby"], launch::app),
    advice: Some(Advice {
        files: &["ruby", "libruby"],
        name: "Ruby",
        remedy: "run it with --yjit-perf (3.3 or later)",
    }),
    library: Library {
        machinery_files: &["ruby"],
        standard_files: &["ruby"],
        standard_sources: &["/lib/ruby/"],
        installed_sources: &["/gems/", "/vendor/"],
        ..Library::NONE
    },
    waits: waits::SCRIPTS,
    native_waits: waits::NATIVE,
    blocked_threads: None,
};

/// The evaluator calls YJIT's code, which keeps Ruby's own frames too.
fn claim(frame: &GeneratedFrame) -> Option<OwnedCode> {
    let shape = frame.region.is_anonymous().then(|| frame.fitting_shape())??;
    let role = if frame.is_named() { Role::Foreign } else { Role::StandIn };
    Some(OwnedCode { shape: Some(shape), role, hides_line: true })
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
