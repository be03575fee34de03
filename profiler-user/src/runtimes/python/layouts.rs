//! Written by `cargo xtask layouts`.

use super::abi::{FIELDS, Field};
use super::build::Offset::{self, At, Is};

/// The minor version, and whether it is free-threaded.
pub const BUILDS: [(u8, bool); 11] = [(8, false), (9, false), (10, false), (11, false), (12, false), (13, false), (13, true), (14, false), (14, true), (15, false), (15, true)];

pub const OFFSETS: [(Field, [Offset; BUILDS.len()]); FIELDS] = [
    (Field::RuntimeInterpreters, [Is(32), Is(32), Is(32), Is(40), Is(40), At(40, 1, 0), At(40, 1, 0), At(40, 1, 0), At(40, 1, 0), At(40, 1, 0), At(40, 1, 0)]),
    (Field::InterpreterNext, [Is(0), Is(0), Is(0), Is(0), Is(0), At(64, 1, 0), At(64, 1, 0), At(64, 1, 0), At(64, 1, 0), At(64, 1, 0), At(64, 1, 0)]),
    (Field::ThreadNext, [Is(8), Is(8), Is(8), Is(8), Is(8), At(168, 1, 0), At(168, 1, 0), At(192, 1, 0), At(192, 1, 0), At(192, 1, 0), At(192, 1, 0)]),
    (Field::ThreadId, [Is(176), Is(176), Is(176), Is(152), Is(136), At(192, 1, 0), At(192, 1, 0), At(216, 1, 0), At(216, 1, 0), At(240, 1, 0), At(240, 1, 0)]),
    (Field::InterpreterThreads, [Is(8), Is(8), Is(8), Is(16), Is(72), At(72, 1, 0), At(72, 1, 0), At(72, 1, 0), At(72, 1, 0), At(72, 1, 0), At(72, 1, 0)]),
    (Field::ThreadFrame, [Is(24), Is(24), Is(24), Is(56), Is(56), At(184, 1, 0), At(184, 1, 0), At(208, 1, 0), At(208, 1, 0), At(208, 1, 0), At(208, 1, 0)]),
    (Field::CallFrame, [Is(0), Is(0), Is(0), Is(9), Is(1), Is(0), Is(0), Is(0), Is(0), Is(0), Is(0)]),
    (Field::CallPrevious, [Is(0), Is(0), Is(0), Is(16), Is(0), Is(0), Is(0), Is(0), Is(0), Is(0), Is(0)]),
    (Field::FrameCode, [Is(32), Is(32), Is(32), Is(32), Is(0), At(240, 1, 0), At(240, 1, 0), At(264, 1, 0), At(264, 1, 0), At(328, 1, 0), At(328, 1, 0)]),
    (Field::FramePrevious, [Is(24), Is(24), Is(24), Is(48), Is(8), At(232, 1, 0), At(232, 1, 0), At(256, 1, 0), At(256, 1, 0), At(320, 1, 0), At(320, 1, 0)]),
    (Field::FrameInstruction, [Is(104), Is(104), Is(96), Is(56), Is(56), At(248, 1, 0), At(248, 1, 0), At(272, 1, 0), At(272, 1, 0), At(336, 1, 0), At(336, 1, 0)]),
    (Field::FrameOwner, [Is(0), Is(0), Is(0), Is(69), Is(70), At(264, 1, 0), At(264, 1, 0), At(288, 1, 0), At(288, 1, 0), At(352, 1, 0), At(352, 1, 0)]),
    (Field::FrameCopy, [Is(0), Is(0), Is(0), Is(0), Is(0), Is(0), Is(0), Is(0), At(304, 1, 0), Is(0), At(368, 1, 0)]),
    (Field::CodeCopies, [Is(0), Is(0), Is(0), Is(0), Is(0), Is(0), Is(0), Is(0), At(392, 1, 0), Is(0), At(456, 1, 0)]),
    (Field::CodeName, [Is(112), Is(112), Is(112), Is(128), Is(128), At(296, 1, 0), At(296, 1, 0), At(336, 1, 0), At(336, 1, 0), At(400, 1, 0), At(400, 1, 0)]),
    (Field::CodeLines, [Is(120), Is(120), Is(120), Is(136), Is(136), At(304, 1, 0), At(304, 1, 0), At(344, 1, 0), At(344, 1, 0), At(408, 1, 0), At(408, 1, 0)]),
    (Field::CodeInstructions, [Is(176), Is(176), Is(176), Is(184), Is(192), At(344, 1, 0), At(344, 1, 0), At(384, 1, 0), At(384, 1, 0), At(448, 1, 0), At(448, 1, 0)]),
    (Field::CodeFile, [Is(104), Is(104), Is(104), Is(112), Is(112), At(280, 1, 0), At(280, 1, 0), At(320, 1, 0), At(320, 1, 0), At(384, 1, 0), At(384, 1, 0)]),
    (Field::CodeFirstLine, [Is(40), Is(40), Is(40), Is(72), Is(68), At(312, 1, 0), At(312, 1, 0), At(352, 1, 0), At(352, 1, 0), At(416, 1, 0), At(416, 1, 0)]),
    (Field::ObjectType, [Is(8), Is(8), Is(8), Is(8), Is(8), At(360, 1, 0), At(360, 1, 0), At(408, 1, 0), At(408, 1, 0), At(472, 1, 0), At(472, 1, 0)]),
    (Field::ObjectSize, [Is(16), Is(16), Is(16), Is(16), Is(16), At(520, 1, 0), At(520, 1, 0), At(600, 1, 0), At(600, 1, 0), At(696, 1, 0), At(696, 1, 0)]),
    (Field::TypeSize, [Is(32), Is(32), Is(32), Is(32), Is(32), At(376, 1, 8), At(376, 1, 8), At(424, 1, 8), At(424, 1, 8), At(488, 1, 8), At(488, 1, 8)]),
    (Field::TextKind, [Is(258), Is(258), Is(258), Is(258), Is(258), At(544, 8, 2), At(544, 8, 2), At(624, 8, 2), At(624, 8, 8), At(720, 8, 2), At(720, 8, 8)]),
    (Field::TextAsciiData, [Is(48), Is(48), Is(48), Is(48), Is(40), At(560, 1, 0), At(560, 1, 0), At(640, 1, 0), At(640, 1, 0), At(736, 1, 0), At(736, 1, 0)]),
    (Field::TextData, [Is(72), Is(72), Is(72), Is(72), Is(56), At(560, 1, 16), At(560, 1, 16), At(640, 1, 16), At(640, 1, 16), At(736, 1, 16), At(736, 1, 16)]),
    (Field::BytesData, [Is(32), Is(32), Is(32), Is(32), Is(32), At(528, 1, 0), At(528, 1, 0), At(608, 1, 0), At(608, 1, 0), At(704, 1, 0), At(704, 1, 0)]),
    (Field::TextLength, [Is(16), Is(16), Is(16), Is(16), Is(16), At(552, 1, 0), At(552, 1, 0), At(632, 1, 0), At(632, 1, 0), At(728, 1, 0), At(728, 1, 0)]),
    (Field::Minor, [Is(8), Is(9), Is(10), Is(11), Is(12), Is(13), Is(13), Is(14), Is(14), Is(15), Is(15)]),
];
