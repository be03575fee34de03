//! Processes, their address spaces over time, and the files that they map.

mod allowance;
mod backing;
mod backoff;
mod copied_code;
mod departed;
mod files;
mod instances;
mod labels;
mod lifetime;
mod mappings;
mod module;
mod moved_text;
mod outbox;
mod rules;
mod space;
mod state;
mod table;

pub use allowance::Allowance;
pub use backing::Backing;
pub use copied_code::CopiedCode;
pub use files::Files;
pub use labels::{Membership, ProcessLabels};
pub use lifetime::Lifetime;
pub use mappings::Mapping;
pub use module::Module;
pub use outbox::{Outbox, Reply, Request};
pub use space::{AddressSpace, Lookup};
pub use state::{Executable, Process};
pub use table::Processes;
