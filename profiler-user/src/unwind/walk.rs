//! Follows a stack from its leaf to its root.

use std::rc::Rc;

use super::go::GoWalk;
use super::memory::Memory;
use super::registers::{Registers, instruction_pointer};
use super::{Rule, SimpleRule};
use crate::model::{
    Address, Architecture, Described, FrameShape, GoRole, Origin, Owner, UserFrame, UserStack,
    limits,
};

/// When a walk fails, the rules of this many of its last frames are doubted.
const DOUBTED_FRAMES: usize = 3;

/// Where a frame is in its code.
#[derive(Clone, Copy, Debug, Default)]
pub struct Site {
    /// For a return address, the byte before it, which is inside the call.
    pub address: Address,
    pub is_return_address: bool,
    /// Where the frame before this one is.
    pub callee: Option<Address>,
    /// The rule from the tables led nowhere, so the machine code's is wanted.
    pub is_doubted: bool,
    /// The frame's stack and frame pointers.
    pub sp: Option<u64>,
    pub fp: Option<u64>,
    /// The register that a runtime keeps its roots in, in the nearest frame where it is known.
    pub runtime_register: Option<u64>,
    pub architecture: Architecture,
}

#[derive(Clone, Copy, Debug)]
pub struct Caller {
    pub ip: u64,
    pub sp: u64,
    pub fp: Option<u64>,
}

/// What follows a frame that its runtime has stepped out of.
pub enum Next {
    Root,
    Stop,
    Caller(Caller),
}

impl From<Option<Caller>> for Next {
    fn from(caller: Option<Caller>) -> Self {
        caller.map_or(Self::Stop, Self::Caller)
    }
}

/// What is at an address.
pub enum Code {
    Unmapped,
    /// The answer is on its way.
    Pending,
    Mapped(Rule),
    /// It is in no file. An interpreter may own it.
    Generated(Rule, Option<Owner>),
    /// A runtime knows the frame.
    Described(Rc<Described>, Next),
}

/// Where a walk gets its rules.
pub trait Source {
    fn code(&mut self, site: Site) -> Code;

    /// A short cut for a return address: what [`Self::code`] would say, if that is at hand.
    fn simple_rule(&self, _inside: Address) -> Option<SimpleRule> {
        None
    }
}

