//! Bounds on what a profiled process controls. `docs/limits.md` says what happens past each.

use std::time::Duration;

pub use engine::model::limits::*;

/// Frames in a user stack.
pub const STACK_FRAMES: usize = 2048;
/// Executable mappings in a process: four times the kernel's default for all of its mappings.
pub const MAPPINGS: usize = 256 * KIB;
/// Bytes in the paths of all of them.
pub const PATH_BYTES: usize = 64 * MIB;
/// Files that wait to be found. Others are looked for when a sample needs them.
pub const SEARCHES: usize = 8 * KIB;
/// A process's table of mounts, and the places on its overlays where one file is looked for.
pub const MOUNT_TABLE_BYTES: u64 = 16 * MIB as u64;
pub const OVERLAY_PLACES: usize = KIB;
/// Loadable segments in a file, and sections of code.
pub const SEGMENTS: usize = 256;
pub const BUILD_ID_BYTES: usize = 64;
/// Template parameters with arguments, in a C++ symbol that has a conversion.
pub const AMBIGUOUS_TEMPLATES: usize = 6;
/// CPU time for demangling one C++ symbol. Real ones take well under a millisecond.
pub const DEMANGLING: Duration = Duration::from_millis(500);
/// Functions inlined at one address.
pub const INLINE_DEPTH: usize = 256;
/// Members of a zip archive that are searched for a mapped library.
pub const ZIP_MEMBERS: usize = MIB;
/// `.dwp` files that are searched for one program's units.
pub const DWARF_PACKAGES: usize = 256;
/// Bytes that a file's compressed sections may grow to, all together.
pub const DECOMPRESSED_BYTES: usize = 2048 * MIB;
/// How many times its compressed size a section may be.
pub const COMPRESSION_RATIO: usize = 200;
/// Decompressed DWARF that is kept between windows, for all files together.
pub const UNPACKED_BYTES: usize = 16 * MIB;
/// Bytes in one unwind section.
pub const UNWIND_SECTION_BYTES: usize = 128 * MIB;
/// Bytes of unwind instructions for one function.
pub const UNWIND_ENTRY_BYTES: usize = 256 * KIB;
/// Instructions that are read to work out the frames of a file's undescribed functions.
pub const TRACED_INSTRUCTIONS: usize = 4 * MIB;
/// Instructions that are read to find the way out of one frame.
pub const TRACE_STEPS: usize = 64 * KIB;
/// Addresses of one file that a worker is asked to trace at once.
pub const TRACE_QUERIES: usize = 256;
/// Bytes of DWARF expressions that are evaluated for one stack.
pub const EXPRESSION_BYTES: usize = 16 * KIB;
/// Heap of a worker process.
pub const WORKER_HEAP_BYTES: u64 = 4096 * MIB as u64;
/// A worker's reply.
pub const REPLY_BYTES: usize = 512 * MIB;
/// Samples that wait for a file or a scan, by their bytes.
pub const WAITING_BYTES: usize = 256 * MIB;
/// Frames in all the distinct stacks of a window.
pub const WINDOW_FRAMES: usize = 64 * MIB;
/// Addresses in one file whose names or unwind rules are remembered.
pub const CACHED_ADDRESSES: usize = 256 * KIB;
/// Unwind tables of all files together.
pub const CACHED_TABLE_BYTES: usize = 256 * MIB;
/// Files that are remembered although no process maps them.
pub const CACHED_FILES: usize = 512;
/// A file of which a private copy is made, and all such copies together.
pub const COPY_BYTES: u64 = 8 * MIB as u64;
pub const ALL_COPIES_BYTES: u64 = 32 * MIB as u64;
/// Bytes in a perf map or a jitdump.
pub const JIT_FILE_BYTES: u64 = 8 * KIB as u64 * MIB as u64;
pub const JIT_LINE_BYTES: usize = MIB;
/// Bytes of a jitdump's records for one function.
pub const JIT_RECORD_BYTES: usize = 32 * MIB;
/// Memory for the names of one process's generated code, and of all processes'.
pub const JIT_BYTES: usize = 384 * MIB;
pub const ALL_JIT_BYTES: usize = 1024 * MIB;
/// Generated functions that one new function may take the place of.
pub const JIT_REPLACED: usize = 64 * KIB;
/// Bytes in a generated function whose frame is worked out from its machine code.
pub const JIT_TRACED_BYTES: usize = 256;
/// Stretches of one mapping that are proven to be a copy of a file's code.
pub const COPIED_PARTS: usize = KIB;
/// Files that one mapping is compared with.
pub const ORIGINALS: usize = 4;
/// Mappings of files that a scan gives for lying next to anonymous code.
pub const NEIGHBOURS: usize = KIB;
/// Runtimes that one process has attached, and as many again that cannot be read.
pub const RUNTIMES_IN_A_PROCESS: usize = 4;
/// How much of interpreters' functions and lines is remembered from one sample to the next.
pub const INTERPRETED_NAME_BYTES: usize = 8 * MIB;
pub const INTERPRETED_LINES: usize = 56 * KIB;
/// Of a runtime's memory, how much one query reads.
pub const RUNTIME_READ_BYTES: usize = 32 * MIB;
/// Entries in each of a JVM's tables of its own structs.
pub const JVM_TABLE_ENTRIES: usize = 16 * KIB;
/// In the search for its locks' owners: a JVM's threads, and the monitors that they are blocked on.
pub const JVM_THREADS: usize = 16 * KIB;
pub const JVM_MONITORS: usize = 64;
/// The ends of connections whose services are remembered.
pub const PEERS: usize = 4 * KIB;
/// Addresses and methods that one query asks a JVM about, and the names and lines that it brings.
pub const JVM_QUERY_ADDRESSES: usize = 4 * KIB;
pub const JVM_ANSWER_BYTES: usize = 2 * MIB;
/// What is remembered of one JVM's code and methods.
pub const JVM_BYTES: usize = 6 * MIB;
/// Isolates of one process, and scripts of one isolate.
pub const RUNTIME_HEAPS: usize = 1024;
pub const V8_SCRIPTS: usize = MIB;
/// Of one script's source, how much is searched for lines.
pub const V8_SCRIPT_UNITS: u64 = 64 * MIB as u64;
pub const V8_SCRIPT_LINES: usize = MIB;
/// One function's machine code or table of positions, and the calls that are inlined in it.
pub const V8_CODE_BYTES: usize = MIB;
pub const V8_INLININGS: usize = 4 * KIB;
/// What one query brings, and what is remembered of one isolate.
pub const V8_ANSWER_BYTES: usize = 2 * MIB;
pub const V8_BYTES: usize = 16 * MIB;
/// Bytes in the name of what an interpreter runs.
pub const APP_BYTES: usize = 255;
/// Bytes in a service's name. Servers refuse a profile with a longer label.
pub const SERVICE_BYTES: usize = KIB;
/// Of goroutines' labels in one window: the keys of a process, the values of each, and the bytes of all.
pub const GO_LABEL_KEYS: usize = 64;
pub const GO_LABEL_VALUES: usize = KIB;
pub const GO_LABEL_WINDOW_BYTES: usize = 4 * MIB;
/// Ids of spans and traces in one window, apart from those. An agent's window is full long before.
pub const GO_TRACING_IDS: usize = 256 * KIB;
/// Threads whose running counts are remembered, and as many processes and cgroups.
pub const COUNTED_TASKS: usize = 64 * KIB;
/// Sets of labels that a window's vitals tell apart while it is open, and the quotas of each.
pub const COUNTED_LABEL_SETS: usize = KIB;
pub const QUOTAS_OF_A_SERVICE: usize = 16;
/// Brief processes that signals ended, of which a window remembers each. Lasting ones have as much room
/// again, and so have the OOM killer's victims.
pub const ENDED_LIVES: usize = KIB;
