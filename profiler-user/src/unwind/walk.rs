//! Follows a stack from its leaf to its root.

use super::Rule;
use super::memory::Memory;
use super::x86_64::{self, FP, IP, Registers, SP};
use crate::model::{Address, Shape, UserStack, limits};

/// What is at an address.
pub enum Code {
    Unmapped,
    /// The answer is on its way.
    Pending,
    Mapped(Rule),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Root,
    Truncated,
    /// Worth trying again when more is known. Until then it is truncated.
    Pending,
}

#[derive(Clone, Copy)]
pub struct NativeFrame {
    pub address: Address,
    /// Its locals lie from here up to its caller's. Not known past the snapshot.
    pub stack_pointer: Option<Address>,
}

/// Fills `frames`, leaf first. A caller's address points inside its call.
pub fn unwind(
    stack: &UserStack,
    frames: &mut Vec<NativeFrame>,
    mut code: impl FnMut(Address) -> Code,
) -> End {
    let memory = Memory::of(stack);
    let mut registers = Registers::at_sample(stack);
    // Once past the snapshot: the return addresses that the kernel found by frame pointers.
    let mut chain: Option<std::slice::Iter<u64>> = None;
    let mut address = x86_64::instruction_pointer(stack).0;
    let mut interrupted = true;
    frames.clear();
    while frames.len() < limits::STACK_FRAMES {
        let inside = Address(address.wrapping_sub(u64::from(!interrupted)));
        let sp = registers.get(SP).filter(|_| chain.is_none());
        let at = |address| NativeFrame { address, stack_pointer: sp.map(Address) };
        let mut rule = match code(inside) {
            Code::Mapped(rule) => rule,
            Code::Unmapped if !frames.is_empty() => return End::Truncated,
            not_known => {
                // The leaf is where the CPU was. Any other address may be no code at all.
                frames.extend(frames.is_empty().then_some(at(inside)));
                return if matches!(not_known, Code::Pending) {
                    End::Pending
                } else {
                    End::Truncated
                };
            }
        };
        if matches!(rule, Rule::Shape(Shape::Unknown))
            && sp.is_some_and(|sp| x86_64::is_signal_context(&memory, sp))
        {
            rule = Rule::Signal;
        }
        // Nothing called a signal trampoline: the handler returns to its first instruction.
        frames.push(at(if matches!(rule, Rule::Signal) { Address(address) } else { inside }));

        if is_root(&rule, stack, sp, registers.get(FP).filter(|_| chain.is_none())) {
            return End::Root;
        }
        if !x86_64::is_64_bit(stack) {
            return End::Truncated;
        }
        let caller = if chain.is_none() && rule.step(&mut registers, &memory).is_some() {
            registers.get(IP)
        } else if rule.is_linked() {
            chain
                .get_or_insert_with(|| rest_of_chain(stack, &memory, registers.get(FP)).iter())
                .next()
                .copied()
        } else {
            None
        };
        match caller {
            // Coroutine libraries mark a root this way. From a guessed rule it proves nothing.
            Some(0) if !matches!(rule, Rule::Shape(Shape::Unknown)) => return End::Root,
            Some(caller) => address = caller,
            None => return End::Truncated,
        }
        interrupted = matches!(
            rule,
            Rule::Signal | Rule::Shape(Shape::SizedAndLinked { caller_was_interrupted: true, .. })
        );
    }
    End::Truncated
}

#[inline]
fn is_root(rule: &Rule, stack: &UserStack, sp: Option<u64>, fp: Option<u64>) -> bool {
    /// What `_start` may push before its first call.
    const ENTRY_FRAME: u64 = 32;
    match rule {
        Rule::Shape(Shape::Root) => true,
        Rule::Shape(Shape::SwitchesStack) => fp == Some(0),
        Rule::Shape(Shape::Unknown) => {
            sp.is_some_and(|sp| stack.layout.start_stack.0.wrapping_sub(sp) <= ENTRY_FRAME)
        }
        _ => false,
    }
}

/// The part of the kernel's walk from the link at `fp` on, if the walk passed through it.
fn rest_of_chain<'a>(stack: &'a UserStack, memory: &Memory, fp: Option<u64>) -> &'a [u64] {
    let links =
        std::iter::successors(Registers::at_sample(stack).get(FP), |&link| memory.word(link));
    let position = links.take(stack.chain.len()).position(|link| Some(link) == fp);
    // The walk begins with the sampled address itself.
    position.and_then(|position| stack.chain.get(position + 1..)).unwrap_or_default()
}
