//! Where one release of HotSpot keeps what we read of its code and its methods.

use serde::{Deserialize, Serialize};

use super::tables::{Member, Tables};
use crate::capture::ReadMemory;

/// An address that belongs to a blob: the sum of some members, and of the blob's own address
/// unless the first is a pointer.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Part(Vec<Member>);

impl Part {
    /// The first of these sums whose members the JVM has.
    fn find(tables: &Tables, sums: &[&str]) -> Result<Self, String> {
        let members = |sum: &&str| sum.split(" + ").map(|name| tables.blob_member(name)).collect();
        let found: Option<Result<_, _>> = sums.iter().map(members).reduce(Result::or);
        found.ok_or_else(String::new)?.map(Self)
    }

    pub fn of(&self, memory: &impl ReadMemory, blob: u64) -> Option<u64> {
        let base = if self.0.first()?.is_pointer() { 0 } else { blob };
        self.0.iter().try_fold(base, |sum, member| Some(sum.wrapping_add(member.of(memory, blob)?)))
    }
}

/// A blob is a piece of generated code, in a block of the code cache. A compiled method's is an nmethod.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct BlobLayout {
    pub block_bytes: u64,
    pub block_length: Member,
    pub block_is_used: Member,
    pub name: Member,
    pub frame_words: Member,
    pub frame_complete: Member,
    pub code: [Part; 2],
    pub compile_id: Member,
    pub method: Member,
    pub entries: [Part; 2],
    /// Where a frame that is being deoptimised returns to, and keeps its true return address.
    pub deopt_handlers: Vec<Part>,
    pub original_pc: Member,
    /// The `PcDesc` array, which leads from places in the code to scopes, and those to methods.
    pub places: [Part; 2],
    pub place_bytes: u64,
    pub place_pc: Member,
    pub place_scope: Member,
    pub scopes: Part,
    pub metadata: Part,
}

impl BlobLayout {
    pub fn of(tables: &Tables) -> Result<Self, String> {
        let (member, part) = (|name| tables.member(&[name]), |sums| Part::find(tables, sums));
        const SCOPES_APART: &str = "_immutable_data + _scopes_data_offset";
        let metadata = match tables.blob_member("_immutable_data") {
            Ok(_) => &["_mutable_data + _relocation_size", "_data_offset + _metadata_offset"][..],
            Err(_) => &["_metadata_offset"],
        };
        let handlers = [
            "_deoptimize_offset",
            "_deoptimize_mh_offset",
            "_deopt_handler_begin",
            "_deopt_mh_handler_begin",
            "_deopt_handler_offset",
            "_deopt_mh_handler_offset",
            "_deopt_handler_entry_offset",
        ];
        Ok(Self {
            block_bytes: tables.size("HeapBlock")?,
            block_length: member("HeapBlock::Header::_length")?,
            block_is_used: member("HeapBlock::Header::_used")?,
            name: tables.blob_member("_name")?,
            frame_words: tables.blob_member("_frame_size")?,
            frame_complete: tables.blob_member("_frame_complete_offset")?,
            code: [part(&["_code_begin", "_code_offset"])?, part(&["_code_end", "_data_offset"])?],
            compile_id: tables.blob_member("_compile_id")?,
            method: tables.blob_member("_method")?,
            entries: [
                part(&["_verified_entry_point", "_code_offset + _verified_entry_offset"])?,
                part(&["_osr_entry_point"])?,
            ],
            deopt_handlers: handlers.iter().flat_map(|it| Part::find(tables, &[it])).collect(),
            original_pc: tables.blob_member("_orig_pc_offset")?,
            places: [
                part(&["_immutable_data + _scopes_pcs_offset", "_scopes_pcs_offset"])?,
                part(&[SCOPES_APART, "_dependencies_offset"])?,
            ],
            place_bytes: tables.size("PcDesc")?,
            place_pc: member("PcDesc::_pc_offset")?,
            place_scope: member("PcDesc::_scope_decode_offset")?,
            scopes: part(&[SCOPES_APART, "_scopes_data_begin", "_scopes_data_offset"])?,
            metadata: part(metadata)?,
        })
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct MethodLayout {
    /// The `ConstMethod`, which the bytecode and then the line table follow.
    pub body: Member,
    pub body_bytes: u64,
    pub flags: Member,
    pub code_bytes: Member,
    /// Indices into the constant pool, whose entries follow it.
    pub name: Member,
    pub signature: Member,
    pub pool: Member,
    pub pool_bytes: u64,
    pub pool_cache: Member,
    pub class: Member,
    pub class_name: Member,
    /// A member of the pool, or before JDK 15 of the class.
    pub file: Member,
    pub is_file_in_pool: bool,
    pub symbol_length: Member,
    pub symbol_text: Member,
}

impl MethodLayout {
    pub fn of(tables: &Tables) -> Result<Self, String> {
        let member = |name| tables.member(&[name]);
        let file_in_pool = member("ConstantPool::_source_file_name_index");
        Ok(Self {
            body: member("Method::_constMethod")?,
            body_bytes: tables.size("ConstMethod")?,
            flags: tables.member(&["ConstMethod::_flags._flags", "ConstMethod::_flags"])?,
            code_bytes: member("ConstMethod::_code_size")?,
            name: member("ConstMethod::_name_index")?,
            signature: member("ConstMethod::_signature_index")?,
            pool: member("ConstMethod::_constants")?,
            pool_bytes: tables.size("ConstantPool")?,
            pool_cache: member("ConstantPool::_cache")?,
            class: member("ConstantPool::_pool_holder")?,
            class_name: member("Klass::_name")?,
            is_file_in_pool: file_in_pool.is_ok(),
            file: file_in_pool.or_else(|_| member("InstanceKlass::_source_file_name_index"))?,
            symbol_length: member("Symbol::_length")?,
            symbol_text: member("Symbol::_body")?,
        })
    }
}
