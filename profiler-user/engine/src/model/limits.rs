//! Bounds on what a profile holds. `docs/limits.md` says what happens past each.

pub const KIB: usize = 1024;
pub const MIB: usize = 1024 * KIB;

/// Bytes in a mapped file or a debug file.
pub const FILE_BYTES: u64 = 16 * KIB as u64 * MIB as u64;
/// Bytes in a symbol or a source file's name, before or after demangling.
pub const NAME_BYTES: usize = 16 * KIB;
/// A profile that is read back: its bytes, packed or not, and what it may cost in memory.
pub const PROFILE_BYTES: u64 = 512 * MIB as u64;
pub const PROFILE_MEMORY: usize = 2048 * MIB;
