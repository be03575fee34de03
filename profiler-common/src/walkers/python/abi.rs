//! What CPython's walker is told, and what it sends.

use bytemuck::{Pod, Zeroable};

/// Python frames in a stack.
pub const MOST_FRAMES: u32 = 384;
/// Longer ones are cut.
pub const TEXT_BYTES: usize = 2048;
pub const LINE_TABLE_BYTES: usize = 32 * 1024;
/// Once a sample has this much, further frames come without their line tables.
pub const BYTES_WITH_LINES: u64 = 96 * 1024;
/// In place of an anchor: the frames of one thread state end here. It is sent only by a process
/// with subinterpreters, where a thread can be in several states at once.
pub const END_OF_STATE: u64 = 1;

/// The entries of [`Layout::offsets`]: bytes from the start of a struct of CPython's, or 0 where
/// a release has no such member.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Field {
    RuntimeInterpreters,
    InterpreterNext,
    InterpreterThreads,
    ThreadNext,
    ThreadId,
    /// Of the current frame, or before 3.13 of the current `_PyCFrame`.
    ThreadFrame,
    /// Plus one, since it may be at 0.
    CallFrame,
    /// Only in 3.11, whose frame chain has no entry frames.
    CallPrevious,
    FrameCode,
    FramePrevious,
    FrameInstruction,
    FrameOwner,
    /// A free-threaded build has a copy of the bytecode for each thread.
    FrameCopy,
    CodeCopies,
    CodeName,
    CodeFile,
    CodeFirstLine,
    CodeLines,
    CodeInstructions,
    ObjectType,
    ObjectSize,
    TypeSize,
    BytesData,
    TextLength,
    /// In bits, of a string's `kind`. Its `compact` and `ascii` follow.
    TextKind,
    TextAsciiData,
    TextData,
    /// No offset, but the release's minor number.
    Minor,
}

pub const FIELDS: usize = Field::Minor as usize + 1;
/// From this release on, one call of the interpreter runs many frames, and leaves an anchor. Before
/// it each frame has a call of its own.
pub const FIRST_WITH_ANCHORS: u32 = 11;

/// The settings of an attachment, whose base is the address of `_PyRuntime`.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Layout {
    pub offsets: [u32; FIELDS],
}

/// A frame, followed by three objects: its function's name, its file's name and the start of its
/// line table, each up to a whole word. Or an anchor, which stands after the frames of one call of the interpreter.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Item {
    /// An address in that call's native frame. 0 in a Python frame.
    pub anchor: u64,
    /// In code units, or before 3.10 in bytes. Negative where it is not known.
    pub instruction: i32,
    pub first_line: i32,
    /// Of the three objects: their bytes here, and where in each the contents begin.
    pub ends: [u16; 3],
    pub starts: [u8; 3],
    /// The bytes in each character of the two names.
    pub text_widths: [u8; 2],
    pub unused: [u8; 5],
}
