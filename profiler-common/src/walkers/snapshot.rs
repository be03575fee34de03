//! Copies the used part of the user's stack, for user space to unwind, and what goes with it.

use super::memory::{PAGE, as_bytes, opaque, split};
use super::{Draft, Record, UserMemory, bounds, go_labels};
use crate::abi::{
    DEEP_SNAPSHOT_PAGES, ENVIRONMENT_PAGES, PAGE_BYTES, RED_ZONE_BYTES, SNAPSHOT_PAGES, Section,
    Snapshot, TITLE_BYTES, flag, tag,
};

/// Adds what the memory of any thread has to say, whatever its runtimes.
#[inline(always)]
pub fn copy_user_side(record: &mut Record, memory: impl UserMemory) -> Option<()> {
    let Record { sample, scratch, .. } = record;
    sample.header.flags |= flag::READABLE;
    let bounds = bounds::find(sample, memory);
    // Unwind tables leave saved registers below the stack pointer while an epilogue runs.
    let start = memory.architecture().stack_pointer(&sample.thread).wrapping_sub(RED_ZONE_BYTES);
    let (start, opening) = (start & !7, (size_of::<Section>() + size_of::<Snapshot>()) as u32 / 8);
    let stack_word = sample.used() + opening;
    (sample.notes.stack_word, sample.notes.stack[0]) = (stack_word, start);
    copy::<DEEP_SNAPSHOT_PAGES>(sample, memory, tag::STACK, [start, bounds.end]);
    let words = sample.used().saturating_sub(opaque(&sample.notes.stack_word));
    sample.notes.stack[1] = opaque(&sample.notes.stack[0]).wrapping_add(u64::from(words) * 8);
    copy::<SNAPSHOT_PAGES>(sample, memory, tag::EARLIER_STACK, bounds.earlier);

    let command_line = sample.thread.command_line;
    let (bytes, title) = sample.open_text(tag::TITLE, TITLE_BYTES)?;
    *bytes = memory.read_text(command_line, title);
    sample.close();
    go_labels::copy(sample, memory, split(scratch)?.0)
}

#[inline(always)]
pub fn copy_environment(sample: &mut Draft, memory: impl UserMemory, range: [u64; 2]) {
    copy::<ENVIRONMENT_PAGES>(sample, memory, tag::ENVIRONMENT, range);
}

#[inline(always)]
fn copy<const PAGES: usize>(
    sample: &mut Draft,
    memory: impl UserMemory,
    tag: u32,
    [start, end]: [u64; 2],
) -> Option<()> {
    let (bytes, contents) = sample.open(tag, size_of::<Snapshot>() + PAGES * PAGE_BYTES)?;
    let (snapshot, into) = split::<Snapshot>(contents)?;
    (snapshot.start, snapshot.holes) = (start, 0);
    *bytes = end.wrapping_sub(start).min(PAGES as u64 * PAGE - start % PAGE) as u32;
    // This test stands apart, or the compiler joins it to the next in a way that older verifiers cannot follow.
    if opaque(bytes) == 0 {
        return None;
    }
    let into = as_bytes(into);
    if !memory.read(start, into.get_mut(..opaque(bytes) as usize)?) {
        // One page that is not resident fails the whole read, and live frames have such holes.
        // The count is kept in the record, where the verifier loses track of it. With one that it can
        // follow, this loop takes most of our start-up.
        let total = core::mem::take(bytes);
        for _ in 0..PAGES {
            if opaque(bytes) >= total {
                break;
            }
            let done = u64::from(opaque(bytes));
            if done > (PAGES as u64 - 1) * PAGE {
                break;
            }
            let from = opaque(&snapshot.start).wrapping_add(done);
            // It is worked out again after the read: Linux 5.10 forgets the bounds of what is kept on the stack.
            let length = |from: u64| PAGE - opaque(&from) % PAGE;
            let page = into.get_mut(done as usize..)?.first_chunk_mut::<PAGE_BYTES>()?;
            let is_copied = memory.read(from, page.get_mut(..length(from) as usize)?);
            snapshot.holes |= u64::from(!is_copied) << (done.div_ceil(PAGE) % 64);
            *bytes = (done + length(from)) as u32;
        }
        *bytes = total;
    }
    *bytes = opaque(bytes) + size_of::<Snapshot>() as u32;
    sample.close()
}
