//! Reads a sampled thread's own memory: its stack, its goroutine and its runtimes' frames.
//!
//! This code is compiled twice. As BPF it runs in the sampled thread, and in a worker it runs on a
//! parked thread. So it is safe Rust, it wraps all arithmetic on what it has read, and it keeps to
//! what the verifier takes: every function is inlined, nothing can panic, and a loop keeps its state
//! in the [`Record`] and reads it with [`opaque`], so that the verifier's paths meet again.

#[macro_use]
mod registry;

mod architecture;
mod bounds;
mod draft;
mod go;
mod go_labels;
mod memory;
mod record;
pub mod script;
mod snapshot;

pub use architecture::Architecture;
pub use draft::Draft;
pub use memory::{UserMemory, opaque};
pub use record::{Record, Walker};
pub use snapshot::{copy_environment, copy_user_side};

/// A walker goes on from where its last turn stopped. It returns one of `walk_end` once it is done.
pub type Turn<M> = fn(&mut Record, M) -> Option<u64>;

macro_rules! declare {
    ($($runtime:ident,)+) => {
        $(pub mod $runtime;)+

        /// The runtimes' names, by number.
        pub const RUNTIMES: &[&str] = &[$(stringify!($runtime)),+];

        pub fn walker<M: UserMemory>(runtime: u32) -> Option<Turn<M>> {
            [$($runtime::turn::<M> as Turn<M>),+].get(runtime as usize).copied()
        }
    };
}
with_runtimes!(declare);
