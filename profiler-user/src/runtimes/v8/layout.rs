//! Where one version of V8 keeps what we read. The file says most of it, in its `v8dbg_` constants.

use bytemuck::{Pod, Zeroable};

use crate::model::Uninterpreted;
use crate::walkers::v8::abi::Settings;

/// Those of Node 18, 20, 22, 24 and 26.
const VERSIONS: [(u32, u32); 5] = [(10, 2), (11, 3), (12, 4), (13, 6), (14, 6)];

/// Numbers of types that a version lacks match no object.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct Types {
    pub bytecode: u32,
    pub code: u32,
    pub scope: u32,
    pub shared: u32,
    pub shared_wrapper: u32,
    pub weak_list: u32,
}

/// It travels as an attachment's settings, which the walker reads the start of.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct Layout {
    pub settings: Settings,
    pub types: Types,
    pub major_version: u32,
    pub shared_scope: u32,
    pub bytecode_start: u32,
    pub baseline_kind: u32,
    pub wasm_frame: u32,
}

/// Offsets in a `Code`, and from the object that has its instructions.
pub struct CodeLayout {
    pub instructions: u64,
    /// Where that object points to its `Code`, if they are two.
    pub code: Option<u64>,
    pub length: u64,
    pub flags: u64,
    pub deoptimization: u64,
    pub positions: u64,
    /// Indices in the deoptimization data.
    pub literals: u64,
    pub outermost: u64,
    pub inlinings: u64,
}

impl Layout {
    /// `number` gives the value of an exported symbol.
    pub fn of(
        version: (u32, u32),
        number: impl Fn(&str) -> Option<u32>,
    ) -> Result<Self, Uninterpreted> {
        if !VERSIONS.contains(&version) {
            return Err(Uninterpreted::UnknownVersion);
        }
        let constant = |name: &str| number(&format!("v8dbg_{name}"));
        let layout = Self::from_constants(version.0, constant);
        layout.filter(|_| constant("TaggedSize") == Some(8)).ok_or(Uninterpreted::UnknownBuild)
    }

    fn from_constants(major_version: u32, constant: impl Fn(&str) -> Option<u32>) -> Option<Self> {
        let kind = |name: &str| constant(&format!("type_{name}"));
        let code = kind("Code__CODE_TYPE")?;
        let shared_flags = constant("class_SharedFunctionInfo__flags__int")?;
        // A member's symbol ends in its type, which changes more often than its place does.
        let shared_scope = if major_version >= 13 { 24 } else { 16 };
        let code_layout = Self { major_version, ..Self::default() }.code();
        Some(Self {
            settings: Settings {
                function_shared: constant("class_JSFunction__shared__SharedFunctionInfo")?,
                shared_script: shared_scope + 16,
                shared_literal: shared_flags.checked_add(4)?,
                script_id: 64,
                map_type: constant("class_Map__instance_type__uint16_t")?,
                script_type: kind("Script__SCRIPT_TYPE")?,
                header_type: kind("InstructionStream__INSTRUCTION_STREAM_TYPE").unwrap_or(code),
                header_bytes: code_layout.instructions as u32,
                header_code: code_layout.code.unwrap_or(0) as u32,
                code_deoptimization: code_layout.deoptimization as u32,
                // An array's elements begin at its third word, and the number is just before the function.
                deoptimization_id: 8 * (2 + code_layout.outermost - 1) as u32,
            },
            types: Types {
                bytecode: kind("BytecodeArray__BYTECODE_ARRAY_TYPE")?,
                code,
                scope: kind("ScopeInfo__SCOPE_INFO_TYPE")?,
                shared: kind("SharedFunctionInfo__SHARED_FUNCTION_INFO_TYPE")?,
                shared_wrapper: kind(
                    "SharedFunctionInfoWrapper__SHARED_FUNCTION_INFO_WRAPPER_TYPE",
                )
                .unwrap_or(u32::MAX),
                weak_list: kind("WeakArrayList__WEAK_ARRAY_LIST_TYPE")?,
            },
            major_version,
            shared_scope,
            bytecode_start: constant("class_BytecodeArray__data__uintptr_t")?,
            baseline_kind: constant("CodeKindBaseline")?,
            wasm_frame: constant("frametype_WasmFrame")?,
        })
        .filter(|_| shared_flags == shared_scope + 32)
    }

    pub fn code(&self) -> CodeLayout {
        let inside = CodeLayout {
            instructions: 128,
            code: None,
            length: 40,
            flags: 48,
            deoptimization: 16,
            positions: 24,
            literals: 2,
            outermost: 6,
            inlinings: 7,
        };
        let apart = CodeLayout {
            instructions: 32,
            code: Some(8),
            length: 52,
            deoptimization: 8,
            positions: 16,
            ..inside
        };
        match self.major_version {
            ..=10 => inside,
            11 => CodeLayout { instructions: 16, code: Some(8), length: 56, ..inside },
            12 => apart,
            _ => CodeLayout {
                length: 56,
                flags: 52,
                literals: 3,
                outermost: 7,
                inlinings: 8,
                ..apart
            },
        }
    }

    pub fn regexp_kind(&self) -> u32 {
        if self.major_version >= 14 { 4 } else { 3 }
    }

    pub fn bytecode_positions(&self) -> u64 {
        if self.major_version >= 12 { 24 } else { 32 }
    }

    /// From 13 on, a scope's start and end come before its variables.
    pub fn has_leading_range(&self) -> bool {
        self.major_version >= 13
    }
}
