//! HotSpot, the JVM of OpenJDK, from JDK 8 on.
//!
//! Its frames are on the native stack, so they are unwound with the rest, from what a worker reads
//! of the JVM's code cache and methods while the sample waits.

#[allow(dead_code, reason = "shared with the BPF program, which uses the rest")]
mod abi;
mod blobs;
#[cfg(any(test, feature = "fuzzing"))]
mod hostile;
mod jvm;
mod known;
mod layout;
mod machine;
mod methods;
mod reading;
mod streams;
mod tables;
mod walk;

use std::rc::Rc;

#[cfg(feature = "fuzzing")]
pub use hostile::read_any_jvm;
use object::{Architecture, Object};
pub use reading::{JvmAnswer, JvmQuery};

use super::{Instance, Runtime};
use crate::arch::ARCHITECTURE;
use crate::binary::Elf;
use crate::model::{Attachment, ElfAddress, Pid, Readable, Recognised, Uninterpreted};

pub struct HotSpot;

impl Runtime for HotSpot {
    fn recognise(&self, file: &Elf) -> Option<Recognised> {
        if [ARCHITECTURE, file.object.architecture()] != [Architecture::X86_64; 2] {
            return None;
        }
        let symbol = |name| file.exported(&format!("gHotSpotVM{name}")).map(ElfAddress);
        let base = symbol(tables::SYMBOLS[0])?;
        let symbols: Option<_> = tables::SYMBOLS.into_iter().map(symbol).collect();
        // No function of the file runs Java frames.
        let evaluator = Some(Vec::new());
        let readable = symbols.ok_or(Uninterpreted::UnknownBuild).map(|symbols| Readable {
            base,
            symbols,
            evaluator,
            ..Readable::default()
        });
        Some(Recognised { title: "HotSpot".into(), readable })
    }

    fn is_unwound(&self) -> bool {
        true
    }

    fn instance(&self, pid: Pid, attachment: Attachment) -> Rc<dyn Instance> {
        Rc::new(jvm::Jvm::new(pid, attachment))
    }
}
