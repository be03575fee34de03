//! PHP 8.

mod build;
mod launch;
#[rustfmt::skip]
mod layouts;
mod x86_64;

use super::interpreter::{GeneratedFrame, Interpreter, OwnedCode};
use super::plugin::Advice;
use super::script::{self, Parts};
use super::{Frames, Library, Runtime};
use crate::launch::Launcher;
use crate::model::{Architecture, Role};
use crate::walkers::php::abi;

pub const RUNTIME: Runtime = Runtime {
    mapping: "[php]",
    architectures: &[Architecture::X86_64],
    recognise: build::recognise,
    frames: Frames::Woven(Interpreter {
        read: |_, bytes, names, calls| script::read(name, bytes, names, calls),
        claim,
        reconcile: None,
    }),
    launcher: Launcher::new(&["php"], launch::app),
    advice: Some(Advice {
        files: &["php", "libphp"],
        name: "PHP",
        remedy: "these are regular expressions, which PCRE compiles and does not name",
    }),
    library: Library {
        machinery_files: &["php", "php-fpm", "php-cgi"],
        installed_sources: &["/vendor/"],
        ..Library::NONE
    },
    waits: &[],
    native_waits: &[],
    blocked_threads: None,
};

/// The evaluator jumps to compiled code, which is in shared memory and runs in the evaluator's frame.
fn claim(frame: &GeneratedFrame) -> Option<OwnedCode> {
    let shape = (!frame.region.is_anonymous()).then(|| frame.fitting_shape())??;
    let role = if frame.is_named() { Role::NamedEvaluator } else { Role::Evaluator };
    Some(OwnedCode { shape: Some(shape), role, hides_line: true })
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