impl<F: FnMut(Site) -> Code> Source for F {
    fn code(&mut self, site: Site) -> Code {
        self(site)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Root,
    Truncated,
    /// Worth trying again when more is known. Until then it is truncated.
    Pending,
}

/// Fills `frames`, leaf first. A caller's address points inside its call.
pub fn unwind(stack: &UserStack, frames: &mut Vec<UserFrame>, source: &mut impl Source) -> End {
    let end = walk(stack, frames, usize::MAX, source);
    let is_hopeless = frames.len() >= limits::STACK_FRAMES
        || stack.memory[0].bytes.is_empty()
        || !stack.architecture.processor().is_64_bit(stack);
    if end != End::Truncated || is_hopeless {
        return end;
    }
    // Tables that were written by hand have mistakes. A second opinion counts if it finds a root.
    let mut second = Vec::new();
    let doubted = frames.len().saturating_sub(DOUBTED_FRAMES);
    let end = walk(stack, &mut second, doubted, source);
    if end == End::Root {
        *frames = second;
    }
    end
}

/// `doubted` is the first frame whose rule is doubted.
fn walk(
    stack: &UserStack,
    frames: &mut Vec<UserFrame>,
    doubted: usize,
    source: &mut impl Source,
) -> End {
    let memory = Memory::of(stack);
    let mut registers = Registers::at_sample(stack);
    let (architecture, cpu) = (stack.architecture, registers.processor);
    let mut go = GoWalk::new(stack.goroutine);
    // Once past the snapshot: the return addresses that the kernel found by frame pointers.
    let mut chain: Option<std::slice::Iter<u64>> = None;
    let mut address = instruction_pointer(stack).0;
    let (mut interrupted, mut follows_handler) = (true, false);
    let (mut expression_bytes, mut runtime_register) = (0usize, None);
    frames.clear();
    while frames.len() < limits::STACK_FRAMES {
        let inside = Address(address.wrapping_sub(u64::from(!interrupted)));
        let sp = registers.sp().filter(|_| chain.is_none());
        let at =
            |address| UserFrame { address, stack_pointer: sp.map(Address), origin: Origin::File };
        runtime_register = registers.get(cpu.runtime_register).or(runtime_register);
        // Nearly every frame is an ordinary call, which needs none of what follows.
        if !(interrupted || follows_handler || chain.is_some() || frames.len() >= doubted)
            && let Some(rule) = source.simple_rule(inside)
            && rule.step(&mut registers, &memory, |it| cpu.without_signature(it) != 0).is_some()
        {
            frames.push(at(inside));
            address = registers.ip().unwrap_or_default();
            continue;
        }
        let is_doubted = frames.len().checked_sub(doubted).is_some_and(|it| it < DOUBTED_FRAMES);
        let callee = frames.last().map(|frame| frame.address);
        let (fp, is_return_address) = (registers.fp().filter(|_| chain.is_none()), !interrupted);
        let site = Site {
            address: inside,
            is_return_address,
            callee,
            is_doubted,
            sp,
            fp,
            runtime_register,
            architecture,
        };
        let (mut rule, origin) = match source.code(site) {
            Code::Mapped(rule) => (rule, Origin::File),
            Code::Generated(rule, owner) => (rule, Origin::Generated(owner)),
            Code::Described(described, next) => {
                frames.push(UserFrame { origin: Origin::Described(described), ..at(inside) });
                let caller = match next {
                    Next::Root => return End::Root,
                    Next::Caller(caller) if sp <= Some(caller.sp) => caller,
                    _ => return End::Truncated,
                };
                registers.keep_pointers();
                registers.set_fp(caller.fp);
                registers.return_to(caller.ip, caller.sp);
                (address, interrupted, follows_handler) = (caller.ip, false, false);
                continue;
            }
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
        if (follows_handler || matches!(rule, Rule::Shape(FrameShape::Unknown) | Rule::Traced(_)))
            && sp.is_some_and(|sp| (cpu.is_signal_frame)(&|at| memory.word(sp.wrapping_add(at))))
        {
            rule = Rule::Signal;
        }
        // Nothing called these two: their callee returns to their first instruction.
        let is_planted = matches!(rule, Rule::Signal | Rule::FiberEntry);
        frames.push(UserFrame { origin, ..at(if is_planted { Address(address) } else { inside }) });

        if is_root(&rule, stack, sp, &go) || (cpu.is_new_thread)(stack) {
            return End::Root;
        }
        if let Rule::General(rule) = &rule {
            expression_bytes = expression_bytes.saturating_add(rule.expression_bytes());
        }
        if !cpu.is_64_bit(stack) || expression_bytes > limits::EXPRESSION_BYTES {
            return End::Truncated;
        }
        let stepped = match rule {
            _ if chain.is_some() => None,
            Rule::Shape(FrameShape::Go { depth, role }) => {
                go.step((depth, role), interrupted, &mut registers, &memory)
            }
            _ => rule.step(&mut registers, &memory),
        };
        let caller = if stepped.is_some() {
            registers.ip()
        } else if rule.is_linked(cpu) {
            chain
                .get_or_insert_with(|| rest_of_chain(stack, &memory, registers.fp()).iter())
                .next()
                .map(|&address| cpu.without_signature(address))
        } else {
            None
        };
        match caller {
            Some(0) if !is_doubted && is_fiber_root(&rule, stack, &registers) => return End::Root,
            // With a link register, `_start` clears it and jumps on, as musl's does.
            Some(0) if cpu.link.is_some() && is_at_entry(stack, registers.sp()) => {
                return End::Root;
            }
            Some(caller) => address = caller,
            None => return End::Truncated,
        }
        let role =
            if let Rule::Shape(FrameShape::Go { role, .. }) = rule { Some(role) } else { None };
        interrupted = matches!(rule, Rule::Signal) || role == Some(GoRole::Injected);
        follows_handler = role == Some(GoRole::SignalHandler);
    }
    End::Truncated
}

#[inline]
fn is_root(rule: &Rule, stack: &UserStack, sp: Option<u64>, go: &GoWalk) -> bool {
    match rule {
        Rule::Shape(FrameShape::Root) | Rule::FiberEntry => true,
        Rule::Shape(FrameShape::Go { role, .. }) => go.is_root(*role, sp),
        Rule::Shape(FrameShape::Unknown) => is_at_entry(stack, sp),
        _ => false,
    }
}

fn is_at_entry(stack: &UserStack, sp: Option<u64>) -> bool {
    /// What `_start` may push before its first call.
    const ENTRY_FRAME: u64 = 32;
    sp.is_some_and(|sp| stack.layout.start_stack.0.wrapping_sub(sp) <= ENTRY_FRAME)
}

/// Whether a null return address marks a root, as coroutine libraries have it. Stacks are full of
/// zeros, so it must come from a compiler's rule for a frame that is aligned as the ABI asks, and
/// not on a thread's own stack, whose root is known.
fn is_fiber_root(rule: &Rule, stack: &UserStack, caller: &Registers) -> bool {
    matches!(rule, Rule::Simple(rule) if rule.cfa_offset > 8)
        && !stack.is_on_thread_stack
        && caller.sp().is_some_and(|sp| sp % 16 == 0)
}

/// The part of the kernel's walk from the link at `fp` on, if the walk passed through it.
fn rest_of_chain<'a>(stack: &'a UserStack, memory: &Memory, fp: Option<u64>) -> &'a [u64] {
    let links = std::iter::successors(Registers::at_sample(stack).fp(), |&link| memory.word(link));
    let position = links.take(stack.chain.len()).position(|link| Some(link) == fp);
    // The walk begins with the sampled address itself.
    position.and_then(|position| stack.chain.get(position + 1..)).unwrap_or_default()
}
