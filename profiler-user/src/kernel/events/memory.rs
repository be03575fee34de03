//! Memory that is first touched.

use anyhow::Result;
use aya::Ebpf;

use crate::abi::PageFlags;
use crate::kernel::btf::Build;
use crate::kernel::hooks::{Hook, Link, attach_tracepoint, load_for_tracepoint, watch_tracepoint};

pub const HOOK: Hook = Hook("page");
const PROGRAM: &str = "nsprof_page";

/// Returns the hooks that take samples back. They have nothing to do until [`start`].
pub fn load(ebpf: &mut Ebpf, build: &Build) -> Result<Vec<Link>> {
    load_for_tracepoint(ebpf, PROGRAM)?;
    let mut hooks = vec![watch_tracepoint(ebpf, "nsprof_cached", "mm_filemap_add_to_page_cache")?];
    if build.has_collapse {
        hooks.push(watch_tracepoint(ebpf, "nsprof_collapse", "mm_collapse_huge_page")?);
    }
    Ok(hooks)
}

pub fn start(ebpf: &mut Ebpf) -> Result<Link> {
    attach_tracepoint(ebpf, PROGRAM, "mm_page_alloc")
}

/// How the kernel asks for a process's own pages, and not to migrate one or for most of the page cache's.
/// `bit` gives the number of `___GFP_NAME_BIT`, which BTF has from Linux 6.9 on.
pub fn own_pages(bit: impl Fn(&str) -> Option<u32>) -> [PageFlags; 3] {
    let flag = |name, before| 1 << bit(name).unwrap_or(before);
    let user = flag("HIGHMEM", 1) | flag("MOVABLE", 3) | flag("IO", 6) | flag("FS", 7);
    let (write, no_retry, this_node) =
        (flag("WRITE", 12), flag("NORETRY", 16), flag("THISNODE", 21));
    let huge = user | flag("NOMEMALLOC", 19);
    let kind = |value, without| PageFlags { mask: value | without, value };
    // Read-ahead has `no_retry`, and a migration `this_node`. A huge fault's first try may have both.
    [
        kind(user, write | no_retry | this_node),
        kind(huge, write | this_node),
        kind(huge | this_node | no_retry, write),
    ]
}
