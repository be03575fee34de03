//! Which step of setting up failed, so that `doctor` can say why.

use std::error::Error;
use std::io;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    ReadNamespace,
    ReadBtf,
    OpenEvent,
    MapRing,
    CreateMaps,
    LoadProgram,
    Attach,
}

impl Step {
    fn action(self) -> &'static str {
        match self {
            Self::ReadNamespace => "identify the PID namespace",
            Self::ReadBtf => "read the kernel's BTF",
            Self::OpenEvent => "open a perf event (perf_event_open)",
            Self::MapRing => "map a perf ring (mmap)",
            Self::CreateMaps => "create the BPF maps (bpf)",
            Self::LoadProgram => "load the BPF program (bpf)",
            Self::Attach => "attach the BPF program",
        }
    }

    pub fn failed<E: Into<Box<dyn Error + Send + Sync>>>(self) -> impl Fn(E) -> Failure {
        move |source| Failure { step: self, source: source.into() }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("cannot {}", step.action())]
pub struct Failure {
    pub step: Step,
    source: Box<dyn Error + Send + Sync>,
}

impl Failure {
    pub fn errno(&self) -> Option<i32> {
        std::iter::successors(self.source(), |&error| error.source())
            .find_map(|error| error.downcast_ref::<io::Error>()?.raw_os_error())
    }
}
