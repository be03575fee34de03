//! The profile: stacks, labels and values, as pprof. It has three forms:
//!
//! - [`Builder`] is for writing. It interns what it is given, and adds up equal samples.
//! - [`Profile`] is the finished protobuf message, which is only encoded or translated.
//! - [`Parsed`] is for reading: any tool's file, checked and laid out flat. Whatever filters,
//!   changes or merges a profile starts from it, and a [`Copier`] leads back to a builder.
//!
//! The aggregates in `query/` are no profiles: they keep only the sums that a view shows.

mod builder;
mod conceal;
mod copy;
mod covered;
mod cut;
mod dropped_frames;
#[cfg(any(test, feature = "testing"))]
pub mod example;
mod facts;
mod fields;
mod folded;
mod labels;
mod lists;
mod lives;
mod main_mapping;
mod merge;
mod moments;
mod parse;
mod parsed;
mod parties;
mod pgo;
pub mod proto;
mod resident;
mod runs;
mod saved_base;
mod sum;
mod unit;
pub mod vitals;

use std::io::{self, Write};

pub use builder::{Builder, MappedCode};
pub use copy::Copier;
pub use covered::{Covered, hull};
pub use facts::{FRAMES_UNNAMED, Facts, LeftOut, SAMPLES_LOST, SAMPLES_TAKEN, STACKS_TRUNCATED};
use flate2::Compression;
use flate2::write::GzEncoder;
pub(crate) use folded::common_divisor;
pub use labels::{APP, GO_PREFIX, Labels, Matcher, ROLE, SERVICE_NAME, Value};
pub use lives::{Life, Lives};
pub use merge::Merger;
pub use moments::{MOST_MOMENTS, Moment, Times, share_within};
pub use parse::TooCostly;
pub use parsed::{Location, Measure, Parsed, Sample};
pub use parties::{DEADLOCKED_WITH, Parties, Party, SUSPECTED};
use prost::Message;
pub use proto::Profile;
pub use resident::{Resident, Residents};
pub use runs::Runs;
pub use sum::{
    CodeKept, Detail, FLEETING_LABELS, Grade, LabelsKept, Part, Slice, Slicing, Sum, Summed,
    Summer, is_fleeting, read_any_sum,
};
pub use unit::Unit;

/// Ends a stack that could not be followed to its root.
pub const TRUNCATED: &str = "[truncated]";
/// The mapping of the kernel's own code.
pub const KERNEL_IMAGE: &str = "[kernel.kallsyms]";
/// The mapping of generated code that has a name.
pub const JIT: &str = "[jit]";
/// A JavaScript function without a name.
pub const ANONYMOUS: &str = "(anonymous)";
/// The whole stack of samples that were lost.
pub const LOST: &str = "[lost]";
/// The whole stack of CPU time that context switches showed, and the clock did not.
pub const UNSAMPLED: &str = "[unsampled]";
/// The whole stack of the time for which a hypervisor kept a running thread from its CPU.
pub const STOLEN: &str = "[stolen]";

/// The label of a wait's [`crate::model::WaitState`].
pub const STATE: &str = "state";
/// The label, always `true`, of a sleep so long that its thread did nothing else.
pub const IDLE: &str = "idle";
/// The labels of a wait's [`crate::model::WaitKind`], and of the other end of its connection.
pub const WAIT_KIND: &str = "wait_kind";
pub const PEER: &str = "peer";
/// The label, always `held`, of a wait that kept an event loop from its other work.
pub const EVENT_LOOP: &str = "event_loop";
/// The labels that only waits have.
pub const WAIT_LABELS: [&str; 5] = [STATE, IDLE, WAIT_KIND, PEER, EVENT_LOOP];
/// The `service_name` of the profiler's own processes.
pub const OWN_NAME: &str = "nsprof";

/// What frames without a name are called, where it is not known which function they are in.
pub fn unknown_in(path: &str) -> String {
    match path.rsplit('/').next().unwrap_or(path) {
        "" => "[unknown]".into(),
        name => format!("[unknown] in {name}"),
    }
}

impl Profile {
    pub fn write_gzipped(&self, output: impl Write) -> io::Result<()> {
        let mut encoder = GzEncoder::new(output, Compression::default());
        encoder.write_all(&self.encode_to_vec())?;
        encoder.finish()?.flush()
    }

    /// The moments are of its samples, by position.
    pub fn set_times(&mut self, times: Times) {
        let times = times.finish();
        if !times.is_empty() {
            self.own.get_or_insert_default().times = times;
        }
    }

    fn remove_column(&mut self, column: usize) {
        self.sample_type.remove(column);
        self.sample.iter_mut().for_each(|sample| _ = sample.value.remove(column));
    }

    pub fn string(&self, index: i64) -> &str {
        usize::try_from(index)
            .ok()
            .and_then(|index| self.string_table.get(index))
            .map_or("", String::as_str)
    }

    /// Ids run from 1 with no gaps in every profile that we build.
    pub fn function(&self, id: u64) -> Option<&proto::Function> {
        by_id(&self.function, id)
    }

    pub fn mapping(&self, id: u64) -> Option<&proto::Mapping> {
        by_id(&self.mapping, id)
    }
}

fn by_id<T>(table: &[T], id: u64) -> Option<&T> {
    table.get(usize::try_from(id).ok()?.checked_sub(1)?)
}
