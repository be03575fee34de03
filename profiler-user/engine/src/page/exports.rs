//! What JavaScript calls. Bytes go both ways through one buffer.

use std::cell::RefCell;

use super::{Page, Purpose};

thread_local! {
    static PAGE: RefCell<Page> = RefCell::default();
    static BUFFER: RefCell<Vec<u8>> = RefCell::default();
}

/// Makes the buffer this long, for the caller to fill.
#[unsafe(no_mangle)]
extern "C" fn reserve(length: usize) {
    BUFFER.set(vec![0; length]);
}

#[unsafe(no_mangle)]
extern "C" fn buffer_start() -> *mut u8 {
    BUFFER.with_borrow_mut(Vec::as_mut_ptr)
}

#[unsafe(no_mangle)]
extern "C" fn buffer_length() -> usize {
    BUFFER.with_borrow(Vec::len)
}

#[unsafe(no_mangle)]
extern "C" fn load(is_timeline: bool) -> bool {
    let purpose = if is_timeline { Purpose::Timeline } else { Purpose::Stacks };
    answer(|page, archive| page.load(archive, purpose).map(|()| Vec::new()))
}

#[unsafe(no_mangle)]
extern "C" fn ask() -> bool {
    answer(Page::ask)
}

/// Leaves in the buffer the answer, or else why there is none, and says which.
fn answer(work: impl FnOnce(&mut Page, &[u8]) -> anyhow::Result<Vec<u8>>) -> bool {
    let answer = PAGE.with_borrow_mut(|page| work(page, &BUFFER.take()));
    let is_ok = answer.is_ok();
    BUFFER.set(answer.unwrap_or_else(|error| format!("{error:#}").into_bytes()));
    is_ok
}
