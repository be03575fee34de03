//! Go's frames, and the ways in which its runtime leaves a goroutine's stack for the thread's own.

use super::memory::Memory;
use super::registers::Registers;
use crate::arch::GoFrame;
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
            GoRole::MoreStack => has_left && self.has_scheduled,
            _ => false,
        }
    }

    /// The stack pointer that `asmcgocall` came with. A callback may move the goroutine's stack, so
    /// it saves a distance from the top, and then the goroutine; with none, the pointer itself.
    fn before_call_to_c(&self, sp: u64, places: &[[u64; 2]], memory: &Memory) -> Option<u64> {
        const LARGEST_GAP: u64 = 80;
        let pairs = places.iter().filter_map(|&[pointer, goroutine]| {
            let at = sp.checked_add(pointer)?;
            Some((at, memory.word(at)?, memory.word(sp.checked_add(goroutine)?)?))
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
        let (sp, fp) = (registers.sp()?, registers.fp());
        let GoFrame { return_address, saved_fp, caller } =
            (registers.processor.go_frame)(depth, role);
        let by_fp = || fp?.checked_add_signed(-saved_fp?);
        let frame = match role {
            // Its frame on the goroutine's stack is a stand-in. The real one is under the C caller.
            GoRole::Callback => by_fp()?,
            GoRole::WritesStackPointer if depth != 0 => by_fp()?,
            GoRole::SystemStack | GoRole::CallToC | GoRole::MoreStack if self.holds(sp) => sp,
            // Its return address is not copied to the larger stack.
            GoRole::MoreStack => {
                let goroutine = self.goroutine?;
                registers.return_to(goroutine.saved_address.0, self.saved_stack_pointer()?);
                registers.set_link(Some(goroutine.saved_link.0));
                return Some(());
            }
            GoRole::CallToC if !was_interrupted => {
                self.before_call_to_c(sp, (registers.processor.go_saved_for_c)(depth), memory)?
            }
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
        let word = |offset| memory.word(frame.checked_add_signed(offset)?);
        let return_address = return_address.map_or_else(|| registers.link(), word)?;
        let (fp, caller_sp) = (saved_fp.map_or(fp, word), frame.checked_add_signed(caller)?);
        registers.return_to(return_address, caller_sp);
        registers.keep_pointers();
        registers.set_fp(fp);
        // An injected call pushes the interrupted function's link register.
        if role == GoRole::Injected && registers.processor.link.is_some() {
            registers.set_link(word(caller));
            registers.set_sp(caller_sp.checked_add(16));
        }
        Some(())
    }
}
