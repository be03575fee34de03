//! Where a greenlet's stack begins.
//!
//! The greenlets of a thread, which gevent, eventlet and SQLAlchemy's asyncio layer run on, take
//! turns on its one stack. Above the running one's first frame lies whatever others have left there,
//! which can unwind to anywhere, the thread's root included.

use std::ops::Range;

use object::{Object, ObjectSymbol};

use super::Elf;
use crate::model::FrameShape;

/// `greenlet::UserGreenlet::inner_bootstrap`, whose parameters differ between releases. It runs only
/// in a new greenlet, and never returns.
const ENTRY: &[u8] = b"_ZN8greenlet12UserGreenlet15inner_bootstrapE";

/// That function and its cold part, as roots, if this is greenlet's extension module.
pub fn roots(elf: &Elf) -> Vec<(Range<u64>, FrameShape)> {
    if elf.exported("PyInit__greenlet").is_none() {
        return Vec::new();
    }
    let symbols = elf.object.dynamic_symbols().chain(elf.object.symbols());
    symbols
        .filter(|it| {
            it.is_definition() && it.name_bytes().is_ok_and(|name| name.starts_with(ENTRY))
        })
        .filter_map(|it| {
            Some((it.address()..it.address().checked_add(it.size())?, FrameShape::Root))
        })
        .collect()
}
