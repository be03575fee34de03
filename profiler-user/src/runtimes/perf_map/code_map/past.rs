//! Generated code that has been replaced, for as long as a window may ask about it.
//!
//! Each range is filed under the smallest aligned block of addresses that holds it. Ranges of one
//! block all cross its middle, so no two were live at once, and a search takes one step for each
//! size of block however often code was replaced.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use super::JitFunction;
use crate::model::{Address, Time};

/// The block's size in bits, its number, and when the code was replaced.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key(u32, u64, Time);

impl Key {
    fn new(bits: u32, address: Address, until: Time) -> Self {
        Self(bits, address.0.checked_shr(bits).unwrap_or(0), until)
    }
}

#[derive(Default)]
pub struct Past {
    code: BTreeMap<Key, (Range<Address>, Rc<JitFunction>)>,
    /// Bit N is set once a block of N bits has been used.
    sizes: u128,
}

impl Past {
    pub fn insert(&mut self, range: Range<Address>, until: Time, placed: Rc<JitFunction>) {
        if !range.is_empty() && placed.since < until {
            let bits = u64::BITS - (range.start.0 ^ (range.end.0 - 1)).leading_zeros();
            self.sizes |= 1 << bits;
            self.code.insert(Key::new(bits, range.start, until), (range, placed));
        }
    }

    pub fn at(&self, address: Address, time: Time) -> Option<&Rc<JitFunction>> {
        let after = Time(time.0.checked_add(1)?);
        let largest = self.sizes.checked_ilog2()?;
        (0..=largest).filter(|bits| self.sizes >> bits & 1 != 0).find_map(|bits| {
            let later = Key::new(bits, address, after)..=Key::new(bits, address, Time(u64::MAX));
            let (_, (range, placed)) = self.code.range(later).next()?;
            (range.contains(&address) && placed.since <= time).then_some(placed)
        })
    }

    /// Of `count` entries from `first` on, keeps those that `keep` wants, given when each was
    /// replaced. Returns where to go on.
    pub fn retain_some(
        &mut self,
        first: Key,
        count: usize,
        mut keep: impl FnMut(&Range<Address>, Time, &JitFunction) -> bool,
    ) -> Option<Key> {
        let mut entries = self.code.range(first..);
        let slice = entries.by_ref().take(count);
        let unwanted = slice.filter(|(key, (range, placed))| !keep(range, key.2, placed));
        let unwanted: Vec<Key> = unwanted.map(|(&key, _)| key).collect();
        let next = entries.next().map(|(&key, _)| key);
        for key in &unwanted {
            self.code.remove(key);
        }
        next
    }
}
