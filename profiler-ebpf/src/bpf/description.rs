//! What a process's labels are made from. It goes with one sample, and again when it may differ.

use aya_ebpf::helpers::generated::bpf_probe_read_kernel_str;
use aya_ebpf::macros::map;
use aya_ebpf::maps::Array;
use profiler_common::walkers::Draft;
use profiler_common::{CGROUP_TEXT_BYTES, SampleHeader, tag};

use super::cgroups;
use super::memory::opaque;
use super::settings::offset;

const SLOTS: u32 = 8192;
const NAME_BYTES: usize = 256;
/// About 34 s, after which a process is described again in case user space has forgotten it.
const EPOCH_BITS: u32 = 35;

/// By PID, a digest of the state that was last described.
#[map]
static DESCRIBED: Array<u64> = Array::with_max_entries(SLOTS, 0);

/// Says whether this sample is to carry the description.
#[inline(always)]
pub fn take_turn(header: &SampleHeader) -> bool {
    let state = [
        header.start_time,
        header.exec_id,
        header.cgroup_set,
        header.flags.into(),
        header.time >> EPOCH_BITS,
    ];
    let digest = state.iter().fold(u64::from(header.pid), |digest, part| {
        (digest ^ part).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29)
    });
    // SAFETY: the pointer is to a map value. CPUs that race for it only describe twice.
    DESCRIBED
        .get_ptr_mut(header.pid % SLOTS)
        .is_some_and(|slot| unsafe { slot.replace(digest) } != digest)
}

/// For a description that did not reach user space.
#[inline(always)]
pub fn forget(header: &SampleHeader) {
    if let Some(slot) = DESCRIBED.get_ptr_mut(header.pid % SLOTS) {
        // SAFETY: the pointer is to a map value.
        unsafe { slot.write(0) };
    }
}

#[inline(always)]
pub fn add_cgroups(sample: &mut Draft) -> Option<()> {
    let set = sample.header.cgroup_set;
    let (bytes, text) = sample.open_text(tag::CGROUPS, CGROUP_TEXT_BYTES)?;
    write_cgroups(set, bytes, text);
    sample.close()
}

/// For each hierarchy: a byte with its number, each name from the leaf up with a NUL, and a NUL.
///
/// One loop, with its length in the record where the verifier loses track of it: nested loops
/// would take longer to verify than all the rest of our start-up. `text` has [`CGROUP_TEXT_BYTES`].
#[inline(always)]
pub fn write_cgroups(set: u64, bytes: &mut u32, text: &mut [u8]) {
    let (mut links, mut cgroup) = (cgroups::Links::of(set), 0);
    for _ in 0..cgroups::STEPS {
        let at = opaque(bytes) as usize;
        if at > CGROUP_TEXT_BYTES - NAME_BYTES {
            break;
        }
        let into = text.as_mut_ptr().wrapping_add(at);
        let written = if opaque(&cgroup) == 0 {
            let Some(next) = links.next() else { break };
            cgroup = next;
            // SAFETY: `at` is in bounds.
            unsafe { into.write(cgroups::hierarchy(cgroup) as u8) };
            1
        } else {
            // The root's name is empty, which ends the path.
            let name = cgroups::directory(cgroup, offset!(node_name));
            cgroup = cgroups::parent(cgroup);
            // SAFETY: there is room for a name at `at`.
            unsafe { bpf_probe_read_kernel_str(into.cast(), NAME_BYTES as u32, name as _) }
        };
        if written < 1 {
            break;
        }
        *bytes = opaque(bytes) + written as u32;
    }
}
