//! What Perl's walker is told.

use bytemuck::{Pod, Zeroable};

/// What moves from one release to the next. `tests/workloads/perl/layout.c` checks that the rest does not.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Layout {
    /// `curcop`, `curstackinfo` and `top_env`, in the interpreter of a build with threads.
    pub statement: u16,
    pub stack: u16,
    pub catcher: u16,
    /// The number of `OP_NEXTSTATE`. The debugger's form of it comes next.
    pub next_statement: u16,
    /// Where `opslab_head` is, from the place that a slot's offset leads to.
    pub slab_head: i16,
    /// 1 if a package's name is in its hash's body, and 0 if it follows the buckets.
    pub has_name_in_body: u16,
}

/// The attachment's base is `PL_curinterp`, or `PL_curstackinfo` in a build without threads.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Settings {
    /// From the base to `PL_thr_key`, or to `PL_curcop` in a build without threads.
    pub variable: i32,
    /// One of [`threads`].
    pub threads: u32,
    pub layout: Layout,
}

/// Whose threads a build uses.
pub mod threads {
    pub const NONE: u32 = 0;
    pub const GLIBC: u32 = 1;
    pub const MUSL: u32 = 2;
}

/// The name of the frame that every walk ends with, whether the main program runs or not.
pub const MAIN: &str = "(main)";
