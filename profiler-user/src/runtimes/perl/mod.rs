//! Perl 5.32 to 5.44.

mod build;
mod entries;
mod launch;
#[rustfmt::skip]
mod layouts;
mod x86_64;

use super::interpreter::Interpreter;
use super::script::{self, Parts};
use super::{Frames, Library, Runtime};
use crate::launch::Launcher;
use crate::model::Architecture;

pub const RUNTIME: Runtime = Runtime {
    mapping: "[perl]",
    architectures: &[Architecture::X86_64],
    recognise: build::recognise,
    frames: Frames::Woven(Interpreter {
        read: |_, bytes, names, calls| script::read(name, bytes, names, calls),
        claim: |_| None,
        reconcile: Some(entries::reconcile),
    }),
    launcher: Launcher::new(&["perl"], launch::app),
    advice: None,
    library: Library {
        machinery_files: &["perl"],
        standard_files: &["perl"],
        // Debian's places, those of Red Hat, Alpine and conda, and those of a build from source.
        standard_sources: &[
            "/share/perl/5.",
            "-gnu/perl/5.",
            "/perl-base/",
            "/usr/lib64/perl5/",
            "/core_perl/",
            "/lib/perl5/5.",
            "/lib/5.",
        ],
        installed_sources: &[
            "/usr/share/perl5/",
            "-gnu/perl5/",
            "/usr/local/share/perl/",
            "/vendor_perl/",
            "/site_perl/",
        ],
        ..Library::NONE
    },
    waits: &[],
    native_waits: &[],
    blocked_threads: None,
};

fn name(Parts { name, owner, .. }: Parts) -> Option<String> {
    Some(if owner.is_empty() { name.into() } else { format!("{owner}::{name}") })
}
