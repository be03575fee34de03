//! Go's frames, and the ways in which its runtime leaves a goroutine's stack for the thread's own.

use super::memory::Memory;
use super::registers::Registers;
use super::rule::leave_frame;
use crate::arch::{FP, IP, SP};
use crate::model::{GoRole, Goroutine};

/// What a walk knows of the goroutine that the thread works for.
pub struct GoWalk {
    goroutine: Option<Goroutine>,
    /// The scheduler is running, so the goroutine may not be the one that left its stack.
    has_scheduled: bool,
}

impl GoWalk {
    pub fn new(goroutine: Option<Goroutine>) -> Self {
        Self { goroutine, has_scheduled: false }
    }

    fn holds(&self, address: u64) -> bool {
        self.goroutine.is_some_and(|it| (it.stack_low.0..it.stack_high.0).contains(&address))
    }

    fn saved_stack_pointer(&self) -> Option<u64> {
        Some(self.goroutine?.saved_stack_pointer.0).filter(|&saved| self.holds(saved))
    }

    /// These two never return: the scheduler takes over, and what it does is on no one's behalf.
    pub fn is_root(&self, role: GoRole, sp: Option<u64>) -> bool {
        let has_left = sp.is_some_and(|sp| !self.holds(sp));
        match role {
            GoRole::Park => has_left,
            GoRole::MoreStack => has_left && (self.has_scheduled || self.goroutine.is_none()),
            _ => false,
        }
    }

    /// The stack pointer that `asmcgocall` came with. A callback may move the goroutine's stack, so
    /// it saves a distance from the top, and then the goroutine; with none, the pointer itself.
    fn before_call_to_c(&self, sp: u64, depth: u32, memory: &Memory) -> Option<u64> {
        const LARGEST_GAP: u64 = 80;
        // Older releases leave room for arguments under the pair, and stale words lie there. Those
        // in which the function has no frame are all of that kind.
        let offsets: &[u64] = if depth == 0 { &[40] } else { &[0, 40] };
        let pairs = offsets.iter().filter_map(|&offset| {
            let at = sp.checked_add(offset)?;
            Some((at, memory.word(at)?, memory.word(at.checked_add(8)?)?))
        });
        let on_goroutine = pairs.clone().find_map(|(_, distance, saved_for)| {
            let goroutine = self.goroutine.filter(|it| it.address.0 == saved_for)?;
            goroutine.stack_high.0.checked_sub(distance).filter(|&it| self.holds(it))
        });
        let mut without = pairs.filter(|&(at, saved, saved_for)| {
            saved_for == 0 && saved > at && saved - sp < LARGEST_GAP
        });
        on_goroutine.or_else(|| Some(without.next()?.1))
    }

    pub fn step(
        &mut self,
        (depth, role): (u32, GoRole),
        was_interrupted: bool,
        registers: &mut Registers,
        memory: &Memory,
    ) -> Option<()> {
        self.has_scheduled |= role == GoRole::Scheduler;
        let (sp, fp) = (registers.get(SP)?, registers.get(FP));
        let frame = match role {
            // Its frame on the goroutine's stack is a stand-in. The real one is under the C caller.
            GoRole::Callback => fp?.checked_add(8)?.checked_sub(depth.into())?,
            GoRole::WritesStackPointer if depth != 0 => {
                fp?.checked_add(8)?.checked_sub(depth.into())?
            }
            GoRole::SystemStack | GoRole::CallToC | GoRole::MoreStack if self.holds(sp) => sp,
            // Its return address is not copied to the larger stack.
            GoRole::MoreStack => {
                registers.set(SP, Some(self.saved_stack_pointer()?));
                registers.set(IP, Some(self.goroutine?.saved_address.0));
                return Some(());
            }
            GoRole::CallToC if !was_interrupted => self.before_call_to_c(sp, depth, memory)?,
            GoRole::SystemStack | GoRole::CallToC => {
                match self
                    .saved_stack_pointer()
                    .filter(|_| !was_interrupted || fp.is_some_and(|fp| self.holds(fp)))
                {
                    Some(saved) => saved,
                    // Called on the thread's own stack, which it then stays on.
                    None if role == GoRole::SystemStack && was_interrupted => sp,
                    None => return None,
                }
            }
            _ => sp,
        };
        // A function with a frame saves the frame pointer just under its return address.
        leave_frame(
            registers,
            memory,
            frame.checked_add(u64::from(depth) + 8)?,
            (depth != 0).into(),
        )
    }
}
