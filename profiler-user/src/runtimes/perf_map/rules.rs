//! Remembers the rules that a jitdump's unwind information gives: working one out means running
//! the function's unwind instructions from their start.

use std::rc::{Rc, Weak};

use foldhash::HashMap;

use super::JitFunction;
use crate::model::{Address, UnwindTables, limits};
use crate::unwind::{Rule, generated_rule};

/// Each with the function that it is of, since another can come to the same address.
#[derive(Default)]
pub struct Rules(HashMap<Address, (Weak<JitFunction>, Rule)>);

impl Rules {
    pub fn at(
        &mut self,
        address: Address,
        placed: &Rc<JitFunction>,
        tables: &UnwindTables,
    ) -> Rule {
        if let Some((owner, rule)) = self.0.get(&address)
            && owner.as_ptr() == Rc::as_ptr(placed)
        {
            return rule.clone();
        }
        if self.0.len() >= limits::CACHED_ADDRESSES {
            self.0.clear();
        }
        let rule = generated_rule(Some(tables), address.0.wrapping_sub(placed.range.start.0));
        self.0.insert(address, (Rc::downgrade(placed), rule.clone()));
        rule
    }

    /// A rule can hold on to all of its function's unwind information.
    pub fn forget_dropped_code(&mut self) {
        self.0.retain(|_, (owner, _)| owner.strong_count() > 0);
    }
}
